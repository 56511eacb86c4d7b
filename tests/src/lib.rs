//! What the scenarios share: a game whose state depends on every input, and helpers to set a match up.

pub mod chaos;
pub mod rig;
mod tally;

use std::time::Duration;

use lockstep_client::Event;
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{Conditions, Peer, PeerId, Sim};
pub use tally::{Order, Tally, play};

/// Whole seconds.
#[must_use]
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Whole milliseconds.
#[must_use]
pub const fn millis(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// A simulation of [`Tally`] without peers, under the default config as `change` leaves it.
pub fn sim(seed: u64, change: impl FnOnce(&mut SessionConfig)) -> Sim<Tally> {
    let mut config = Config::default();
    change(&mut config.session);
    Sim::new(seed, config, Tally::default, play)
}

/// A full session of `N` players with these round trips, who have not started yet.
pub fn players<const N: usize>(
    round_trips_ms: [u32; N],
    change: impl FnOnce(&mut SessionConfig),
) -> (Sim<Tally>, [PeerId; N]) {
    let mut sim = sim(1, |session| {
        session.players_per_session = N as u8;
        change(session);
    });
    let peers = round_trips_ms.map(|ms| sim.join(Conditions::round_trip_ms(ms)));
    (sim, peers)
}

/// What `pick` finds among a peer's events, in order.
pub fn events<G: lockstep_client::Game, T>(
    peer: &Peer<G>,
    pick: impl Fn(&Event) -> Option<T>,
) -> Vec<T> {
    peer.events().iter().filter_map(|(_, event)| pick(event)).collect()
}
