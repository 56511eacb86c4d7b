//! What a test can do to a simulation's relays, and the record of what they report.

use std::time::Duration;

use lockstep_client::{Client, Frame, Game, MatchId, PublicKey};
use lockstep_server::{EndMatchError, KickError, Outcome, Relay, RelayEvent};

use super::Sim;
use crate::host::Waking;
use crate::transcript::{Start, Transcript};
use crate::{PeerId, Site};

impl<G: Game> Sim<G> {
    /// The relay, unless it is down.
    #[must_use]
    pub fn relay(&self) -> Option<&Relay> {
        self.relay_at(Site::First)
    }

    /// The relay's public key.
    #[must_use]
    pub fn server_key(&self) -> PublicKey {
        self.host.key.public_key()
    }

    /// Has the relay drain.
    pub fn drain_relay(&mut self) {
        self.drain_relay_at(Site::First);
    }

    /// Has the relay kick a player, as the server that embeds it can.
    ///
    /// # Errors
    /// As [`Relay::kick`]. There is no such match while the relay is down.
    pub fn kick(&mut self, peer: PeerId) -> Result<(), KickError> {
        let client = &self.peers[peer.0].client;
        let (info, slot) = client.match_info().zip(client.slot()).ok_or(KickError::NoSuchPlayer)?;
        let id = info.id;
        self.relay_with(id).ok_or(KickError::NoSuchMatch)?.kick(id, slot)?;
        self[peer].record.was_kicked_by_server = true;
        Ok(())
    }

    /// Has the relay end a match, as its operator can.
    ///
    /// # Errors
    /// As [`Relay::end_match`]. There is no such match while the relay is down.
    pub fn end_match(&mut self, id: MatchId) -> Result<(), EndMatchError> {
        self.relay_with(id).ok_or(EndMatchError::NoSuchMatch)?.end_match(id)
    }

    /// What the relay has reported as the outcome of a match.
    #[must_use]
    pub fn outcome(&self, id: MatchId) -> Option<&Outcome> {
        self.transcripts.get(&id)?.outcome.as_ref()
    }

    /// Stops the relay's process for `duration`, while its clock runs on. Its socket keeps the first
    /// 512 datagrams. As after a stop signal, it sees how late it is before it reads them.
    pub fn pause_relay(&mut self, duration: Duration) {
        self.pause_relay_at(Site::First, duration);
    }

    /// [`Sim::pause_relay`] in the middle of its work, as on an overloaded machine. It reads what has
    /// arrived before it acts on the time.
    pub fn stall_relay(&mut self, duration: Duration) {
        self.host.pause(Site::First, self.now, duration, Waking::SocketFirst);
    }

    /// Kills the relay.
    pub fn crash_relay(&mut self) {
        self.crash_relay_at(Site::First);
    }

    /// Starts a new relay with the same key, in place of any that runs.
    pub fn restart_relay(&mut self) {
        self.restart_relay_at(Site::First);
    }

    /// The replay that a server would have written of a match so far.
    #[must_use]
    pub fn replay(&self, id: MatchId) -> Option<&[u8]> {
        self.transcripts.get(&id).map(|transcript| transcript.replay.as_slice())
    }

    /// Starts a second relay with the same key and config, and makes each the other's standby. Only peers
    /// that are added afterwards can follow a match there. The calls that take a [`Site`] panic if they are
    /// given the second before this.
    pub fn add_standby(&mut self) {
        self.host.add_second(self.now);
    }

    /// One of the relays, unless it is down.
    #[must_use]
    pub fn relay_at(&self, site: Site) -> Option<&Relay> {
        self.host.at(site).relay.as_ref()
    }

    /// [`Sim::drain_relay`] for one of the relays.
    pub fn drain_relay_at(&mut self, site: Site) {
        self.host.drain(site, self.now);
    }

    /// [`Sim::pause_relay`] for one of the relays.
    pub fn pause_relay_at(&mut self, site: Site, duration: Duration) {
        self.host.pause(site, self.now, duration, Waking::TimersFirst);
    }

    /// Kills one of the relays.
    pub fn crash_relay_at(&mut self, site: Site) {
        let ids = self.transcripts.iter().filter(|(_, it)| it.latest().site == site);
        for id in Vec::from_iter(ids.map(|(&id, _)| id)) {
            self.close_version(id);
        }
        self.host.crash(site, self.now);
    }

    /// [`Sim::restart_relay`] for one of the relays.
    pub fn restart_relay_at(&mut self, site: Site) {
        self.crash_relay_at(site);
        self.host.boot(site, self.now);
    }

    /// Sets whether all that this relay sends to the other is lost.
    pub fn cut_relay_at(&mut self, site: Site, is_cut: bool) {
        self.host.at_mut(site).is_cut_off = is_cut;
    }

    /// The relay that has reported each end of a match. There should be at most one.
    #[doc(hidden)]
    pub fn results(&self, id: MatchId) -> impl Iterator<Item = Site> {
        self.transcripts.get(&id).into_iter().flat_map(|it| &it.results).map(|it| it.site)
    }

    /// The relay that runs the match. If two have it, that is the one to have taken it up last.
    fn relay_with(&mut self, id: MatchId) -> Option<&mut Relay> {
        match self.transcripts.get(&id).map(|it| it.latest().site) {
            Some(site) => self.host.at_mut(site).relay.as_mut(),
            None => self.host.relays_mut().find(|relay| relay.history(id).is_some()),
        }
    }

    /// Puts on record all that the latest version of a match has, and how much of it players hold.
    fn close_version(&mut self, id: MatchId) {
        let Some(transcript) = self.transcripts.get_mut(&id) else { return };
        let history = self.host.history(transcript);
        if let Some(history) = history {
            transcript.latest_mut().extend(history);
            transcript.note_complete(self.now, history.complete());
        }
        if transcript.latest().received_until == Frame::MAX {
            let clients = self.peers.iter().map(|peer| &peer.client);
            let players = clients
                .filter(|it| !it.is_spectating() && it.match_info().is_some_and(|it| it.id == id));
            let received = players.map(Client::received_frame).max();
            transcript.latest_mut().received_until = received.unwrap_or_default();
        }
    }

    /// A relay may give a match up in any turn, so with a standby its history is read after each.
    pub(super) fn copy_histories(&mut self, site: Site) {
        for transcript in self.transcripts.values_mut() {
            let Some(at) = transcript.version_at(site) else { continue };
            if let Some(history) = self.host.history_of(transcript, &transcript.versions[at]) {
                transcript.versions[at].keep_up_with(history);
                transcript.note_complete(self.now, history.complete());
            }
        }
    }

    pub(super) fn transcribe(&mut self, site: Site, event: &RelayEvent) {
        let (id, now, station) = (event.match_id(), self.now, self.host.at(site));
        let restored_from = station.relay.as_ref().and_then(|it| it.restored_from(id));
        let start = Start { site, process: station.booted_at, at: now };
        match (event, self.transcripts.contains_key(&id), restored_from) {
            // A lobby from before a crash starts anew if no player has heard of its first start.
            (RelayEvent::MatchStarted { setup, .. }, false, _)
            | (RelayEvent::MatchStarted { setup, .. }, _, None) => {
                let mut transcript = Transcript::new(start, setup);
                transcript.results =
                    self.transcripts.remove(&id).map_or(Vec::new(), |it| it.results);
                self.transcripts.insert(id, transcript);
            }
            (RelayEvent::MatchStarted { .. }, true, Some(slots)) => {
                if self.host.has_second() {
                    self.close_version(id);
                    self.host.log.down.add(now, now);
                }
                let tail = self.relay_at(site).and_then(|it| it.history(id)).cloned();
                let wait = Duration::from_millis(self.host.config.session.recovery_wait_ms.into());
                if let Some((transcript, tail)) = self.transcripts.get_mut(&id).zip(tail) {
                    transcript.restart(start, self.host.has_second().then_some(wait), slots, &tail);
                }
            }
            _ => {
                if let Some(transcript) = self.transcripts.get_mut(&id) {
                    transcript.add(start, event);
                }
            }
        }
    }
}
