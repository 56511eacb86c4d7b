//! Catching up ends: on the live stream if the path has room for that, and otherwise with an error.

use std::time::Duration;

use lockstep_client::{Phase, RefusalReason};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::secs;

use crate::busy::{Sum, busy_match, until_live};
use crate::story::*;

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
        (100, Conditions::round_trip_ms(100).bytes_per_second(16_000)),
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
fn a_player_whose_path_is_thinner_than_the_stream_is_told_so() {
    // The first falls behind slowly. The second soon has all the backlog that it may.
    for (input_bytes, bytes_per_second) in [(120, 16_000), (500, 60_000)] {
        let thin = path().downlink_bytes_per_second(bytes_per_second);
        let (mut sim, player) = busy_match(4, input_bytes, true, thin);
        assert_ends_too_slow(&mut sim, player, secs(60));
        let others = Vec::from_iter(sim.peers().filter(|&it| it != player));
        assert!(others.iter().all(|&it| sim[it].client().phase() == Phase::Running));
        sim.check().unwrap();
    }
}

#[test]
fn the_late_commands_of_a_player_who_is_too_slow_run_when_it_is_sent_away() {
    let (mut sim, player) = busy_match(4, 120, true, path().downlink_bytes_per_second(16_000));
    sim.run(secs(10));
    sim[player].send_command(&()).unwrap();
    assert_ends_too_slow(&mut sim, player, secs(60));
    sim.run(secs(1));
    let other = sim.peers().next().unwrap();
    assert_eq!(sim[other].game().commands, 1);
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

#[test]
fn a_path_that_heals_while_the_relay_measures_it_costs_no_error() {
    let thin = path().downlink_bytes_per_second(10_000);
    let (mut sim, player) = busy_match(4, 120, true, thin);
    let verdict = sim.run_until(secs(120), |sim| sim[player].error().is_some()).unwrap();

    let (mut sim, player) = busy_match(4, 120, true, thin);
    sim.run(verdict * 3 / 4);
    sim[player].set_conditions(path());
    until_live(&mut sim, player, 40, secs(10));
    sim.finish().unwrap();
}
