//! When a link ends: by a silence, by the peer's goodbye, or by its own once its messages have arrived.

use std::time::Duration;

use lockstep_core::Time;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long closing waits for the last messages to be acknowledged.
const LINGER: Duration = Duration::from_secs(2);
const GOODBYES: u8 = 3;

/// Why a link has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CloseReason {
    /// [`Link::close`](crate::Link::close) was called.
    Local,
    /// The peer said goodbye.
    Goodbye,
    /// The peer was silent for the whole timeout.
    TimedOut,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Open,
    Closing { until: Time, goodbyes: u8 },
    Closed(CloseReason),
}

#[derive(Debug)]
pub(crate) struct Lifetime {
    phase: Phase,
    pub(crate) timeout: Duration,
    pub(crate) last_heard: Time,
}

impl Lifetime {
    pub(crate) fn new(now: Time) -> Self {
        Self { phase: Phase::Open, timeout: DEFAULT_TIMEOUT, last_heard: now }
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub(crate) fn close_reason(&self) -> Option<CloseReason> {
        if let Phase::Closed(reason) = self.phase { Some(reason) } else { None }
    }

    /// Starts to close a link that is open.
    pub(crate) fn close(&mut self, now: Time) {
        self.phase = Phase::Closing { until: now + LINGER, goodbyes: GOODBYES };
    }

    /// A link that is closing waits no longer for its messages.
    pub(crate) fn hurry(&mut self, now: Time) {
        if let Phase::Closing { until, .. } = &mut self.phase {
            *until = now;
        }
    }

    pub(crate) fn hear_goodbye(&mut self) {
        self.phase = Phase::Closed(self.close_reason().unwrap_or(CloseReason::Goodbye));
    }

    /// When a goodbye or the timeout is due. None once the link has ended.
    pub(crate) fn deadline(&self, has_backlog: bool) -> Option<Time> {
        let goodbye = match self.phase {
            Phase::Open => Time::NEVER,
            Phase::Closing { until, .. } if has_backlog => until,
            Phase::Closing { .. } => Time::ZERO,
            Phase::Closed(_) => return None,
        };
        Some(goodbye.min(self.last_heard + self.timeout))
    }

    /// Ends the link if the peer has been silent for too long, and returns whether it has.
    pub(crate) fn time_out(&mut self, now: Time) -> bool {
        let is_due = now >= self.last_heard + self.timeout;
        if is_due {
            self.phase = Phase::Closed(CloseReason::TimedOut);
        }
        is_due
    }

    /// Whether to send a goodbye now. The last one ends the link.
    pub(crate) fn take_goodbye(&mut self, now: Time, has_backlog: bool) -> bool {
        let Phase::Closing { until, goodbyes } = self.phase else { return false };
        if has_backlog && now < until {
            return false;
        }
        self.phase = match goodbyes - 1 {
            0 => Phase::Closed(CloseReason::Local),
            goodbyes => Phase::Closing { until, goodbyes },
        };
        true
    }
}
