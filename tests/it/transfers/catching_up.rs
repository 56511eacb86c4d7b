//! Catching up ends: on the live stream if the path has room for that, and otherwise with an error.

use std::time::Duration;

use lockstep_client::{ByClone, Game, Phase, RefusalReason, Step};
use lockstep_server::{Config, Preset};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::secs;
use serde::{Deserialize, Serialize};

use crate::story::*;

/// A game whose inputs are any bytes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Sum(u64);

impl Game for Sum {
    type Input = Vec<u8>;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let last_bytes = step.inputs().iter().filter_map(|input| input.last());
        self.0 = last_bytes.fold(self.0, |sum, &it| sum.wrapping_mul(31).wrapping_add(it.into()));
    }
}

/// An `action` match whose inputs take `input_bytes` and change on every frame. Its last player, who
/// is returned, has the path `last`.
fn busy_match(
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
fn until_live(sim: &mut Sim<Sum>, peer: PeerId, round_trip_ms: u32, limit: Duration) -> Duration {
    let first = sim.peers().next().unwrap();
    let took = sim.run_until(limit, |sim| {
        let behind_frames = confirmed(&sim[first]).since(confirmed(&sim[peer]));
        sim[peer].client().phase() == Phase::Running && behind_frames < 60 + round_trip_ms * 6 / 100
    });
    took.unwrap_or_else(|| panic!("{:?} is not live after {limit:?}", sim[peer]))
}

#[test]
fn one_of_16_busy_players_at_400_ms_is_live_within_10_s_of_an_outage() {
    for snapshots in [true, false] {
        let far = Conditions::round_trip_ms(400);
        let (mut sim, returner) = busy_match(16, 8, snapshots, far);
        sim.run(secs(5));
        sim[returner].set_conditions(far.cut());
        sim.run(secs(7));
        sim[returner].set_conditions(far);
        println!("{:?}", until_live(&mut sim, returner, 400, secs(10)));
        sim.run(secs(1));
        assert_eq!(sim.relay().unwrap().stats().transfers, 0);
        sim.check().unwrap();
    }
}

#[test]
fn a_spectator_reaches_a_busy_stream_over_a_long_or_lossy_or_thin_path() {
    let paths = [
        (1000, Conditions::round_trip_ms(1000)),
        (300, Conditions::round_trip_ms(300).loss_percent(20)),
        (200, Conditions::round_trip_ms(200).loss_percent(10).loss_bursts(6)),
    ];
    for (round_trip_ms, conditions) in paths {
        let (mut sim, _) = busy_match(2, 60, false, path());
        sim.run(secs(10));
        let watcher = sim.spectate(conditions);
        println!("{:?}", until_live(&mut sim, watcher, round_trip_ms, secs(40)));
        sim.run(secs(40));
        until_live(&mut sim, watcher, round_trip_ms, secs(10));
        assert!(sim.relay().unwrap().stats().refusals.is_empty());
        sim.check().unwrap();
    }
}

#[track_caller]
fn assert_ends_too_slow(sim: &mut Sim<Sum>, peer: PeerId, limit: Duration) {
    let took = sim.run_until(limit, |sim| sim[peer].error().is_some());
    println!("{took:?}: {:?}", sim[peer].error().map(ToString::to_string));
    assert_eq!(refusal(&sim[peer]), Some(RefusalReason::TooSlow));
    assert!(sim[peer].error().unwrap().to_string().contains("bytes a second"));
}

#[test]
fn a_late_spectator_whose_path_is_thinner_than_the_stream_is_told_so() {
    let (mut sim, _) = busy_match(2, 250, false, path());
    sim.run(secs(20));
    let watcher = sim.spectate(path().bytes_per_second(20_000));
    assert_ends_too_slow(&mut sim, watcher, secs(25));
}

#[test]
fn a_path_that_is_too_thin_for_only_10_s_costs_no_error() {
    let (mut sim, player) = busy_match(4, 120, true, path());
    sim.run(secs(3));
    sim[player].set_conditions(path().downlink_bytes_per_second(10_000));
    sim.run(secs(10));
    sim[player].set_conditions(path());
    until_live(&mut sim, player, 40, secs(10));
    sim.finish().unwrap();
}
