//! Measurements, keep-alive, the ways to end, and a change of address.

use lockstep_core::Time;
use lockstep_link::CloseReason;

use crate::pair::{CLIENT, Pair, SERVER, Wire, address, connect, ms, noise};

#[test]
fn the_round_trip_leaves_out_the_wait_to_be_sent_and_follows_a_change() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(80));
    assert_eq!(pair.client.link.round_trip().median(), Some(ms(80)));
    assert_eq!(pair.server.link.round_trip().median(), Some(ms(80)));
    let sample = pair.client.link.take_clock_sample().unwrap();
    assert_eq!((sample.local.since(sample.remote), sample.round_trip), (ms(40), ms(80)));
    assert_eq!(pair.client.link.take_clock_sample(), None);

    pair.client.wire.latency = ms(160);
    pair.run(ms(1500));
    assert_eq!(pair.client.link.round_trip().median(), Some(ms(200)));
}

#[test]
fn loss_is_measured_in_each_direction_and_reordering_is_not_loss() {
    let wire = Wire { jitter: ms(40), duplicate_percent: 20, ..Wire::with_round_trip(60) };
    let mut pair = Pair::new(1, wire);
    pair.client.wire.loss_percent = 15;
    pair.client.link.set_pace(ms(16));
    pair.server.link.set_pace(ms(16));
    pair.run(ms(20_000));
    let (client, server) = (pair.client.link.stats(), pair.server.link.stats());
    assert!((11..=19).contains(&server.incoming_loss_percent), "{server:?}");
    assert!((11..=19).contains(&client.outgoing_loss_percent), "{client:?}");
    assert_eq!((client.incoming_loss_percent, server.outgoing_loss_percent), (0, 0));
}

#[test]
fn an_idle_link_stays_open_on_ten_small_datagrams_a_second() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(100));
    pair.run(ms(60_000));
    assert_eq!((pair.client.link.close_reason(), pair.server.link.close_reason()), (None, None));
    assert_eq!((pair.client.sent.len(), pair.client.sent_bytes()), (600, 600 * 42));
}

#[test]
fn silence_slows_a_link_and_then_ends_it() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(100));
    pair.server.wire.cut_until = Time::NEVER;
    pair.client.link.set_pace(ms(10));
    pair.client.link.set_timeout(ms(3000));
    pair.run_until(ms(9000), |pair| pair.client.link.close_reason().is_some());
    assert_eq!(pair.client.link.close_reason(), Some(CloseReason::TimedOut));
    assert_eq!(pair.now.since(pair.client.link.last_heard()), ms(3000));
    assert_eq!(pair.client.link.deadline(), Time::NEVER);
    let last_second = pair.client.sent.iter().filter(|sent| sent.at + ms(1000) >= pair.now);
    assert_eq!(last_second.count(), 10);
}

#[test]
fn closing_delivers_what_was_queued_and_then_says_goodbye() {
    let mut pair = Pair::settled(1, Wire { loss_percent: 10, ..Wire::with_round_trip(100) });
    let last_words = noise(1, 5000);
    pair.client.link.send(&last_words);
    pair.client.link.close(pair.now);
    pair.client.link.send(b"too late");
    pair.run(ms(1500));
    assert_eq!(pair.server.messages(), [last_words]);
    assert_eq!(pair.client.link.close_reason(), Some(CloseReason::Local));
    assert_eq!(pair.server.link.close_reason(), Some(CloseReason::Goodbye));
}

#[test]
fn closing_waits_two_seconds_at_most() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(100));
    pair.client.wire.cut_until = Time::NEVER;
    pair.client.link.send(b"lost");
    pair.client.link.close(pair.now);
    let took = pair.run_until(ms(9000), |pair| pair.client.link.close_reason().is_some());
    assert_eq!(took, Some(ms(2000)));
}

#[test]
fn the_reason_for_an_end_never_changes() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(100));
    pair.client.link.close(pair.now);
    pair.server.link.close(pair.now);
    pair.run(ms(500));
    assert_eq!(pair.client.link.close_reason(), Some(CloseReason::Local));
}

#[test]
fn a_link_follows_its_peer_to_a_new_address() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(100));
    let new = address("[2001:db8::1]:6000");
    pair.client.address = new;
    pair.client.send_now(b"up");
    pair.server.send_now(b"down");
    let took = pair.run_until(ms(1000), |pair| pair.server.link.address() == new);
    assert_eq!(took, Some(ms(150)));
    pair.run(ms(200));
    assert_eq!(pair.server.messages(), [b"up"]);
    assert_eq!(pair.client.messages(), [b"down"]);
}

#[test]
fn a_second_move_during_the_first_is_followed_too() {
    for gap in (0..600).step_by(20) {
        let mut pair = Pair::settled(1, Wire::with_round_trip(200));
        pair.client.link.set_pace(ms(16));
        pair.client.wire.jitter = ms(60);
        pair.client.address = address("192.0.2.1:6000");
        pair.run(ms(gap));
        pair.client.address = address("192.0.2.1:7000");
        pair.run(ms(600));
        assert_eq!(pair.server.link.address(), pair.client.address, "{gap} ms apart");
    }
}

#[test]
fn an_address_that_does_not_answer_gets_no_more_than_it_sent() {
    let (mut client, mut server) = connect(address(CLIENT), address(SERVER));
    let (claimed, mut datagram) = (address("192.0.2.9:9"), Vec::new());
    server.send(&noise(1, 50_000));
    let mut challenges = 0;
    for tick in 1..200 {
        let now = Time::ZERO + ms(10 * tick);
        client.flush();
        client.poll_transmit(now, &mut datagram).unwrap();
        let mut allowance = datagram.len();
        assert!(server.receive(now, claimed, &datagram));
        while let Some(to) = server.poll_transmit(now, &mut datagram) {
            if to == claimed {
                allowance = allowance.checked_sub(datagram.len()).unwrap();
                challenges += 1;
            } else {
                client.receive(now, address(SERVER), &datagram);
            }
        }
    }
    assert_eq!((server.address(), challenges), (address(CLIENT), 40));
}
