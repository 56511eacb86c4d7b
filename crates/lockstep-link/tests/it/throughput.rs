//! How much of a path a transfer takes, and what that costs the live lane. `--nocapture` prints the
//! figures.

use std::time::Duration;

use lockstep_link::MAX_CHUNK_BYTES;

use crate::pair::{Calls, Pair, Wire, ms};

const MBIT: u64 = 125_000;
const MIB: usize = 1 << 20;

/// Which end is a game, and so calls its link only once a frame. The server's end sends.
#[derive(Debug, Clone, Copy)]
enum Game {
    Neither,
    Receiver(Calls),
    Sender(Calls),
}

fn games() -> [Game; 3] {
    [Game::Neither, Game::Receiver(Calls::per_second(60)), Game::Sender(Calls::per_second(60))]
}

/// A pair with 60 live datagrams a second each way, whose transfer has just begun.
fn start(seed: u64, wire: Wire, game: Game, bytes: usize) -> Pair {
    let mut pair = Pair::new(seed, wire);
    match game {
        Game::Neither => {}
        Game::Receiver(calls) => pair.client.calls = Some(calls),
        Game::Sender(calls) => pair.server.calls = Some(calls),
    }
    pair.client.link.set_pace(ms(16));
    pair.server.link.set_pace(ms(16));
    pair.run(ms(1000 + 7 * seed));
    pair.client.link.allow_transfers(Some(bytes));
    pair.server.link.start_transfer(&vec![7; bytes], MAX_CHUNK_BYTES);
    pair
}

fn finish(pair: &mut Pair) -> Duration {
    pair.run_until(ms(100_000), |pair| pair.client.link.take_transfer().is_some()).unwrap()
}

/// The share of `rate` that the transfer delivers in the next 2 s, in percent.
fn share_percent(pair: &mut Pair, rate: u64) -> u64 {
    let done = |pair: &Pair| pair.client.link.receiving().unwrap().done_bytes as u64;
    let before = done(pair);
    pair.run(ms(2000));
    (done(pair) - before) * 100 / (2 * rate)
}

#[test]
fn after_3_s_a_transfer_takes_70_percent_of_a_path_and_never_delays_the_live_lane_by_50_ms() {
    for rate in [MBIT / 2, 2 * MBIT, 10 * MBIT, 50 * MBIT] {
        for round_trip_ms in [20, 100, 300] {
            let (mut least_percent, mut worst_wait) = (100, Duration::ZERO);
            for game in games() {
                let wire = Wire::with_round_trip(round_trip_ms).with_rate(rate);
                let mut pair = start(1, wire, game, 5 * rate as usize);
                pair.run(ms(3000));
                least_percent = least_percent.min(share_percent(&mut pair, rate));
                worst_wait = worst_wait.max(pair.server.worst_wait);
            }
            println!("{rate} B/s, {round_trip_ms} ms: {least_percent}%, live +{worst_wait:.0?}");
            assert!(least_percent >= 70 && worst_wait <= ms(50));
        }
    }
}

#[test]
fn a_mebibyte_crosses_100_ms_and_5_percent_loss_within_2_5_s() {
    for (loss_percent, limit) in [(0, 1500), (5, 2500), (20, 12_000)] {
        let wire = Wire { loss_percent, ..Wire::with_round_trip(100) };
        let runs = (0..10).flat_map(|seed| games().map(|game| (seed, game)));
        let mut times: Vec<_> =
            runs.map(|(seed, game)| finish(&mut start(seed, wire, game, MIB))).collect();
        times.sort();
        println!(
            "{loss_percent}% loss: {:.1?} to {:.1?}, median {:.1?}",
            times[0], times[29], times[15]
        );
        assert!(times[29] <= ms(limit));
    }
}

#[test]
fn loss_in_bursts_is_not_taken_for_a_full_path() {
    // 11% and 24% of the datagrams are lost.
    for (loss_percent, limit) in [(2, 5000), (5, 30_000)] {
        let wire = Wire { loss_percent, burst: 5, ..Wire::with_round_trip(100) };
        let runs = (0..10).flat_map(|seed| games().map(|game| (seed, game)));
        let mut times: Vec<_> =
            runs.map(|(seed, game)| finish(&mut start(seed, wire, game, 4 * MIB))).collect();
        times.sort();
        println!("{:.1?} to {:.1?}, median {:.1?}", times[0], times[29], times[15]);
        assert!(times[29] <= ms(limit));
    }
}

#[test]
fn a_mebibyte_usually_crosses_a_long_path_with_jitter_and_25_percent_loss_within_25_s() {
    for (round_trip_ms, jitter_ms) in [(100, 5), (250, 20), (400, 5), (400, 40)] {
        for (loss_percent, burst) in [(25, 0), (5, 5)] {
            let path = Wire::with_round_trip(round_trip_ms);
            let wire = Wire { loss_percent, burst, jitter: ms(jitter_ms), ..path };
            let mut times: Vec<_> =
                (0..20).map(|seed| finish(&mut start(seed, wire, games()[1], MIB))).collect();
            times.sort();
            println!("{round_trip_ms} ms, {burst}: {:.1?}, at worst {:.1?}", times[10], times[19]);
            assert!(times[10] <= ms(25_000) && times[19] <= ms(60_000));
        }
    }
}

#[test]
fn ten_times_the_bytes_take_at_most_ten_times_as_long() {
    for loss_percent in [0, 2] {
        let wire = Wire { loss_percent, ..Wire::with_round_trip(60).with_rate(20 * MBIT) };
        let [small, large] =
            [MIB, 10 * MIB].map(|bytes| finish(&mut start(1, wire, games()[1], bytes)));
        assert!(large <= small * 10, "{small:?}, {large:?}");
    }
}

#[test]
fn a_game_that_calls_seldom_or_unevenly_still_gets_70_percent() {
    let uneven = Calls { interval: ms(8), jitter: ms(20), ..Calls::per_second(60) };
    for calls in [uneven, Calls::per_second(30)] {
        for game in [Game::Receiver(calls), Game::Sender(calls)] {
            let wire = Wire::with_round_trip(100).with_rate(10 * MBIT);
            let mut pair = start(1, wire, game, 6 * MIB);
            pair.run(ms(3000));
            let (percent, wait) = (share_percent(&mut pair, 10 * MBIT), pair.server.worst_wait);
            assert!(percent >= 70 && wait <= ms(50), "{game:?}: {percent}%, {wait:?}");
        }
    }
}

#[test]
fn a_short_queue_or_a_small_socket_is_filled_and_not_flooded() {
    let path = Wire::with_round_trip(100);
    let short_queue = Wire { max_queue: Some(ms(5)), ..path.with_rate(10 * MBIT) };
    let small_socket = Calls { socket_datagrams: 20, ..Calls::per_second(60) };
    for (wire, calls) in [(short_queue, Calls::per_second(60)), (path, small_socket)] {
        let mut pair = start(1, wire, Game::Receiver(calls), 8 * MIB);
        let (took, sent) = (finish(&mut pair), pair.server.sent_bytes());
        assert!(took < ms(10_000) && sent < 8 * MIB * 5 / 4, "{took:?}, {sent} bytes");
    }
}

#[test]
fn a_transfer_follows_a_path_that_changes() {
    let path = Wire::with_round_trip(60).with_rate(4 * MBIT);
    for changed in
        [path.with_rate(MBIT), path.with_rate(20 * MBIT), Wire { latency: ms(130), ..path }]
    {
        let mut pair = start(1, path, games()[1], 32 * MIB);
        pair.run(ms(3000));
        pair.server.wire = changed;
        pair.run(ms(7000));
        pair.server.worst_wait = Duration::ZERO;
        let percent = share_percent(&mut pair, changed.bytes_per_second.unwrap());
        let wait = pair.server.worst_wait;
        assert!(percent >= 70 && wait <= ms(50), "{changed:?}: {percent}%, {wait:?}");
    }
}

#[test]
fn a_transfer_leaves_a_busy_live_lane_its_share() {
    let wire = Wire::with_round_trip(100).with_rate(2 * MBIT);
    let mut pair = start(1, wire, Game::Neither, 4 * MIB);
    pair.run(ms(3000));
    // Half of the path. The transfer has a second to give way.
    let worst = pair.stream(2000, 600).into_iter().skip(60).max().unwrap();
    assert!(worst <= wire.latency + ms(50), "{worst:?}");
}
