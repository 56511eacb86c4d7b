//! A game keeps a handle that serde skips, whenever its state is read from bytes.

use std::sync::Arc;

use lockstep_client::{ByBytes, Event, Game, Step, SyncTest};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, Sim};
use lockstep_tests::secs;
use serde::{Deserialize, Serialize};

use crate::story::*;

#[derive(Serialize, Deserialize)]
struct Hiker {
    climbed: u64,
    #[serde(skip)]
    level: Option<Arc<[u64]>>,
}

fn hiker() -> Hiker {
    Hiker { climbed: 0, level: Some((0..256).map(|it| it * it).collect()) }
}

impl Game for Hiker {
    type Input = u8;
    type Command = ();
    type Rollback = ByBytes;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let level = self.level.as_ref().expect("the level was wiped");
        self.climbed += step.inputs().iter().map(|&it| level[usize::from(it)]).sum::<u64>();
    }

    fn keep_from(&mut self, old: &mut Self) {
        self.level = old.level.take();
    }
}

#[test]
fn a_level_outlives_rollbacks_snapshots_resyncs_replays_and_the_sync_test() {
    SyncTest::new(2, 30).run(hiker, |_| {}).unwrap();
    for snapshots in [true, false] {
        let mut config = Config::default();
        config.session.snapshot_late_join = snapshots;
        let mut sim = Sim::new(1, config, hiker, |turn| turn.rng().below(256) as u8);
        let peers @ [first, _] = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(100)));
        sim.run(secs(4));
        sim[first].client_mut().resync();
        sim.run(secs(4));
        assert_eq!(count!(sim[first], Event::ResumedFromSnapshot { .. }), usize::from(snapshots));
        sim[first].client().instant_replay(&mut hiker(), secs(2)).unwrap();
        finish_with(&mut sim, peers);
    }
}
