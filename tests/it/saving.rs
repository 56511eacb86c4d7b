//! A client saves as often as pays, and serializes each checksum's state once.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use lockstep_client::{
    ByBytes, ByClone, EngineStats, Event, Game, MatchInfo, Rollback, State, StateError, Step,
    SyncTest,
};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, Sim};
use lockstep_tests::{Order, Tally, play, players, secs};
use serde::{Deserialize, Serialize};

use crate::story::*;

const fn micros(us: u64) -> Duration {
    Duration::from_micros(us)
}

/// What one of four players has done in 20 s, with a machine that takes so long for a frame and a copy.
fn work(frame: Duration, copy: Duration) -> (EngineStats, u32) {
    let (mut sim, peers @ [first, ..]) = players([50; 4], |_| {});
    for peer in peers {
        sim[peer].set_frame_cost(frame).set_copy_cost(copy);
    }
    sim.run(secs(20));
    let monitor = sim[first].client().monitor();
    finish_with(&mut sim, peers);
    (monitor.engine, monitor.save_interval_frames)
}

#[test]
fn costly_copies_are_traded_for_lead_in_frames_and_cheap_ones_are_not() {
    let (dense, interval) = work(micros(500), micros(1));
    assert_eq!((interval, dense.lead_in_frames), (1, 0));

    let (sparse, interval) = work(micros(190), micros(400));
    let cost = |it: EngineStats| {
        (1200 + it.resimulated_frames + it.lead_in_frames) * 190 + (it.saves + it.rollbacks) * 400
    };
    println!("every {interval} frames: {sparse:?} against {dense:?}");
    assert!(interval > 2 && sparse.lead_in_frames > 0);
    assert!(cost(sparse) * 10 < cost(dense) * 7);
}

#[test]
fn the_interval_follows_a_change_of_cost() {
    let (mut sim, peers @ [first, _]) = players([80; 2], |_| {});
    for (copy, is_sparse) in [(400, true), (1, false), (400, true)] {
        sim[first].set_frame_cost(micros(200)).set_copy_cost(micros(copy));
        sim.run(secs(15));
        assert_eq!(sim[first].client().monitor().save_interval_frames > 1, is_sparse);
    }
    finish_with(&mut sim, peers);
}

/// A way to roll back that can neither swap nor give its bytes.
enum ByTally {}

impl Rollback<Counted<Self>> for ByTally {
    type Saved = Tally;

    fn save(game: &Counted<Self>, _: Option<Tally>) -> Tally {
        game.tally.clone()
    }

    fn load(game: &mut Counted<Self>, saved: &Tally) {
        game.tally.clone_from(saved);
    }
}

/// It counts how often it is serialized, and is too large for the testkit to do so on every frame.
struct Counted<R> {
    tally: Tally,
    writes: Rc<Cell<usize>>,
    rollback: PhantomData<R>,
}

impl<R> Clone for Counted<R> {
    fn clone(&self) -> Self {
        Self { tally: self.tally.clone(), writes: self.writes.clone(), rollback: PhantomData }
    }
}

impl<R: Rollback<Self>> Game for Counted<R> {
    type Input = [u8; 4];
    type Command = Order;
    type Rollback = R;

    fn start(&mut self, info: &MatchInfo) {
        self.tally.start(info);
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.tally.run(step, |&input| u32::from_le_bytes(input));
    }
}

impl<R> State for Counted<R> {
    fn write_state(&self, out: &mut Vec<u8>) {
        self.writes.set(self.writes.get() + 1);
        self.tally.write_state(out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.tally.read_state(bytes)
    }
}

/// How often a game is serialized in 30 s of deep rollbacks with sparse saves, and how many checksums it has.
fn writes_and_checksums<R: Rollback<Counted<R>> + 'static>() -> (usize, usize) {
    let new_game = || {
        let tally = Tally { padding: vec![0; 10_000].into(), ..Tally::default() };
        Counted::<R> { tally, writes: Rc::default(), rollback: PhantomData }
    };
    let mut sim = Sim::new(1, Config::default(), new_game, play);
    let peers @ [first, _] = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(120)));
    sim[first].set_frame_cost(micros(100)).set_copy_cost(micros(300));
    sim.run(secs(1));
    let before = sim[first].game().writes.get();
    sim.run(secs(30));
    let counts =
        (sim[first].game().writes.get() - before, count!(sim[first], Event::Checksum { .. }));
    assert!(sim[first].client().monitor().engine.lead_in_frames > 100);
    finish_with(&mut sim, peers);
    counts
}

#[test]
fn each_way_to_roll_back_stays_right_with_sparse_saves_and_a_checksum_is_serialized_once() {
    assert_eq!(writes_and_checksums::<ByClone>(), (29, 29));
    assert_eq!(writes_and_checksums::<ByTally>(), (29, 29));
    // Its saves are serialized too, but far from every frame is saved.
    assert!(writes_and_checksums::<ByBytes>().0 < 900);
}

/// Its clones lack something that its rules need.
#[derive(Default, Serialize, Deserialize)]
struct Partial {
    sum: u32,
    #[serde(skip)]
    is_clone: bool,
}

impl Clone for Partial {
    fn clone(&self) -> Self {
        Self { sum: self.sum, is_clone: true }
    }

    fn clone_from(&mut self, source: &Self) {
        self.sum = source.sum;
    }
}

impl Game for Partial {
    type Input = ();
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, _: &Step<'_, Self>) {
        self.sum += u32::from(!self.is_clone);
    }
}

#[test]
fn the_sync_test_finds_a_clone_that_is_not_a_whole_game() {
    let error = SyncTest::new(1, 10).run(Partial::default, |_| {}).unwrap_err();
    assert_eq!(error.differences[0].to_string(), "sum: 1 vs 0");
}
