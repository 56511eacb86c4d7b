//! The live lane.

use lockstep_core::Time;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::pair::{Pair, Wire, ms, noise};

fn wire() -> impl Strategy<Value = Wire> {
    let limit = prop::option::weighted(0.2, 300..1200usize);
    let faults = (0..300u64, 0..200u64, 0..30u32, 0..30u32, limit, any::<bool>());
    faults.prop_map(|(round_trip, jitter, loss, copies, max_datagram_bytes, is_first_release)| {
        Wire {
            jitter: ms(jitter),
            loss_percent: loss,
            duplicate_percent: copies,
            max_datagram_bytes,
            is_first_release,
            ..Wire::with_round_trip(round_trip)
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each step is a message's size, the wait after it, and the length of an outage.
    #[test]
    fn messages_arrive_once_and_in_order_whatever_the_network_does(
        seed: u64,
        wire in wire(),
        steps in prop::collection::vec(
            (
                prop_oneof![20 => 0..20usize, 5 => 100..1500usize, 1 => 10_000..90_000usize],
                0..40u64,
                prop_oneof![40 => Just(0), 1 => 0..3000u64],
                any::<bool>(),
            ),
            1..150,
        ),
    ) {
        let mut pair = Pair::new(seed, wire);
        pair.client.link.set_timeout(ms(60_000));
        pair.server.link.set_timeout(ms(60_000));
        let mut sent = [Vec::new(), Vec::new()];
        for (index, (len, wait, outage, down)) in steps.into_iter().enumerate() {
            let end = if down { &mut pair.server } else { &mut pair.client };
            let message = noise(index as u64, len);
            end.send_now(&message);
            end.wire.cut_until = end.wire.cut_until.max(pair.now + ms(outage));
            sent[usize::from(down)].push(message);
            pair.run(ms(wait));
        }
        pair.run_until(ms(200_000), |it| it.client.link.backlog_bytes() + it.server.link.backlog_bytes() == 0);
        prop_assert!(pair.server.messages() == sent[0]);
        prop_assert!(pair.client.messages() == sent[1]);
    }
}

#[test]
fn order_holds_across_whole_turns_of_every_counter() {
    let wire =
        Wire { jitter: ms(30), loss_percent: 5, duplicate_percent: 5, ..Wire::with_round_trip(20) };
    let mut pair = Pair::new(1, wire);
    // Microseconds have 32 bits in a probe.
    pair.now = Time::from_micros(u32::MAX.into()) - ms(5000);
    pair.client.link.set_timeout(ms(u32::MAX.into()));
    pair.server.link.set_timeout(ms(u32::MAX.into()));
    pair.run(ms(1000));
    for number in 0..70_000u32 {
        pair.client.send_now(&number.to_le_bytes());
        pair.run(ms(1));
    }
    pair.run(ms(1000));
    assert!(pair.client.sent.len() > 1 << 16);
    assert!(pair.server.messages().into_iter().eq((0..70_000u32).map(u32::to_le_bytes)));
    assert!((ms(20)..ms(80)).contains(&pair.client.link.round_trip().median().unwrap()));
}

#[test]
fn a_lost_datagram_costs_one_send_interval() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(200));
    let start = pair.now;
    for frame in 0..40 {
        pair.client.wire.loss_percent = if frame == 20 { 100 } else { 0 };
        pair.client.send_now(&[frame; 4]);
        pair.run(ms(15));
        pair.now += ms(1);
    }
    pair.run(ms(200));
    assert_eq!(pair.server.inbox.len(), 40);
    for (frame, (at, _)) in (0..).zip(&pair.server.inbox) {
        assert_eq!(at.since(start + ms(16 * frame)), ms(if frame == 20 { 116 } else { 100 }));
    }
}

#[test]
fn a_message_waits_for_a_flush_or_the_pace_and_its_delivery_is_reported() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(20));
    pair.client.link.set_pace(ms(30));
    pair.client.link.send(b"grouped");
    let mark = pair.client.link.mark();
    assert_eq!(pair.run_until(ms(500), |pair| !pair.server.inbox.is_empty()), Some(ms(40)));
    assert!(!pair.client.link.is_delivered(mark));
    pair.run(ms(110));
    assert!(pair.client.link.is_delivered(mark));
}

#[test]
fn redundancy_is_capped() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(400));
    pair.run(ms(1000));
    for _ in 0..200 {
        pair.client.send_now(&[0; 99]);
        pair.run(ms(16));
    }
    let largest = pair.client.sent.iter().map(|sent| sent.len).max();
    assert_eq!(largest, Some(42 + 384 + 100), "headers, repeated bytes and the new message");
}

#[test]
fn a_message_above_the_limit_is_refused_from_its_length() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(20));
    pair.server.is_reading = false;
    pair.server.link.set_max_message_bytes(200);
    pair.client.link.send(&[1; 200]);
    pair.client.send_now(&[2; 201]);
    pair.run(ms(50));
    assert_eq!(pair.server.link.next_message(), Ok(Some(&[1; 200][..])));
    assert!(pair.server.link.next_message().is_err());
}

#[test]
fn an_owner_that_does_not_read_holds_the_sender_back_and_loses_nothing() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(20));
    pair.server.is_reading = false;
    pair.server.link.set_max_message_bytes(1000);
    (0..200).for_each(|index| pair.client.send_now(&[index; 1000]));
    pair.run(ms(3000));
    assert!(pair.client.link.backlog_bytes() > 180_000);
    pair.server.is_reading = true;
    pair.run(ms(3000));
    assert!(pair.server.messages().into_iter().eq((0..200).map(|index| [index; 1000])));
}

#[test]
fn repetition_does_not_keep_a_narrow_path_congested() {
    for (rate, message_bytes, limit) in [(20_000, 8, 5000), (20_000, 24, 5000), (10_000, 8, 25_000)]
    {
        let wire = Wire { bytes_per_second: Some(rate), ..Wire::with_round_trip(100) };
        let mut pair = Pair::settled(1, wire);
        pair.client.link.set_pace(ms(16));
        pair.server.link.send(&[0; 8000]);
        let start = pair.now;
        for _ in 0..7500 {
            pair.server.send_now(&vec![0; message_bytes]);
            pair.run(ms(16));
        }
        pair.run(ms(3000));
        assert_eq!(pair.client.inbox.len(), 7501);
        let arrivals = (0..).zip(&pair.client.inbox[1..]);
        let is_late = |(frame, (at, _)): &(u64, &(Time, _))| *at > start + ms(16 * frame + 100);
        let recovery = ms(16 * arrivals.filter(is_late).last().unwrap().0);
        println!("{message_bytes} B a frame at {rate} B/s: on time {recovery:.1?} after a burst");
        assert!(recovery < ms(limit));
    }
}
