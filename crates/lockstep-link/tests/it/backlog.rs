//! The live lane with more than fits in a datagram. `--nocapture` prints the figures.

use lockstep_link::MAX_MESSAGE_BYTES;

use crate::pair::{Calls, Pair, Wire, ms, noise};

/// A path with a queue of `queue_ms`.
fn thin(rate: u64, queue_ms: u64) -> Wire {
    Wire { max_queue: Some(ms(queue_ms)), ..Wire::with_round_trip(60).with_rate(rate) }
}

#[test]
fn a_large_message_crosses_about_once() {
    let far = Wire::with_round_trip(100);
    for (wire, bytes, within_ms, max_percent) in [
        (thin(32_000, 500), 8000, 350, 120),
        (thin(32_000, 500), 65_000, 2700, 120),
        (thin(32_000, 100), 65_000, 3200, 150),
        (thin(8000, 2000), 30_000, 6000, 130),
        (far, 65_000, 400, 110),
        (Wire { loss_percent: 5, ..far }, 65_000, 800, 125),
        (Wire { is_first_release: true, ..thin(32_000, 500) }, 8000, 350, 120),
        (Wire { is_first_release: true, ..far }, 65_000, 500, 110),
    ] {
        let mut pair = Pair::settled(1, wire);
        pair.server.send_now(&noise(1, bytes));
        let start = pair.now;
        pair.stream(4, 400);
        let took = pair.client.inbox[0].0.since(start);
        let meanwhile = pair.server.sent.iter().filter(|sent| sent.at <= start + took);
        let frames = took.as_millis() as usize / 16;
        let sent = meanwhile.map(|sent| sent.len).sum::<usize>() - frames * (31 + 5);
        let percent = sent * 100 / bytes;
        println!("{bytes} B at {:?} B/s: {took:.0?}, {percent}% sent", wire.bytes_per_second);
        assert!(took <= ms(within_ms) && percent <= max_percent, "{wire:?}");
    }
}

#[test]
fn a_heavy_stream_keeps_up_on_a_long_path() {
    for (frame_bytes, round_trip_ms) in [(2100, 150), (2100, 400), (8400, 150), (8400, 300)] {
        for (loss_percent, calls) in [(0, None), (2, Some(Calls::per_second(60)))] {
            let wire = Wire { loss_percent, ..Wire::with_round_trip(round_trip_ms) };
            let mut pair = Pair::settled(1, wire.with_rate(2_000_000));
            pair.client.calls = calls;
            let worst = pair.stream(frame_bytes, 600).into_iter().skip(300).max().unwrap();
            println!(
                "{frame_bytes} B a frame, {round_trip_ms} ms, {loss_percent}% loss: {worst:.0?}"
            );
            // Each loss costs a round trip, and a repeat may be lost too.
            let allowed = if loss_percent == 0 { ms(20) } else { ms(round_trip_ms) * 3 + ms(100) };
            assert!(worst <= wire.latency + allowed);
        }
    }
}

#[test]
fn a_heavy_stream_keeps_up_when_its_path_grows_longer() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(60));
    pair.stream(2100, 60);
    pair.server.wire.latency = ms(230);
    assert!(pair.stream(2100, 400).into_iter().skip(200).all(|it| it < ms(250)));
}

#[test]
fn the_backlog_of_an_outage_drains_without_flooding_a_thin_path() {
    for (is_first_release, queue_ms) in [(false, 500), (false, 100), (true, 500)] {
        let mut pair = Pair::settled(1, Wire { is_first_release, ..thin(16_000, queue_ms) });
        pair.stream(100, 60);
        pair.server.wire.cut_until = pair.now + ms(3000);
        pair.client.wire.cut_until = pair.now + ms(3000);
        let latencies = pair.stream(100, 1200);
        let drained = latencies.iter().position(|it| *it < ms(100)).unwrap();
        let (recovery, overflowed) = (ms(16) * drained as u32 - ms(3000), pair.server.overflowed);
        let worst = latencies[drained..].iter().max().unwrap();
        println!(
            "on time after {recovery:.1?}, then {worst:.0?} at worst; {overflowed} overflowed"
        );
        // The backlog is 19 kB, and the path has 9 kB a second to spare. Release 0.1.0 does not say
        // which datagrams it got, so some are sent twice.
        assert!(recovery < ms(if is_first_release { 5000 } else { 3500 }) && *worst < ms(400));
    }
}

#[test]
fn small_messages_go_on_while_only_their_acknowledgements_are_lost() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(60));
    pair.client.wire.cut_until = pair.now + ms(900);
    assert!(pair.stream(40, 200).iter().all(|it| *it == ms(30)));
}

#[test]
fn the_largest_message_drains_in_short_bursts() {
    for (is_first_release, within_ms) in [(false, 1000), (true, 4000)] {
        let mut pair = Pair::settled(1, Wire { is_first_release, ..Wire::with_round_trip(40) });
        let message = noise(1, MAX_MESSAGE_BYTES);
        pair.client.send_now(&message);
        let took = pair.run_until(ms(60_000), |pair| !pair.server.inbox.is_empty()).unwrap();
        assert!(pair.server.messages() == [message]);
        assert!(took < ms(within_ms), "{took:?}");
        let full: Vec<_> = pair.client.sent.iter().filter(|sent| sent.len > 1100).collect();
        assert!(full[..30].windows(9).all(|nine| nine[8].at > nine[0].at));
    }
}

/// The path loses 24% in runs of six, and has room for any stream.
#[test]
fn a_heavy_stream_keeps_up_on_a_long_path_whose_loss_comes_in_bursts() {
    let wire = Wire { loss_percent: 5, burst: 5, jitter: ms(10), ..Wire::with_round_trip(400) };
    for seed in 0..5 {
        let last = *Pair::settled(seed, wire).stream(1400, 1500).last().unwrap();
        assert!(last < ms(4000), "{last:?} with seed {seed}");
    }
}
