//! The path to one other player: when it opens, when it is dropped, and when it is tried again.

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotInput, SlotSet, Status, Time};
use lockstep_link::{ConnectionId, DirectLink, Link, MAX_DATAGRAM_BYTES};
use lockstep_proto::history::History;
use lockstep_proto::wire::{PathId, ToPlayer, ToRelay};
use lockstep_proto::{DirectPath, Rules};

use super::incoming::{Incoming, Lie};
use super::outgoing::Outgoing;
use super::strain::Strain;
use crate::Transport;

/// Without new frames, the last hint is sent again after this long.
const KEEP_ALIVE: Duration = Duration::from_millis(200);
/// An open path that has been silent for this long is lost.
const SILENCE: Duration = Duration::from_secs(2);
/// A path that loses this much gets more hints, and longer ones.
const LOSSY_PERCENT: u8 = 2;
/// A goodbye is sent so many times. If all are lost, the other player takes the path for lost.
const GOODBYES: usize = 3;
/// The wait before a path is tried again. It doubles with each try, and after the last the path stays closed.
/// A try on a line without room stalls the match for a moment, so that one is rare.
const WAIT_IF_LOST: Duration = Duration::from_secs(1);
const WAIT_IF_SLOW: Duration = Duration::from_secs(15);
const WAIT_IF_CONGESTED: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(240);
const MAX_RETRIES: u32 = 6;
/// A path that has been open for this long starts with all its tries again.
const STEADY: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Path {
    id: PathId,
    slots: SlotSet,
    stage: Stage,
    /// They outlast each try, so that a liar cannot close the path before it is found out.
    hints: Incoming,
    /// How often it has been tried again. A path that has never opened is not.
    retries: u32,
    retry_at: Time,
}

#[derive(Debug)]
enum Stage {
    /// It stays so after the search has given up, since the other player may start late.
    Searching {
        link: Box<DirectLink>,
        has_given_up: bool,
    },
    Open {
        link: Box<DirectLink>,
        flow: Flow,
    },
    /// The link is kept until it has said goodbye.
    Closed {
        link: Option<Box<DirectLink>>,
        cause: DirectPath,
    },
}

/// What an open path keeps.
#[derive(Debug)]
struct Flow {
    since: Time,
    /// The other player has said that this one's hints are quicker than the relay.
    is_other_gaining: bool,
    last_sent: Time,
    strain: Strain,
}

impl Path {
    pub(super) fn new(id: PathId, slots: SlotSet, link: DirectLink, hints: Incoming) -> Self {
        let stage = Stage::Searching { link: Box::new(link), has_given_up: false };
        Self { id, slots, stage, hints, retries: 0, retry_at: Time::NEVER }
    }

    /// One of the two has asked for another try. The other player cannot force one on a line that is too thin.
    pub(super) fn start_again(&mut self, id: PathId, link: DirectLink) {
        let is_resting = self.retry_at != Time::NEVER || self.retries >= MAX_RETRIES;
        self.id = id;
        match self.state() {
            DirectPath::Distrusted => {}
            DirectPath::Congested if is_resting => {}
            _ => {
                self.stage = Stage::Searching { link: Box::new(link), has_given_up: false };
                (self.retries, self.retry_at) = (self.retries.saturating_add(1), Time::NEVER);
            }
        }
    }

    pub(super) fn slots(&self) -> SlotSet {
        self.slots
    }

    pub(super) fn state(&self) -> DirectPath {
        match self.stage {
            Stage::Searching { has_given_up: false, .. } => DirectPath::Trying,
            Stage::Searching { .. } => DirectPath::Unreachable,
            Stage::Open { .. } => DirectPath::Open,
            Stage::Closed { cause, .. } => cause,
        }
    }

    pub(super) fn link_id(&self) -> Option<ConnectionId> {
        match &self.stage {
            Stage::Searching { link, .. } | Stage::Open { link, .. } => Some(link.id()),
            Stage::Closed { .. } => None,
        }
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        if let Stage::Open { link, .. } = &self.stage { link.round_trip() } else { None }
    }

    /// The round trip, if the other player has a use for this one's hints.
    pub(super) fn useful_round_trip(&self) -> Option<Duration> {
        self.round_trip()
            .filter(|_| matches!(&self.stage, Stage::Open { flow, .. } if flow.is_other_gaining))
    }

    pub(super) fn is_lossy(&self) -> bool {
        matches!(&self.stage, Stage::Open { link, .. } if link.loss_percent() >= LOSSY_PERCENT)
    }

    pub(super) fn hint(&self, slot: Slot, frame: Frame) -> Option<&SlotInput> {
        self.hints.get(slot, frame)
    }

    /// While the relay substitutes the player's inputs, another substitute is the better guess.
    pub(super) fn is_of_use(&self, history: &History) -> bool {
        self.state() == DirectPath::Open
            && self.slots.iter().all(|slot| history.track(slot).last().status() == Status::Present)
    }

    pub(super) fn is_retry_due(&self, now: Time) -> bool {
        now >= self.retry_at
    }

    /// Returns what to ask the relay.
    pub(super) fn retry(&mut self) -> ToRelay<'static> {
        self.retry_at = Time::NEVER;
        ToRelay::RetryPath { slot: self.slots.first().unwrap_or_default(), path: self.id }
    }

    pub(super) fn receive(&mut self, now: Time, from: SocketAddr, datagram: &[u8], rules: &Rules) {
        let (link, flow) = match &mut self.stage {
            Stage::Searching { link, .. } => (link, None),
            Stage::Open { link, flow } => (link, Some(flow)),
            Stage::Closed { .. } => return,
        };
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        let Some(message) = link.receive(now, from, datagram, &mut buffer) else { return };
        let outcome = match (ToPlayer::decode(message), flow) {
            (Ok(Some(ToPlayer::Hints { is_gaining, first, batch })), Some(flow)) => {
                flow.is_other_gaining = is_gaining;
                self.hints.take(now, first, batch.0, rules)
            }
            (Ok(Some(ToPlayer::Goodbye { cause })), _) => return self.hear_goodbye(now, cause),
            (Ok(_), _) => Ok(()),
            (Err(_), _) => Err(Lie),
        };
        if outcome.is_err() {
            self.close(now, DirectPath::Distrusted);
        }
    }

    pub(super) fn check(&mut self, now: Time, slot: Slot, frame: Frame, input: &SlotInput) {
        if self.hints.check(now, slot, frame, input).is_err() {
            self.close(now, DirectPath::Distrusted);
        }
    }

    /// Opens or closes the path, by what has arrived and how the link to the `relay` is doing.
    pub(super) fn update(&mut self, now: Time, relay: Option<&Link>, history: &History) {
        self.hints.follow(history);
        match &mut self.stage {
            Stage::Searching { link, .. } if link.is_open() => {
                self.hints.start_race(now);
                let flow = Flow {
                    since: now,
                    is_other_gaining: true,
                    last_sent: Time::ZERO,
                    strain: Strain::new(),
                };
                if let Some(link) = self.take_link(DirectPath::Open) {
                    (self.stage, self.retry_at) = (Stage::Open { link, flow }, Time::NEVER);
                }
            }
            Stage::Searching { link, has_given_up: has_given_up @ false }
                if link.has_given_up(now) =>
            {
                *has_given_up = true;
                if self.retries > 0 {
                    self.plan_retry(now, WAIT_IF_LOST);
                }
            }
            Stage::Open { link, flow } => {
                if now >= flow.since + STEADY {
                    self.retries = 0;
                }
                if now >= link.last_heard() + SILENCE {
                    self.close(now, DirectPath::Lost);
                } else if !self.hints.is_gaining() && !flow.is_other_gaining {
                    self.close(now, DirectPath::Slow);
                } else if relay.is_some_and(|relay| flow.strain.observe(relay, link)) {
                    self.close(now, DirectPath::Congested);
                }
            }
            _ => {}
        }
    }

    /// Sends what is due. The newest hint `is_new` if it has not been sent yet.
    pub(super) fn transmit(
        &mut self,
        now: Time,
        outgoing: &mut Outgoing,
        is_new: bool,
        transport: &mut dyn Transport,
        buffer: &mut Vec<u8>,
    ) {
        if let Stage::Searching { link, .. } | Stage::Open { link, .. } = &mut self.stage {
            while let Some(to) = link.poll_knock(now, buffer) {
                transport.send_to_player(to, buffer);
            }
        }
        match &mut self.stage {
            Stage::Open { link, flow } if is_new || now >= flow.last_sent + KEEP_ALIVE => {
                flow.last_sent = now;
                let message = outgoing.message(self.hints.is_gaining());
                transport.simulate_lie(message);
                if let Some(to) = link.send(now, message, buffer) {
                    transport.send_to_player(to, buffer);
                }
            }
            Stage::Closed { link, cause } => {
                let Some(mut link) = link.take() else { return };
                let goodbye = ToPlayer::Goodbye { cause: *cause }.to_vec();
                for _ in 0..GOODBYES {
                    if let Some(to) = link.send(now, &goodbye, buffer) {
                        transport.send_to_player(to, buffer);
                    }
                }
            }
            _ => {}
        }
    }

    fn hear_goodbye(&mut self, now: Time, cause: DirectPath) {
        use DirectPath::{Congested, Distrusted, Lost, Slow};
        self.close(now, if matches!(cause, Slow | Congested | Distrusted) { cause } else { Lost });
        self.take_link(self.state());
    }

    fn close(&mut self, now: Time, cause: DirectPath) {
        self.stage = Stage::Closed { link: self.take_link(cause), cause };
        match cause {
            DirectPath::Distrusted => self.retry_at = Time::NEVER,
            DirectPath::Slow => self.plan_retry(now, WAIT_IF_SLOW),
            DirectPath::Congested => self.plan_retry(now, WAIT_IF_CONGESTED),
            _ => self.plan_retry(now, WAIT_IF_LOST),
        }
    }

    /// Leaves the path closed for this `cause`.
    fn take_link(&mut self, cause: DirectPath) -> Option<Box<DirectLink>> {
        match std::mem::replace(&mut self.stage, Stage::Closed { link: None, cause }) {
            Stage::Searching { link, .. } | Stage::Open { link, .. } => Some(link),
            Stage::Closed { link, .. } => link,
        }
    }

    fn plan_retry(&mut self, now: Time, first_wait: Duration) {
        self.retry_at = if self.retries < MAX_RETRIES {
            now + (first_wait * (1 << self.retries)).min(LONGEST_WAIT)
        } else {
            Time::NEVER
        };
    }
}
