//! Notices when hints crowd out the relay's stream, with which they share the player's line. The link to the
//! relay and the direct one then get worse together. Trouble further along either way shows on that one only.

use std::time::Duration;

use lockstep_link::{DirectLink, Link};

/// How much longer than at its best the round trip to the relay must be, and that to the player.
const RELAY_DELAY: Duration = Duration::from_millis(100);
const DIRECT_DELAY: Duration = Duration::from_millis(50);
/// Or how much more than at its best the link to the relay must lose, and how much the direct one.
const LOSS_PERCENT: u8 = 10;

/// The best figures since a path has opened.
#[derive(Debug)]
pub(super) struct Strain {
    to_relay: Duration,
    to_player: Duration,
    loss_percent: u8,
}

impl Strain {
    pub(super) fn new() -> Self {
        Self { to_relay: Duration::MAX, to_player: Duration::MAX, loss_percent: u8::MAX }
    }

    /// Takes the newest figures, and returns whether the line seems to be full.
    pub(super) fn observe(&mut self, relay: &Link, direct: &DirectLink) -> bool {
        let Some((to_relay, to_player)) = relay.round_trip().median().zip(direct.round_trip())
        else {
            return false;
        };
        let loss_percent = relay.loss_percent();
        self.to_relay = self.to_relay.min(to_relay);
        self.to_player = self.to_player.min(to_player);
        self.loss_percent = self.loss_percent.min(loss_percent);

        let is_queueing =
            to_relay - self.to_relay >= RELAY_DELAY && to_player - self.to_player >= DIRECT_DELAY;
        is_queueing || (loss_percent - self.loss_percent).min(direct.loss_percent()) >= LOSS_PERCENT
    }
}
