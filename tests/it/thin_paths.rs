//! Paths that carry little, or only small datagrams, and matches that ask much of a path.

use std::time::Duration;

use lockstep_client::{Event, Phase};
use lockstep_server::{Config, Preset};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Order, Tally, players, secs};

use crate::busy::{busy_match, until_live};
use crate::gauge::measure;
use crate::story::*;

/// In bytes a second.
const MBIT: u32 = 125_000;

#[test]
fn a_path_that_drops_large_datagrams_plays_on_after_an_outage() {
    for max_bytes in [1100, 600, 300] {
        let narrow = path().max_datagram_bytes(max_bytes);
        let (mut sim, returner) = busy_match(4, 16, false, narrow);
        sim.run(secs(3));
        sim[returner].set_conditions(narrow.cut());
        sim.run(secs(3));
        sim[returner].set_conditions(narrow);
        println!("{max_bytes} bytes: {:?}", until_live(&mut sim, returner, 40, secs(5)));
        sim.run(secs(3));
        let [reading] = measure(&mut sim, [returner], secs(3));
        assert!(reading.is_smooth(), "{reading:?}");
        sim.finish().unwrap();
    }
}

#[test]
fn a_match_that_waits_for_everyone_goes_on_after_an_outage_of_a_narrow_path() {
    let (mut sim, peers @ [returner, _]) = players([40; 2], |_| {});
    let narrow = path().max_datagram_bytes(1100);
    sim.run(secs(3));
    sim[returner].set_conditions(narrow.cut());
    sim[returner].send_command(&Order { number: 0, padding: vec![7; 5000] }).unwrap();
    sim.run(secs(3));
    sim[returner].set_conditions(narrow);
    sim.run(secs(3));
    assert!(measure(&mut sim, peers, secs(3)).iter().all(|it| it.is_smooth()));
    sim.finish().unwrap();
}

#[test]
fn one_of_32_players_with_63_byte_inputs_plays_at_150_ms() {
    let (mut sim, far) = busy_match(32, 63, true, Conditions::round_trip_ms(150));
    sim.run(secs(4));
    until_live(&mut sim, far, 150, Duration::ZERO);
    let [reading] = measure(&mut sim, [far], secs(3));
    assert!(reading.speed_percent > 98.0, "{reading:?}");
    assert_eq!(count!(sim[far], Event::Reconnecting), 0);
    sim.check().unwrap();
}

/// An `action` match of two on `paths`, 5 s in, whose state has `bytes`.
fn large_match(bytes: usize, paths: [Conditions; 2]) -> (Sim<Tally>, [PeerId; 2]) {
    let (mut sim, peers) = padded_players(bytes, |config| {
        *config = Config::from(Preset::Action);
        config.session.players_per_session = 2;
    });
    for (peer, conditions) in peers.into_iter().zip(paths) {
        sim[peer].set_conditions(conditions);
    }
    sim.run(secs(5));
    (sim, peers)
}

/// How long a game with a state of `bytes` takes to resume at 150 ms and 50 Mbit/s, and the most
/// memory that this takes on the relay and both clients together.
fn resume(bytes: usize) -> (Duration, u64) {
    let wide = Conditions::round_trip_ms(150).bytes_per_second(50 * MBIT);
    let (mut sim, [_, crashed]) = large_match(bytes, [wide; 2]);
    let mut took = Duration::ZERO;
    let memory = allocation_counter::measure(|| {
        let returner = sim.restart(crashed);
        took = until_running(&mut sim, returner, secs(20));
        assert_eq!(count!(sim[returner], Event::ResumedFromSnapshot { .. }), 1);
    });
    println!("{bytes} bytes: {took:?}, {} bytes of memory", memory.bytes_max);
    (took, memory.bytes_max)
}

#[test]
fn a_16_mb_game_resumes_within_20_s_and_costs_at_most_ten_times_a_tenth_of_it() {
    let [(small_time, small_memory), (time, memory)] = [1_600_000, 16_000_000].map(resume);
    assert!(time <= small_time * 10 && memory <= small_memory * 10);
}

#[test]
fn a_2_mb_state_comes_from_a_thin_uplink_within_45_s_and_its_donor_plays_on() {
    let thin = path().uplink_bytes_per_second(MBIT / 2).uplink_queue_ms(1000);
    let (mut sim, [donor, _]) = large_match(2_000_000, [thin; 2]);
    let (start, watcher) = (sim.now(), sim.spectate(path()));
    while sim[watcher].client().phase() != Phase::Running {
        let [reading] = measure(&mut sim, [donor], secs(1));
        assert!(reading.speed_percent > 97.0 && sim.now() <= start + secs(45), "{reading:?}");
    }
    println!("{:?}", sim.now() - start);
    assert_eq!(sim[watcher].game().substituted, [0, 0]);
}

#[test]
fn a_donor_whose_upload_crawls_is_passed_over() {
    let near_and_thin = Conditions::round_trip_ms(2).uplink_bytes_per_second(10_000);
    let (mut sim, _) = large_match(1_000_000, [near_and_thin, Conditions::round_trip_ms(100)]);
    let watcher = sim.spectate(path());
    assert!(until_running(&mut sim, watcher, secs(10)) > secs(4), "the thin donor was not asked");
}

#[test]
fn a_clock_that_drifts_is_not_taken_for_a_queue() {
    for drift_ppm in [-10_000, 10_000] {
        let (mut sim, _) = large_match(1_000_000, [path(); 2]);
        let watcher = sim.spectate(Conditions::round_trip_ms(400).jitter_ms(5));
        sim[watcher].set_clock_drift_ppm(drift_ppm);
        println!("{:?}", until_running(&mut sim, watcher, secs(40)));
    }
}
