//! Decides whether the local players take part. One whose game is far behind the match cannot see what
//! it is playing, so it sends no input, and counts as absent until it has caught up.

use std::time::Duration;

use lockstep_core::{Frame, Rate, Time};
use lockstep_proto::wire::ToRelay;

use crate::connection::Uplink;

/// A game that is further behind than this does not show the live match.
const MAX_LAG: Duration = Duration::from_millis(500);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Presence {
    /// The player was taking part when a resync began, and goes on doing so.
    is_healing: bool,
    /// The relay would take the seat of a player that is catching up for long.
    must_take_part: bool,
    next_report: Time,
}

impl Presence {
    /// A relay of the first release knows no way to keep a seat but to send input.
    pub(super) fn set_relay(&mut self, is_first_release: bool) {
        self.must_take_part = is_first_release;
    }

    /// Whether input may be stamped at `head`, with the game at `frame`.
    pub(super) fn takes_part(&self, frame: Frame, head: Frame, rate: Rate) -> bool {
        self.is_healing || self.must_take_part || is_near(frame, head, rate)
    }

    pub(super) fn begin_healing(&mut self, frame: Frame, head: Frame, rate: Rate) {
        self.is_healing |= is_near(frame, head, rate);
    }

    pub(super) fn end_healing(&mut self) {
        self.is_healing = false;
    }

    /// Tells the relay from time to time how far an absent player has got, which keeps its seat.
    pub(super) fn report(&mut self, now: Time, uplink: &mut Uplink, frame: Frame) {
        if now >= self.next_report {
            self.next_report = now + REPORT_INTERVAL;
            uplink.queue(&ToRelay::CatchingUp { frame });
        }
    }
}

/// Whether a game at `frame` shows the live match.
pub(super) fn is_near(frame: Frame, head: Frame, rate: Rate) -> bool {
    head.since(frame) <= rate.frames_covering(MAX_LAG)
}
