//! Direct paths: players also send each other their inputs, as hints.

mod opening;
mod pacing;
mod trust;

use std::time::Duration;

use lockstep_client::{DirectPath, Event, Options, PlayerStats};
use lockstep_server::SessionConfig;
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Tally, events, sim};

use crate::story::slot;

fn direct() -> Options {
    Options::default().direct_paths(true)
}

/// Players who are 150 ms from the relay and 40 ms from each other, there and back.
fn neighbours<const N: usize>(
    options: [Options; N],
    change: impl FnOnce(&mut SessionConfig),
) -> (Sim<Tally>, [PeerId; N]) {
    let mut sim = sim(1, |session| {
        session.players_per_session = N as u8;
        change(session);
    });
    let peers = options.map(|options| sim.join_with(Conditions::round_trip_ms(150), options));
    for peer in peers {
        sim[peer].set_direct_conditions(Conditions::round_trip_ms(20));
    }
    (sim, peers)
}

fn pair() -> (Sim<Tally>, [PeerId; 2]) {
    neighbours([direct(), direct()], |_| {})
}

/// What `peer`'s monitor says of `other`.
fn view(sim: &Sim<Tally>, peer: PeerId, other: PeerId) -> PlayerStats {
    sim[peer].client().monitor().players[slot(&sim[other]).index()]
}

/// The path between two players, as each of them sees it.
fn states(sim: &Sim<Tally>, [one, other]: [PeerId; 2]) -> [DirectPath; 2] {
    [view(sim, one, other).direct_path, view(sim, other, one).direct_path]
}

/// Whether each change that a peer has been told of was to an open path.
fn changes(sim: &Sim<Tally>, peer: PeerId) -> Vec<bool> {
    events(&sim[peer], |event| match *event {
        Event::DirectPathChanged { path, .. } => Some(path == DirectPath::Open),
        _ => None,
    })
}

/// What a peer does in a stretch of time.
#[derive(Debug)]
struct Work {
    frames: u32,
    run_again: u64,
}

fn work(sim: &mut Sim<Tally>, peer: PeerId, duration: Duration) -> Work {
    let before = sim[peer].client().monitor();
    sim.run(duration);
    let after = sim[peer].client().monitor();
    Work {
        frames: after.frame.since(before.frame),
        run_again: after.engine.resimulated_frames - before.engine.resimulated_frames,
    }
}
