//! What one peer did, saw and suffered. The checker judges it by this alone.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use lockstep_client::{Checksum, Event, Frame, Game, Pass, Phase, Slot, Status};
use lockstep_proto::history::Track;

use crate::hearing::Hearing;

/// A larger state is compared with the oracle's only at checksums, to keep the run quick.
pub(crate) const MAX_HASHED_STATE_BYTES: usize = 8 << 10;

/// A state that a peer has confirmed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Confirmed {
    pub(crate) at: Duration,
    pub(crate) frame: Frame,
    pub(crate) checksum: Checksum,
}

/// The states that follow from one starting state. A resync or a snapshot begins a new stretch.
#[derive(Debug, Default)]
pub(crate) struct Stretch {
    /// The frame of the snapshot that it began with.
    pub(crate) snapshot: Option<Frame>,
    /// The index of its first event.
    pub(crate) first_event: usize,
    pub(crate) states: Vec<Confirmed>,
    /// The frames at which the test changed the game's state.
    pub(crate) corrupted_at: Vec<Frame>,
}

/// A command that the client has accepted.
#[derive(Debug)]
pub(crate) struct Command {
    pub(crate) slot: Slot,
    pub(crate) bytes: Vec<u8>,
    /// How far the relay had published the peer's inputs by then.
    pub(crate) published: Frame,
}

/// The test has had the client leave.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leave {
    /// The client's last call before that, and its phase then.
    pub(crate) at: Duration,
    pub(crate) phase: Phase,
    pub(crate) published: Frame,
}

/// Spans of the simulation's time, added in the order of their starts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spans(Vec<RangeInclusive<Duration>>);

impl Spans {
    pub(crate) fn add(&mut self, from: Duration, until: Duration) {
        match self.0.last_mut() {
            Some(last) if last.contains(&from) => *last = *last.start()..=until.max(*last.end()),
            _ => self.0.push(from..=until),
        }
    }

    pub(crate) fn overlaps(&self, from: Duration, until: Duration) -> bool {
        self.0.iter().any(|span| *span.start() <= until && from <= *span.end())
    }

    /// The last moment up to `time` that lies in a span.
    pub(crate) fn last_by(&self, time: Duration) -> Option<Duration> {
        self.0.iter().rfind(|span| *span.start() <= time).map(|span| time.min(*span.end()))
    }
}

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) entered_at: Duration,
    pub(crate) last_call: Duration,
    /// The client's phase after that call.
    pub(crate) phase: Phase,
    /// How far the relay had published the peer's lowest slot at that call.
    pub(crate) published: Frame,
    /// The stretches of `published` during which the peer had no trouble and no absence, and was not
    /// substituted for being unfit.
    pub(crate) calm: Vec<Range<Frame>>,
    /// The frame that it had confirmed when it was last in live play.
    pub(crate) played_until: Frame,
    /// Whether the relay had released its seat by that call.
    pub(crate) is_released: bool,
    /// Never empty.
    pub(crate) stretches: Vec<Stretch>,
    pub(crate) commands: Vec<Command>,
    pub(crate) events: Vec<(Duration, Event)>,
    pub(crate) hearing: Hearing,
    /// The stretch in which the test changed something that a resync does not put right.
    pub(crate) flawed_from: Option<usize>,
    /// When its datagrams were lost or slow, or its process did not run.
    pub(crate) troubles: Spans,
    /// When it had no link to a running match, or its process did not run.
    pub(crate) absences: Spans,
    /// When its own path or machine was not good enough to get its input in on time.
    pub(crate) unfit: Spans,
    /// When its path was cut, or its process did not run.
    pub(crate) cut_off: Spans,
    /// When its game polled and ran no frames.
    pub(crate) idle: Spans,
    /// When the relay sent it datagrams that arrived.
    pub(crate) heard: Spans,
    /// The last call by which the relay had published more of its own input.
    pub(crate) counted_at: Duration,
    /// The first confirmed frame that was past what the relay had published.
    pub(crate) confirmed_early: Option<Frame>,
    /// Where its own replay stops, once it has recorded a whole one.
    pub(crate) replay_end: Option<Frame>,
    /// The first frame that it had as a spectator before the broadcast delay had passed.
    pub(crate) seen_early: Option<Frame>,
    /// Whether the relay had no session with its key at some time while it asked to watch one.
    pub(crate) met_no_session: bool,
    /// When a spectator last was in its session, or asked for it while the relay had it.
    pub(crate) met_session_at: Duration,
    /// How far its slot had been published when it was first seen to be played by this peer.
    pub(crate) first_input: Option<Frame>,
    pub(crate) was_kicked_by_server: bool,
    /// The first pause whose frame the game did not stop at.
    pub(crate) ran_past_pause: Option<Frame>,
    pub(crate) leave: Option<Leave>,
    /// Whether the client ended with an error, even if the test has since taken it.
    pub(crate) has_failed: bool,
    /// How far its match had got by then.
    pub(crate) failed_at_frame: Frame,
    /// Whether its path was too thin for the stream then.
    pub(crate) had_no_room: bool,
    unconfirmed: VecDeque<(Frame, Checksum)>,
    /// A buffer for the state. None once that has proved too large to hash on every frame.
    state: Option<Vec<u8>>,
}

impl Record {
    pub(crate) fn new(now: Duration) -> Self {
        Self {
            entered_at: now,
            last_call: now,
            phase: Phase::Connecting,
            published: Frame::ZERO,
            calm: Vec::new(),
            played_until: Frame::ZERO,
            is_released: false,
            stretches: vec![Stretch::default()],
            commands: Vec::new(),
            events: Vec::new(),
            hearing: Hearing::default(),
            flawed_from: None,
            troubles: Spans::default(),
            absences: Spans::default(),
            unfit: Spans::default(),
            cut_off: Spans::default(),
            idle: Spans::default(),
            heard: Spans::default(),
            counted_at: now,
            confirmed_early: None,
            replay_end: None,
            seen_early: None,
            met_no_session: false,
            met_session_at: now,
            first_input: None,
            was_kicked_by_server: false,
            ran_past_pause: None,
            leave: None,
            has_failed: false,
            failed_at_frame: Frame::ZERO,
            had_no_room: false,
            unconfirmed: VecDeque::new(),
            state: Some(Vec::new()),
        }
    }

    /// The record of the same process in its session's next match. This one ends as if it had left.
    pub(crate) fn hand_over(&mut self) -> Self {
        let Self { last_call: at, phase, published, .. } = *self;
        (self.leave, self.phase) = (Some(Leave { at, phase, published }), Phase::Ended);
        Self {
            last_call: at,
            phase,
            troubles: self.troubles.clone(),
            absences: self.absences.clone(),
            unfit: self.unfit.clone(),
            cut_off: self.cut_off.clone(),
            idle: self.idle.clone(),
            heard: self.heard.clone(),
            ..Self::new(self.entered_at)
        }
    }

    pub(crate) fn has_started(&self) -> bool {
        self.events.iter().any(|(_, event)| *event == Event::Started)
    }

    pub(crate) fn states(&self) -> impl DoubleEndedIterator<Item = &Confirmed> {
        self.stretches.iter().flat_map(|stretch| &stretch.states)
    }

    pub(crate) fn stretch(&self) -> &Stretch {
        self.stretches.last().expect("a record starts with one")
    }

    pub(crate) fn stretch_mut(&mut self) -> &mut Stretch {
        self.stretches.last_mut().expect("a record starts with one")
    }

    pub(crate) fn first_join(&self) -> Option<Duration> {
        self.events.iter().find(|(_, event)| matches!(event, Event::Joined { .. })).map(|it| it.0)
    }

    pub(crate) fn is_corrupted(&self) -> bool {
        self.flawed_from.is_some() || self.stretches.iter().any(|it| !it.corrupted_at.is_empty())
    }

    /// Notes how far the relay has published the peer's lowest slot.
    pub(crate) fn note_track(&mut self, now: Duration, track: &Track) {
        if track.end() > self.published && track.last().status() == Status::Present {
            self.counted_at = now;
        }
        self.is_released = track.last().status() == Status::Gone;
        if !track.last().is_vacant() {
            self.published = track.end() - u32::from(track.is_gone());
        }
        if self.phase == Phase::Running && !self.is_released {
            self.first_input.get_or_insert(self.published);
        }
        let is_late = track.last().status() == Status::Substituted && self.unfit.overlaps(now, now);
        let is_hit =
            is_late || self.troubles.overlaps(now, now) || self.absences.overlaps(now, now);
        match self.calm.last_mut() {
            // A crash can set `published` back, and then a new stretch begins.
            Some(last) if !is_hit && last.end <= self.published => last.end = self.published,
            Some(last) if Range::is_empty(last) => *last = self.published..self.published,
            _ => self.calm.push(self.published..self.published),
        }
    }

    /// Notes a leave, if the client's phase has changed to one since its last call.
    pub(crate) fn note_leave(&mut self, phase: Phase) {
        let is_out = |phase| matches!(phase, Phase::Leaving | Phase::Ended);
        if is_out(phase) && !is_out(self.phase) {
            let Self { last_call: at, phase, published, .. } = *self;
            self.leave = Some(Leave { at, phase, published });
        }
    }

    /// Notes the state after a frame, which a rollback may yet replace.
    pub(crate) fn observe<G: Game>(&mut self, game: &G, pass: Pass) {
        self.hearing.note_pass(pass);
        let Some(state) = &mut self.state else { return };
        state.clear();
        game.write_state(state);
        while self.unconfirmed.pop_back_if(|(frame, _)| *frame != pass.frame).is_some() {}
        self.unconfirmed.push_back((pass.frame + 1, Checksum::of(state)));
        self.state.take_if(|state| state.len() > MAX_HASHED_STATE_BYTES);
    }

    pub(crate) fn confirm(&mut self, at: Duration, confirmed: Frame) {
        if self.phase == Phase::Running {
            self.played_until = confirmed;
        }
        if self.state.is_none() {
            self.unconfirmed.clear();
        }
        while let Some((frame, checksum)) =
            self.unconfirmed.pop_front_if(|(frame, _)| *frame <= confirmed)
        {
            self.stretch_mut().states.push(Confirmed { at, frame, checksum });
        }
    }

    pub(crate) fn add_event(&mut self, at: Duration, event: Event) {
        self.hearing.note_event(&event);
        match event {
            Event::Checksum { frame, checksum, .. } => {
                self.stretch_mut().states.push(Confirmed { at, frame, checksum })
            }
            Event::ResumedFromSnapshot { frame, .. } => {
                // What was predicted before a snapshot was never confirmed.
                self.unconfirmed.retain(|(predicted, _)| *predicted > frame);
                self.begin_stretch(Some(frame));
            }
            Event::ResumedFromStart => self.begin_stretch(None),
            _ => {}
        }
        self.events.push((at, event));
    }

    fn begin_stretch(&mut self, snapshot: Option<Frame>) {
        let first_event = self.events.len();
        self.stretches.push(Stretch { snapshot, first_event, ..Stretch::default() });
    }
}
