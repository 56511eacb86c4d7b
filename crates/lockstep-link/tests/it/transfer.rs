//! The transfer lane, toward a current peer and toward release 0.1.0. `--nocapture` prints the times.

use std::time::Duration;

use lockstep_link::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES};

use crate::pair::{Calls, Pair, Wire, ms, noise};

const MIB: usize = 1 << 20;

fn pair(seed: u64, wire: Wire) -> Pair {
    let mut pair = Pair::settled(seed, wire);
    pair.client.link.allow_transfers(Some(8 * MIB));
    pair.server.link.allow_transfers(Some(8 * MIB));
    pair
}

/// `wire` between current peers, and between peers that use ordered chunks.
fn both_forms(wire: Wire) -> [Wire; 2] {
    [false, true].map(|is_first_release| Wire { is_first_release, ..wire })
}

/// Waits for the client to receive `expected`, and for the server to know it.
fn finish(pair: &mut Pair, expected: &[u8]) -> Duration {
    let mut received = None;
    let took = pair.run_until(ms(300_000), |pair| {
        received = pair.client.link.take_transfer();
        received.is_some()
    });
    assert!(received.expect("the transfer ends").unwrap() == expected);
    assert!(pair.run_until(ms(10_000), |pair| pair.server.link.sending().is_none()).is_some());
    assert_eq!(pair.client.link.take_transfer(), None);
    took.unwrap()
}

fn download(pair: &mut Pair, len: usize) -> Duration {
    let data = noise(len as u64, len);
    pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
    finish(pair, &data)
}

/// The longest that the server's messages, one a frame, take while its transfer lasts.
fn worst_live_latency(pair: &mut Pair) -> Duration {
    let (start, mut frames) = (pair.now, 0);
    while pair.server.link.sending().is_some() {
        assert!(frames < 20_000, "the transfer is stuck");
        pair.server.send_now(b"in");
        pair.run(ms(16));
        frames += 1;
    }
    pair.run(ms(2000));
    assert_eq!(pair.client.inbox.len(), frames);
    let arrivals = (0..).zip(&pair.client.inbox);
    arrivals.map(|(frame, (at, _))| at.since(start + ms(16 * frame))).max().unwrap()
}

#[test]
fn a_mebibyte_in_ordered_chunks_crosses_a_lossy_100_ms_path() {
    for (loss_percent, limit) in [(0, 4000), (5, 8000), (20, 16_000)] {
        let wire = Wire { loss_percent, is_first_release: true, ..Wire::with_round_trip(100) };
        let mut times = [1, 2, 3, 4, 5].map(|seed| download(&mut pair(seed, wire), MIB));
        times.sort();
        println!("1 MiB at {loss_percent}% loss: {times:.1?}");
        assert!(times[4] < ms(limit));
    }
}

#[test]
fn every_size_survives_reordering_and_duplicates() {
    let path = Wire::with_round_trip(40);
    for wire in both_forms(Wire { jitter: ms(40), loss_percent: 10, duplicate_percent: 20, ..path })
    {
        let mut pair = pair(1, wire);
        for len in [0, 1, 1019, 1020, 1021, 2044, 33 * 1024, 300_000] {
            download(&mut pair, len);
        }
    }
}

#[test]
fn chunk_numbers_wrap() {
    let clean = Wire::with_round_trip(4);
    for wire in
        [clean, Wire { jitter: ms(2), loss_percent: 1, ..clean }].into_iter().flat_map(both_forms)
    {
        let mut pair = pair(1, wire);
        pair.client.calls = Some(Calls::per_second(250));
        let data = noise(1, 4_500_000);
        pair.server.link.start_transfer(&data, MIN_CHUNK_BYTES);
        finish(&mut pair, &data);
    }
}

#[test]
fn a_transfer_that_starts_before_the_greetings_pass_speeds_up_and_arrives_once() {
    for bytes in [100, 3000, 4 * MIB] {
        for hidden_ms in (0..500).step_by(45) {
            let mut pair = pair(1, both_forms(Wire::with_round_trip(100))[1]);
            let data = noise(1, bytes);
            pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
            pair.client.wire.cut_until = pair.now + ms(300);
            pair.run(ms(hidden_ms));
            (pair.client.wire.is_first_release, pair.server.wire.is_first_release) = (false, false);
            assert!(finish(&mut pair, &data) < ms(2500));
        }
    }
}

#[test]
fn a_transfer_outlives_a_three_second_outage() {
    for path in both_forms(Wire::with_round_trip(100)) {
        for (up, down) in [(3000, 0), (0, 3000), (3000, 3000)] {
            let (mut pair, data) = (pair(1, path), noise(1, MIB));
            pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
            pair.run(ms(1000));
            pair.client.wire.cut_until = pair.now + ms(up);
            pair.server.wire.cut_until = pair.now + ms(down);
            let took = ms(1000) + finish(&mut pair, &data);
            println!("1 MiB with {up} ms cut up and {down} ms down: {took:.1?}");
            assert!(took < ms(8500));
        }
    }
}

#[test]
fn a_bottleneck_is_filled_and_the_live_lane_waits_for_three_chunks_at_most() {
    let rate = 20_000;
    for wire in
        [100, 10].into_iter().flat_map(|it| both_forms(Wire::with_round_trip(it).with_rate(rate)))
    {
        let (mut pair, data) = (pair(1, wire), noise(1, 200_000));
        pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
        let added = worst_live_latency(&mut pair) - wire.latency;
        let took = pair.now.since(pair.server.sent[0].at) - ms(2000);
        let large = pair.server.sent.iter().filter(|sent| sent.len > 200);
        let bytes: usize = large.map(|sent| sent.len - 38).sum();
        println!(
            "200 kB at {rate} B/s, {:?}: {took:.1?}, live lane +{added:.0?}",
            wire.latency * 2
        );
        assert!(pair.client.link.take_transfer() == Some(Ok(data)));
        assert!(bytes < 209_000, "hardly anything is sent twice");
        assert!(added < ms(3 * 1100 * 1000 / rate));
    }
}

#[test]
fn needless_resends_stop_on_a_path_slower_than_the_first_timer() {
    for wire in both_forms(Wire::with_round_trip(10).with_rate(4000)) {
        let [short, long] = [100_000, 200_000].map(|len| {
            let mut pair = pair(1, wire);
            download(&mut pair, len);
            let large = pair.server.sent.iter().filter(|sent| sent.len > 100);
            large.map(|sent| sent.len - 38).sum::<usize>()
        });
        assert!(long - short <= 100_100, "{short}, {long}");
    }
}

#[test]
fn chunks_that_overtake_a_live_datagram_do_not_delay_it() {
    let mut pair = pair(1, Wire::with_round_trip(100));
    pair.server.link.start_transfer(&noise(1, MIB), MAX_CHUNK_BYTES);
    pair.run(ms(1099));
    pair.server.wire.latency = ms(60);
    pair.server.send_now(b"overtaken");
    pair.run(ms(0));
    pair.server.wire.latency = ms(50);
    assert_eq!(pair.run_until(ms(500), |pair| !pair.client.inbox.is_empty()), Some(ms(60)));
}

#[test]
fn both_sides_see_progress_in_the_messages_own_bytes() {
    let (mut pair, data) = (pair(1, Wire::with_round_trip(100)), noise(1, 100_000));
    pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
    pair.run(ms(420));
    let received = pair.client.link.receiving().unwrap();
    pair.run(ms(58));
    assert!(pair.server.link.sending().unwrap().done_bytes.abs_diff(received.done_bytes) < 5000);
    assert_eq!(pair.server.link.sending().unwrap().total_bytes, data.len());
    assert!(received.total_bytes == data.len() && received.done_bytes > 0);
}

#[test]
fn a_transfer_that_is_too_large_is_refused_at_its_first_chunk() {
    for path in both_forms(Wire::with_round_trip(100)) {
        let mut pair = pair(1, path);
        pair.client.link.allow_transfers(Some(50_000));
        pair.server.link.start_transfer(&noise(1, 50_001), MAX_CHUNK_BYTES);
        pair.run(ms(50));
        assert!(pair.client.link.take_transfer().unwrap().is_err());
        pair.run(ms(3000));
        assert_eq!((pair.client.link.take_transfer(), pair.client.link.receiving()), (None, None));
        download(&mut pair, 50_000);
    }
}

#[test]
fn a_transfer_waits_until_it_is_allowed_however_many_came_before() {
    for path in both_forms(Wire::with_round_trip(100)) {
        for earlier in [0, 130] {
            let mut pair = Pair::settled(1, path);
            for _ in 0..=earlier {
                pair.server.link.start_transfer(b"patient", MAX_CHUNK_BYTES);
                pair.run(ms(100));
            }
            assert_eq!(
                (pair.client.link.take_transfer(), pair.client.link.receiving()),
                (None, None)
            );
            pair.client.link.allow_transfers(Some(100));
            finish(&mut pair, b"patient");
        }
    }
}

#[test]
fn a_new_transfer_supersedes_a_running_one() {
    let forms = both_forms(Wire { jitter: ms(150), ..Wire::with_round_trip(20) });
    for (seed, wire) in (0..8).flat_map(|seed| forms.map(|wire| (seed, wire))) {
        let mut pair = pair(seed, wire);
        pair.server.link.start_transfer(&noise(1, MIB), MAX_CHUNK_BYTES);
        pair.run(ms(70 * seed));
        download(&mut pair, 20_000);
    }
}

#[test]
fn a_cancelled_transfer_sends_no_more() {
    for path in both_forms(Wire::with_round_trip(100)) {
        let mut pair = pair(1, path);
        pair.server.link.start_transfer(&noise(1, MIB), MAX_CHUNK_BYTES);
        pair.run(ms(500));
        pair.server.link.cancel_transfer();
        pair.server.sent.clear();
        pair.run(ms(3000));
        assert_eq!(pair.server.sent_bytes(), 30 * 42, "keep-alives only");
    }
}

#[test]
fn both_directions_run_at_once() {
    for path in both_forms(Wire::with_round_trip(100)) {
        let mut pair = pair(1, Wire { loss_percent: 5, ..path });
        let upload = noise(2, 300_000);
        pair.client.link.start_transfer(&upload, MAX_CHUNK_BYTES);
        download(&mut pair, 400_000);
        pair.run(ms(2000));
        assert!(pair.server.link.take_transfer() == Some(Ok(upload)));
    }
}
