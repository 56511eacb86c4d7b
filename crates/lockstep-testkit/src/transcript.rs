//! All that the relay has published of one match, kept across its crashes.

use std::time::Duration;

use lockstep_client::{Checkpoint, Frame, Marker, MarkerKind, MatchInfo, Outcome, SlotSet};
use lockstep_core::SlotInput;
use lockstep_proto::history::{History, JoinError};
use lockstep_proto::replay::Record;
use lockstep_proto::wire::{Rest, compress};
use lockstep_server::{MatchSetup, RelayEvent};

use crate::Site;

#[derive(Debug)]
pub(crate) struct Transcript {
    pub(crate) info: MatchInfo,
    pub(crate) key: String,
    /// Each frame that the match was seen to have reached, with the earliest time at which it can have.
    growth: Vec<(Duration, Frame)>,
    looked_at: Duration,
    /// When the relay reported its end.
    pub(crate) ended_at: Option<Duration>,
    /// What it then reported as the outcome.
    pub(crate) outcome: Option<Outcome>,
    /// Every end that any relay has reported.
    pub(crate) results: Vec<Report>,
    /// The state of the save that the match starts from.
    pub(crate) origin: Option<Vec<u8>>,
    /// Each with the time at which the relay reported it.
    pub(crate) markers: Vec<(Duration, Marker)>,
    /// One for each relay process that has run the match. Never empty.
    pub(crate) versions: Vec<Version>,
    /// The file that a server would have written.
    pub(crate) replay: Vec<u8>,
    /// The size of that file's header.
    header_bytes: usize,
}

/// Which relay has done something, and when.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Start {
    pub(crate) site: Site,
    /// When its process started.
    pub(crate) process: Duration,
    pub(crate) at: Duration,
}

#[derive(Debug)]
pub(crate) struct Report {
    pub(crate) site: Site,
    pub(crate) process: Duration,
    pub(crate) at: Duration,
    pub(crate) outcome: Option<Outcome>,
}

/// The match as one relay process had it. A crash can lose the last frames, so versions can differ.
#[derive(Debug)]
pub(crate) struct Version {
    pub(crate) site: Site,
    /// When that process started.
    pub(crate) process: Duration,
    /// It has dropped the match without a result.
    pub(crate) is_given_up: bool,
    /// The version before has ended by this time, or no longer counts.
    pub(crate) replaces_from: Duration,
    /// From when it has waited for the players, and when it began to run the match.
    pub(crate) booted_at: Duration,
    pub(crate) started_at: Duration,
    /// From the first frame, even if the process itself never got the oldest frames back.
    pub(crate) history: History,
    /// The slots whose players offered their histories after the restart.
    pub(crate) restored_from: SlotSet,
    /// The first frame that it did not take over from the version before.
    pub(crate) kept_until: Frame,
    /// The oldest frame that the process got back.
    pub(crate) restored_back_to: Frame,
    /// The frames before this one are in the replay.
    pub(crate) recorded_until: Frame,
    /// Some player had received the frames before this one when the process crashed.
    pub(crate) received_until: Frame,
    pub(crate) agreed: Vec<Checkpoint>,
    /// How the process first contradicted what it had published or taken over.
    pub(crate) contradiction: Option<JoinError>,
    /// Where its part of the replay begins.
    replay_offset: usize,
}

impl Transcript {
    pub(crate) fn new(start: Start, setup: &MatchSetup) -> Self {
        let MatchSetup { info, session_key, game_version, .. } = setup;
        let mut replay = Vec::new();
        Record::Header { info: info.clone(), game_version }.append_to(&mut replay);
        let history = History::starting_at(info.first_frame(), info.rules.players());
        let first = Version::new(start, history, replay.len());
        Self {
            info: info.clone(),
            key: session_key.clone(),
            growth: Vec::new(),
            looked_at: start.at,
            ended_at: None,
            outcome: None,
            results: Vec::new(),
            origin: None,
            markers: Vec::new(),
            versions: vec![first],
            header_bytes: replay.len(),
            replay,
        }
    }

    /// Notes that every frame before `complete` has been published.
    pub(crate) fn note_complete(&mut self, now: Duration, complete: Frame) {
        if complete > self.furthest() {
            self.growth.push((self.looked_at, complete));
        }
        self.looked_at = now;
    }

    /// The furthest that any relay process has published the match.
    pub(crate) fn furthest(&self) -> Frame {
        self.growth.last().map_or(self.info.first_frame(), |it| it.1)
    }

    /// The furthest that the match can have been published at `time`.
    pub(crate) fn furthest_at(&self, time: Duration) -> Frame {
        self.growth.iter().rfind(|it| it.0 <= time).map_or(Frame::ZERO, |it| it.1)
    }

    /// Whether the state at `frame` is `age` old: by the frames that follow it, and by the time since.
    pub(crate) fn has_aged(&self, frame: Frame, age: Duration, now: Duration) -> bool {
        let rate = self.info.rules.sim_rate_hz;
        let mut later = self.growth.iter().rev().take_while(|it| it.1 >= frame);
        // Frames are no measure of time in a match that can pause or change its speed.
        let frames =
            |complete: Frame| if self.info.setup.is_some() { 0 } else { complete.since(frame) };
        later.any(|&(time, complete)| rate.duration_of(frames(complete)) + (now - time) >= age)
    }

    /// Whether the relay's record has the match paused at `time`.
    pub(crate) fn is_paused_at(&self, time: Duration) -> bool {
        let mut kinds = self.markers.iter().rev().filter(|it| it.0 <= time).map(|it| &it.1.kind);
        let last =
            kinds.find(|it| matches!(it, MarkerKind::Paused { .. } | MarkerKind::Unpaused { .. }));
        matches!(last, Some(MarkerKind::Paused { .. }))
    }

    pub(crate) fn latest(&self) -> &Version {
        self.versions.last().expect("a transcript starts with one")
    }

    pub(crate) fn latest_mut(&mut self) -> &mut Version {
        self.versions.last_mut().expect("a transcript starts with one")
    }

    /// The place of the last version that a relay has run.
    pub(crate) fn version_at(&self, site: Site) -> Option<usize> {
        self.versions.iter().rposition(|version| version.site == site)
    }

    /// A relay has taken the match up with `tail`, which the players of `slots` offered. One that may have
    /// been up for long has waited for them for no longer than its usual `wait`.
    pub(crate) fn restart(
        &mut self,
        start: Start,
        wait: Option<Duration>,
        slots: SlotSet,
        tail: &History,
    ) {
        // After several crashes, the players may have brought an older version back.
        let histories = self.versions.iter().map(|version| &version.history);
        let source = histories.max_by_key(|history| same_until(history, tail));
        let mut history = History::starting_at(self.info.first_frame(), self.info.rules.players());
        if let Some(source) = source {
            let mut reader = source.reader(source.start());
            reader.read(source, tail.start(), |slot, _, input| history.push(slot, input));
        }
        let mut version = Version::new(start, history, self.replay.len());
        if let Some(wait) = wait {
            version.booted_at = start.process.max(start.at.saturating_sub(wait * 2));
            version.replaces_from = start.at;
        }
        version.extend(tail);
        version.restored_from = slots;
        version.restored_back_to = tail.start();
        version.kept_until = same_until(&self.latest().history, &version.history);
        version.recorded_until = self.latest().recorded_until.min(version.kept_until);
        self.versions.push(version);
    }

    pub(crate) fn add(&mut self, Start { site, process, at: now }: Start, event: &RelayEvent) {
        if let RelayEvent::MatchEnded { outcome, .. } = event {
            self.results.push(Report { site, process, at: now, outcome: outcome.clone() });
        }
        let (players, Some(at)) = (self.info.rules.players(), self.version_at(site)) else {
            return;
        };
        let is_latest = at + 1 == self.versions.len();
        let version = &mut self.versions[at];
        let record = match event {
            RelayEvent::MatchMoved { .. } => return version.is_given_up = true,
            RelayEvent::Marked { marker, .. } if !is_latest => {
                return self.markers.push((now, marker.clone()));
            }
            // A copy that has lost, and does not know it yet.
            _ if !is_latest => return,
            RelayEvent::Inputs { excerpt, until, .. } => {
                let part =
                    History::from_excerpt(players, excerpt).expect("the relay wrote the excerpt");
                version.extend(&part);
                version.recorded_until = version.recorded_until.max(*until);
                Record::Inputs { excerpt: Rest(excerpt) }
            }
            RelayEvent::Agreed { checkpoint, .. } => {
                version.agreed.push(*checkpoint);
                Record::Checksum { checkpoint: *checkpoint }
            }
            RelayEvent::StartsFrom { state, .. } => {
                Record::Origin { state: Rest(&compress(state)) }.append_to(&mut self.replay);
                return self.origin = Some(state.clone());
            }
            RelayEvent::Marked { marker, .. } => {
                Record::append_marker(marker, &mut self.replay);
                return self.markers.push((now, marker.clone()));
            }
            RelayEvent::MatchEnded { outcome, .. } => {
                (self.ended_at, self.outcome) = (Some(now), outcome.clone());
                if let Some(outcome) = outcome.clone() {
                    Record::Outcome { outcome }.append_to(&mut self.replay);
                }
                Record::End
            }
            _ => return,
        };
        record.append_to(&mut self.replay);
    }

    /// The file that the process of one version would have written, had it found none.
    pub(crate) fn replay_of(&self, version: usize) -> Vec<u8> {
        let start = self.versions[version].replay_offset;
        let end = self.versions.get(version + 1).map_or(self.replay.len(), |it| it.replay_offset);
        [&self.replay[..self.header_bytes], &self.replay[start..end]].concat()
    }
}

impl Version {
    fn new(Start { site, process, at }: Start, history: History, replay_offset: usize) -> Self {
        Self {
            site,
            process,
            is_given_up: false,
            replaces_from: process,
            booted_at: process,
            started_at: at,
            history,
            restored_from: SlotSet::EMPTY,
            kept_until: Frame::ZERO,
            restored_back_to: Frame::ZERO,
            recorded_until: Frame::ZERO,
            received_until: Frame::MAX,
            agreed: Vec::new(),
            contradiction: None,
            replay_offset,
        }
    }

    /// Adds what the process has published since the last call.
    pub(crate) fn keep_up_with(&mut self, live: &History) {
        let ends = |history: &History| {
            history.tracks().iter().map(|it| u64::from(it.end().0)).sum::<u64>()
        };
        if ends(live) != ends(&self.history) {
            let from = self.history.complete().min(live.complete()).max(live.start());
            let part = History::from_excerpt(live.tracks().len(), &live.excerpt(from, Frame::MAX));
            self.extend(part.as_ref().unwrap_or(live));
        }
    }

    /// Adds frames that the process holds.
    pub(crate) fn extend(&mut self, part: &History) {
        self.restored_back_to = self.restored_back_to.min(part.start());
        self.contradiction = self.contradiction.or(self.history.extend(part).err());
    }
}

/// The first frame of `part` that `whole` lacks or has other inputs for.
fn same_until(whole: &History, part: &History) -> Frame {
    let (start, end) = (part.start(), part.complete().min(whole.complete()));
    if start >= end {
        return end;
    }
    let row = vec![SlotInput::default(); whole.tracks().len()];
    let mut sides = [whole, part].map(|history| (history, history.reader(start), row.clone()));
    let differs = |&frame: &Frame| {
        for (history, reader, row) in &mut sides {
            reader.read(history, frame + 1, |slot, _, input| row[slot.index()].clone_from(input));
        }
        sides[0].2 != sides[1].2
    };
    start.until(end).find(differs).unwrap_or(end)
}
