//! Chooses the run-ahead from the players' latencies, and the match's rate from how fast their
//! simulations run.

use core::time::Duration;

use super::RunAheadCommand;
use crate::time::micros;
use crate::{CommandId, Frame, Rate, Slot};

/// The highest run-ahead.
pub const MAX_RUN_AHEAD_FRAMES: u32 = 64;

/// What the governor knows about one player.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlayerMetrics {
    /// The player.
    pub slot: Slot,
    /// The smoothed round trip to the relay, with the time that an input waits, plus about one frame
    /// for the cushion. Zero means that it has not been measured yet.
    pub latency: Duration,
    /// The frames that the player's simulation runs in a second, as reported by
    /// [`FrameMetrics`](super::FrameMetrics).
    pub logic_rate_hz: u32,
}

impl PlayerMetrics {
    /// The metrics of the player in `slot`.
    #[must_use]
    pub fn new(slot: Slot, latency: Duration, logic_rate_hz: u32) -> Self {
        Self { slot, latency, logic_rate_hz }
    }
}

/// Decides the run-ahead and the rate. It holds only settings, so each decision is made afresh; a
/// [`Damper`](crate::Damper) keeps the result from swinging.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Governor {
    /// The rate that the session was created with, which caps every other.
    pub session_rate: Rate,
    /// The match slows to its slowest machine down to this rate. Default: the session's rate.
    pub min_rate: Rate,
    /// The margin added to the latency. More of it means fewer stalls and more lag. Default 10.
    pub slack_percent: u32,
    /// The lowest run-ahead, at which a match starts. With 1 the match stutters, and with 4 it lags
    /// even on loopback. Default 2.
    pub min_run_ahead_frames: u32,
}

/// What the [`Governor`] wants the match to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The run-ahead.
    pub run_ahead_frames: u32,
    /// The rate for everyone but the slowest player.
    pub rate: Rate,
    /// The player whose simulation runs slowest. In a tie, the one with the lowest slot.
    pub slowest: Slot,
    /// The rate for that player. It is one step above `rate`, so that the player can show when it
    /// is able to run faster again.
    pub slowest_rate: Rate,
}

impl Governor {
    /// The default governor for a session at `session_rate`.
    #[must_use]
    pub fn new(session_rate: Rate) -> Self {
        Self { session_rate, min_rate: session_rate, slack_percent: 10, min_run_ahead_frames: 2 }
    }

    /// The run-ahead and rate for `players`, in a match that runs at `current`.
    #[must_use]
    pub fn decide(&self, current: Rate, players: &[PlayerMetrics]) -> Decision {
        let slowest = players.iter().map(|it| (it.logic_rate_hz, it.slot)).min();
        let (mut hz, slowest) = slowest.unwrap_or((current.hz(), Slot::default()));
        if (current.hz() * 9 / 10..current.hz()).contains(&hz) {
            hz = current.hz();
        }
        let rate = Rate::new(hz.max(self.min_rate.hz()).min(self.session_rate.hz()));
        Decision {
            run_ahead_frames: self.run_ahead_for(top_two_mean(players), rate),
            rate,
            slowest,
            slowest_rate: self.one_step_faster(rate),
        }
    }

    /// The run-ahead that covers `latency` plus the slack, rounded up. It is at least
    /// `min_run_ahead_frames`, and at most [`MAX_RUN_AHEAD_FRAMES`].
    #[must_use]
    pub fn run_ahead_for(&self, latency: Duration, rate: Rate) -> u32 {
        let scaled = u128::from(micros(latency)) * (100 + u128::from(self.slack_percent));
        let frames = (scaled * u128::from(rate.hz())).div_ceil(100_000_000);
        frames.max(self.min_run_ahead_frames.into()).min(MAX_RUN_AHEAD_FRAMES.into()) as u32
    }

    /// 10% or 1 Hz above `rate`, whichever is more, up to the session's rate.
    #[must_use]
    pub fn one_step_faster(&self, rate: Rate) -> Rate {
        Rate::new((rate.hz() * 11 / 10).max(rate.hz() + 1).min(self.session_rate.hz()))
    }
}

impl Decision {
    /// The two commands that announce the decision. The second is for the slowest player, and the
    /// first for everyone else.
    #[must_use]
    pub fn commands(&self, id: CommandId, frame: Frame) -> [RunAheadCommand; 2] {
        let run_ahead_frames = self.run_ahead_frames;
        [self.rate, self.slowest_rate].map(|rate| RunAheadCommand {
            id,
            frame,
            run_ahead_frames,
            rate,
        })
    }
}

/// The longest that a player may hold inputs back, to send several in one datagram: half the
/// run-ahead, but from 1 to 500 ms. The relay holds them for half of this.
#[must_use]
pub fn grouping_interval(run_ahead_frames: u32, rate: Rate) -> Duration {
    let millis = 1000 * u64::from(run_ahead_frames) / u64::from(rate.hz());
    Duration::from_millis((millis / 2).clamp(1, 500))
}

/// The longest trip from one player to another. It goes through the relay, so it takes half of each
/// one's round trip.
fn top_two_mean(players: &[PlayerMetrics]) -> Duration {
    let (mut first, mut second) = (Duration::ZERO, Duration::ZERO);
    for player in players {
        second = second.max(first.min(player.latency));
        first = first.max(player.latency);
    }
    if second.is_zero() { first } else { first.saturating_add(second) / 2 }
}
