//! Matches whose stream of inputs is heavy.

use std::time::Duration;

use lockstep_client::{ByClone, Game, Phase, Step};
use lockstep_server::{Config, Preset};
use lockstep_testkit::{Conditions, PeerId, Sim};
use serde::{Deserialize, Serialize};

use crate::story::*;

/// A game whose inputs are any bytes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    inputs: u64,
    pub(crate) commands: usize,
}

impl Game for Sum {
    type Input = Vec<u8>;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let last_bytes = step.inputs().iter().filter_map(|input| input.last());
        self.commands += step.commands().len();
        self.inputs =
            last_bytes.fold(self.inputs, |sum, &it| sum.wrapping_mul(31).wrapping_add(it.into()));
    }
}

/// An `action` match whose inputs take `input_bytes` and change on every frame. Its last player, who
/// is returned, has the path `last`.
pub(crate) fn busy_match(
    players: u8,
    input_bytes: usize,
    snapshots: bool,
    last: Conditions,
) -> (Sim<Sum>, PeerId) {
    let mut config = Config::from(Preset::Action);
    (config.session.players_per_session, config.session.snapshot_late_join) = (players, snapshots);
    config.session.max_input_bytes = 1024;
    // One byte is the length.
    let mut sim = Sim::new(1, config, Sum::default, move |turn| {
        (1..input_bytes).map(|_| turn.rng().below(256) as u8).collect()
    });
    (1..players).for_each(|_| _ = sim.join(path()));
    let last = sim.join(last);
    (sim, last)
}

/// Runs until a peer is within a second and a round trip of the others, and returns how long that took.
#[track_caller]
pub(crate) fn until_live(
    sim: &mut Sim<Sum>,
    peer: PeerId,
    round_trip_ms: u32,
    limit: Duration,
) -> Duration {
    let first = sim.peers().next().unwrap();
    let took = sim.run_until(limit, |sim| {
        let behind_frames = confirmed(&sim[first]).since(confirmed(&sim[peer]));
        sim[peer].client().phase() == Phase::Running && behind_frames < 60 + round_trip_ms * 6 / 100
    });
    took.unwrap_or_else(|| panic!("{:?} is not live after {limit:?}", sim[peer]))
}
