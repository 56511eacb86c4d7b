//! The checker: compares what each peer did with the truth about its match. Whatever it lets pass
//! although it is wrong has an entry in [`excuses`].

mod agreement;
mod commands;
mod effects;
pub(crate) mod excuses;
mod finality;
mod life;
mod seats;
mod states;
#[cfg(test)]
mod tests;

use std::time::Duration;

use lockstep_client::{Checksum, Event, Frame, Game, MatchId, MatchInfo, Phase, SlotSet};
use lockstep_proto::Rules;
use lockstep_server::Config;

use crate::host::HostLog;
use crate::oracle::Truth;
use crate::record::Record;
use crate::transcript::{Transcript, Version};
use crate::{Peer, PeerId, Site, Violation};

/// One process, as the checker sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Witness<'a> {
    pub(crate) id: PeerId,
    first_holder: PeerId,
    match_id: Option<MatchId>,
    visited: &'a [MatchId],
    /// The relay that it was given.
    first_site: Site,
    key: &'a str,
    slots: SlotSet,
    is_spectator: bool,
    has_roster: bool,
    starts_from_save: bool,
    confirmed_frame: Frame,
    record: &'a Record,
    is_active: bool,
    resyncs: bool,
    /// How long it tries to reach the relay.
    timeout: Duration,
}

impl<'a> Witness<'a> {
    pub(crate) fn new<G: Game>(id: PeerId, peer: &'a Peer<G>) -> Self {
        let (client, choices) = (peer.client(), peer.client().choices());
        let seat_hold = |info: &MatchInfo| Duration::from_millis(info.rules.seat_hold_ms.into());
        let reconnect_timeout = |info| choices.reconnect_timeout.unwrap_or(seat_hold(info));
        Self {
            timeout: client.match_info().map_or(choices.connect_timeout, reconnect_timeout),
            id,
            first_holder: peer.first_holder,
            match_id: client.match_info().map(|info| info.id),
            visited: &peer.visited,
            first_site: peer.port.site,
            key: &peer.key,
            slots: client.slots(),
            is_spectator: client.is_spectating(),
            has_roster: client.roster().is_some(),
            starts_from_save: client.match_info().is_some_and(MatchInfo::starts_from_save),
            confirmed_frame: client.confirmed_frame(),
            record: &peer.record,
            is_active: peer.is_active(),
            resyncs: choices.auto_resync,
        }
    }

    /// The same process in each of its session's earlier matches.
    pub(crate) fn earlier<G: Game>(id: PeerId, peer: &'a Peer<G>) -> impl Iterator<Item = Self> {
        peer.earlier.iter().map(move |(place, record)| Self {
            match_id: Some(place.id),
            slots: place.slots,
            confirmed_frame: place.confirmed_frame,
            record,
            is_active: false,
            ..Self::new(id, peer)
        })
    }

    /// Whether it was in this match, and not in an earlier start of it that a crash has lost.
    pub(crate) fn was_in(&self, transcript: &Transcript) -> bool {
        let started_at = self.record.events.iter().find(|it| it.1 == Event::Started).map(|it| it.0);
        self.match_id == Some(transcript.info.id)
            && started_at.is_none_or(|at| at >= transcript.versions[0].started_at)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_active && !self.is_spectator && self.record.phase == Phase::Paused
    }

    fn events(&self) -> impl Iterator<Item = &'a Event> + use<'a> {
        self.record.events.iter().map(|(_, event)| event)
    }

    /// Whether the two have been in one lobby or match.
    fn has_met(&self, other: &Self) -> bool {
        self.visited.iter().any(|id| other.visited.contains(id))
    }

    /// When it entered the session that it is in now, or ended in.
    fn joined_at(&self) -> Option<Duration> {
        let events = &self.record.events;
        events.iter().rfind(|(_, event)| matches!(event, Event::Joined { .. })).map(|it| it.0)
    }

    fn joins(&self) -> usize {
        self.events().filter(|event| matches!(event, Event::Joined { .. })).count()
    }

    fn confirmed_by(&self, time: Duration) -> Frame {
        self.record.states().rfind(|it| it.at <= time).map_or(Frame::ZERO, |it| it.frame)
    }

    /// The first frame that it needs the inputs of, unless it gets a snapshot.
    fn needed_frame(&self) -> Frame {
        let mut latest = self.events().skip(self.record.stretch().first_event);
        let is_halted = latest.any(|event| matches!(event, Event::ResyncRequired { .. }));
        if is_halted { Frame::ZERO } else { self.confirmed_frame }
    }

    /// The frame of the last desync that it had heard of by `time`, if that was an even split.
    fn known_split(&self, time: Duration) -> Option<Frame> {
        let events = self.record.events.iter().filter(|it| it.0 <= time);
        let mut desyncs = events.filter_map(|(_, event)| match event {
            Event::Desync { frame, blamed, .. } => Some((*frame, blamed)),
            _ => None,
        });
        desyncs.next_back().filter(|(_, blamed)| blamed.is_empty()).map(|(frame, _)| frame)
    }

    fn has_started(&self) -> bool {
        self.record.has_started()
    }

    fn saw_the_end_at(&self) -> Option<Duration> {
        self.record.events.iter().find(|it| matches!(it.1, Event::MatchEnded { .. })).map(|it| it.0)
    }

    fn has_held(&self, frame: Frame, checksum: Checksum) -> bool {
        self.record.states().any(|it| (it.frame, it.checksum) == (frame, checksum))
    }

    fn has_adopted_snapshot(&self) -> bool {
        self.record.stretches.iter().any(|stretch| stretch.snapshot.is_some())
    }

    /// Whether the process had started by `time`, and had not ended.
    fn was_there(&self, time: Duration) -> bool {
        self.record.entered_at <= time && (self.is_active || time <= self.record.last_call)
    }

    /// Whether it had ended by `until`, or its path or its machine failed it since `from`.
    fn was_hit(&self, from: Duration, until: Duration) -> bool {
        (!self.is_active && self.record.last_call <= until)
            || self.record.troubles.overlaps(from, until)
    }
}

/// A peer that has failed or is stuck, and its circumstances.
#[derive(Debug)]
pub(crate) struct Ending<'a> {
    pub(crate) witness: &'a Witness<'a>,
    /// The peers of every session.
    pub(crate) all: &'a [Witness<'a>],
    /// Its match, if that has started.
    pub(crate) case: Option<&'a Case<'a>>,
    pub(crate) host: &'a HostLog,
    pub(crate) config: &'a Config,
}

impl<'a> Ending<'a> {
    fn has_roster(&self) -> bool {
        self.fellows().any(|it| it.has_roster)
    }

    /// The peers that asked for the same session, and this one.
    fn fellows(&self) -> impl Iterator<Item = &'a Witness<'a>> + use<'a> {
        let key = self.witness.key;
        self.all.iter().filter(move |it| it.key == key)
    }
}

/// All that is known of one match.
#[derive(Debug)]
pub(crate) struct Case<'a> {
    pub(crate) transcript: &'a Transcript,
    /// One for each of the transcript's versions.
    pub(crate) truths: Vec<Truth>,
    pub(crate) witnesses: Vec<Witness<'a>>,
    /// The processes of other matches, and those that were never let in.
    pub(crate) outsiders: Vec<Witness<'a>>,
    pub(crate) host: &'a HostLog,
    pub(crate) now: Duration,
    /// Since when every peer has run at full speed on a healed network, if it has.
    pub(crate) settled_since: Option<Duration>,
}

impl<'a> Case<'a> {
    /// Checks everything but the commands.
    pub(crate) fn check(&self) -> Result<(), Violation> {
        agreement::check_history(self)?;
        states::check(self)?;
        agreement::check_desyncs(self)?;
        agreement::check_leaves(self)?;
        life::check(self)?;
        agreement::check_run_ahead(self)?;
        seats::check(self)?;
        finality::check(self)?;
        agreement::check_replay(self)?;
        effects::check(self)
    }

    pub(crate) fn check_commands(&self) -> Result<(), Violation> {
        commands::check(self)
    }

    fn rules(&self) -> &'a Rules {
        &self.transcript.info.rules
    }

    fn has_roster(&self) -> bool {
        self.transcript.info.setup.is_some()
    }

    /// The match as it stands now.
    fn truth(&self) -> &Truth {
        self.truths.last().expect("a transcript has a version")
    }

    /// The match as each relay process had it that had begun to run it by `time`, newest first.
    fn truths_by(&self, time: Duration) -> impl Iterator<Item = &Truth> {
        let versions = self.transcript.versions.iter().zip(&self.truths);
        versions.filter(move |(version, _)| version.started_at <= time).map(|it| it.1).rev()
    }

    /// The versions that a restarted relay rebuilt.
    fn restarts(&self) -> impl Iterator<Item = &'a Version> + use<'a> {
        self.transcript.versions.iter().skip(1)
    }

    fn players(&self) -> impl Iterator<Item = &Witness<'a>> + Clone {
        self.witnesses.iter().filter(|it| !it.is_spectator)
    }
}
