//! Judges a simulation: its invariants, its progress while faults last, and its end once they heal.

use std::time::Duration;

use lockstep_client::Game;

use super::{Sim, transcript_of};
use crate::Violation;
use crate::check::{Case, Ending, Witness, excuses};
use crate::healing::{self, Mark};
use crate::host::Host;
use crate::oracle::Truth;
use crate::progress::{self, Watch, World};
use crate::transcript::Transcript;

impl<G: Game> Sim<G> {
    /// Checks what must hold at any moment: confirmed states, desyncs, the history, the order of
    /// commands, the frames of leaves, arrivals and pauses, outcomes, lost seats,
    /// effects, and what spectators have seen.
    ///
    /// # Errors
    /// With the first thing that does not.
    pub fn check(&self) -> Result<(), Violation> {
        let cases = self.cases(None)?;
        cases.iter().try_for_each(Case::check)?;
        cases.iter().try_for_each(Case::check_commands)
    }

    /// Leaves every path and machine as it is, and lets time pass until each peer has made the progress
    /// that its own allow. Then it checks all that [`Sim::check`] does.
    ///
    /// A peer that can keep up, on a path with room for the stream, must reach live play or end. If a
    /// delay can cover its path, its input must count and its commands must run. If no player gives the
    /// others a reason to wait, the match must run at full speed, with no more delay than it needs.
    ///
    /// It allows about 25 s, and longer for a long or lossy path and for what must be transferred.
    ///
    /// # Errors
    /// With the first thing that does not hold.
    pub fn check_progress(&mut self) -> Result<(), Violation> {
        self.run(self.host.paused_until().saturating_sub(self.now));
        let mut watch = Watch::new(&self.world());
        let outcome = loop {
            match watch.judge(&self.world()) {
                Ok(false) => self.run(progress::WINDOW),
                outcome => break outcome,
            }
        };
        self.check().and(outcome.map(drop))
    }

    /// Heals every path and machine, restarts a relay that is down or drains to a standby, and waits until every peer
    /// that is still in a match runs at full speed, or waits for its players in a pause, in a lobby with a
    /// host or for a rematch. Then it checks all that [`Sim::check`] does, that
    /// every command has run, that every peer that diverged was told, and that none has an error
    /// that [`Peer::take_error`](crate::Peer::take_error) has not taken.
    ///
    /// It waits about 20 s, and longer only for what is outstanding: a freeze, a catch-up, a lowered
    /// rate, a player who is loading, or the seat of one who is gone.
    ///
    /// # Errors
    /// With the first thing that does not hold.
    pub fn finish(&mut self) -> Result<(), Violation> {
        for site in self.host.sites() {
            let station = self.host.at(site);
            let has_drained = self.host.has_second() && station.is_draining;
            if station.relay.is_none() || has_drained {
                self.restart_relay_at(site);
            }
            self.cut_relay_at(site, false);
        }
        let (path, call_interval) = healing::path_and_calls(&self.peers);
        for peer in &mut self.peers {
            peer.cuts = Default::default();
            peer.set_conditions(path)
                .set_frame_cost(Duration::ZERO)
                .set_copy_cost(Duration::ZERO)
                .set_draw_cost(Duration::ZERO)
                .set_runs_frames(true)
                .set_call_jitter(Duration::ZERO)
                .set_call_interval(call_interval);
        }
        self.may_command = false;
        let settled = self.settle();
        self.may_command = true;

        let cases = self.cases(settled.clone().ok())?;
        cases.iter().try_for_each(Case::check)?;
        if let Some((peer, error)) = self.peers().find_map(|it| Some((it, self[it].error()?))) {
            return Err(Violation::Failed { peer, error: error.to_string() });
        }
        settled?;
        cases.iter().try_for_each(Case::check_commands)
    }

    /// The fault that accounts for a [`Violation::Failed`], or for a peer that is
    /// [`Violation::Stuck`] in a lobby, if there is one. A test that draws its faults at random can
    /// then take the error or have the peer leave, and finish again.
    #[must_use]
    #[doc(hidden)]
    pub fn excuse(&self, violation: &Violation) -> Option<&'static str> {
        let (&Violation::Failed { peer, .. } | &Violation::Stuck { peer, .. }) = violation else {
            return None;
        };
        let transcript = transcript_of(&self.transcripts, &self[peer]);
        let (case, all) =
            (transcript.map(|it| self.case(it, None)).transpose().ok()?, self.witnesses());
        let Host { log: host, config, .. } = &self.host;
        let ending = Ending { witness: &all[peer.0], all: &all, case: case.as_ref(), host, config };
        match violation {
            Violation::Failed { .. } => excuses::for_error(self[peer].error()?, &ending),
            _ => excuses::for_waiting(&ending),
        }
    }

    pub(crate) fn world(&self) -> World<'_, G> {
        let Self { now, host, peers, transcripts, .. } = self;
        World { now: *now, host, peers, transcripts }
    }

    /// Runs until every peer has been at full speed for long enough, and returns since when.
    fn settle(&mut self) -> Result<Duration, Violation> {
        let active = self.peers.iter().filter(|peer| peer.is_active());
        let awake_at = active.map(|peer| peer.machine.awake_at());
        let mut start = awake_at.fold(self.now.max(self.host.paused_until()), Duration::max);
        let frames = self.peers.iter().map(|peer| peer.client.frame().0).max().unwrap_or(0);
        let (mut allowance, mut settled_since) = (Duration::ZERO, self.now);
        let command_time = self.peers.iter().map(healing::command_time).max().unwrap_or_default();
        while self.now < settled_since + command_time + healing::settling_time(&self.peers) {
            let marks: Vec<_> = self.peers.iter().map(|peer| Mark::of(peer, self.now)).collect();
            let window_start = self.now;
            self.run(healing::WINDOW);
            let Some(peer) = self.peers().find(|&it| !marks[it.0].is_settled(&self[it])) else {
                continue;
            };
            settled_since = self.now;
            // A player who has just failed leaves a seat, whose time starts only now.
            let failed = self.peers.iter().filter(|it| it.record.has_failed);
            start = failed.map(|it| it.record.last_call).fold(start, Duration::max);
            allowance = allowance.max(healing::allowance(&self.host, &self.peers, frames));
            if window_start > start + allowance {
                let state = format!("{:?}", self[peer].client.monitor());
                return Err(Violation::Stuck { peer, state });
            }
        }
        Ok(settled_since)
    }

    fn witnesses(&self) -> Vec<Witness<'_>> {
        self.peers().map(|id| Witness::new(id, &self[id])).collect()
    }

    pub(crate) fn cases(
        &self,
        settled_since: Option<Duration>,
    ) -> Result<Vec<Case<'_>>, Violation> {
        self.transcripts.values().map(|transcript| self.case(transcript, settled_since)).collect()
    }

    fn case<'a>(
        &'a self,
        transcript: &'a Transcript,
        settled_since: Option<Duration>,
    ) -> Result<Case<'a>, Violation> {
        let latest = self.host.whole_history(transcript);
        let latest = latest.map_err(|error| Violation::HistoryChanged(error.to_string()))?;
        let earlier = transcript.versions[..transcript.versions.len() - 1].iter();
        let histories = earlier.map(|it| &it.history).chain([&latest]);
        let truth = |history| {
            Truth::of((self.new_game)(), &transcript.info, transcript.origin.as_deref(), history)
        };
        let mut witnesses = self.witnesses();
        witnesses.extend(self.peers().flat_map(|id| Witness::earlier(id, &self[id])));
        let outsiders = witnesses.extract_if(.., |witness| !witness.was_in(transcript)).collect();
        witnesses.sort_by_key(|witness| witness.id);
        // In a pause, commands wait and nothing is compared.
        // A crash can lose the end of one, which the record has.
        let is_paused = transcript.is_paused_at(self.now)
            || (transcript.versions.len() > 1 && witnesses.iter().any(Witness::is_paused));
        let settled_since = settled_since.filter(|_| !is_paused);
        Ok(Case {
            transcript,
            truths: histories.map(truth).collect(),
            witnesses,
            outsiders,
            host: &self.host.log,
            now: self.now,
            settled_since,
        })
    }
}
