//! Paths that drop large datagrams.

use lockstep_link::{MAX_CHUNK_BYTES, MAX_DATAGRAM_BYTES, MIN_DATAGRAM_BYTES};

use crate::pair::{Pair, Wire, ms, noise};

fn wire(max_datagram_bytes: usize) -> Wire {
    Wire { max_datagram_bytes: Some(max_datagram_bytes), ..Wire::with_round_trip(40) }
}

#[test]
fn backlogs_cross_in_both_directions_whatever_the_limit_and_the_peers_release() {
    for is_first_release in [false, true] {
        for limit in [1199, 1100, 576, 300, 123, MIN_DATAGRAM_BYTES] {
            let mut pair = Pair::settled(1, Wire { is_first_release, ..wire(limit) });
            let message = noise(1, 5000);
            pair.client.send_now(&message);
            pair.server.send_now(&message);
            let have_it = |it: &mut Pair| it.client.inbox.len() + it.server.inbox.len() == 2;
            let took = pair.run_until(ms(4000), have_it);
            assert!(took.is_some(), "{limit} bytes, {is_first_release}");
            assert!(pair.client.messages() == [&message] && pair.server.messages() == [&message]);
        }
    }
}

#[test]
fn the_limit_is_found_closely_in_one_direction_only_and_lifted_when_the_path_heals() {
    let mut pair = Pair::settled(1, Wire::with_round_trip(40));
    pair.server.wire = wire(1100);
    let latencies = pair.stream(2000, 300);
    assert!(
        latencies.iter().all(|it| *it < ms(700)) && latencies[60..].iter().all(|it| *it < ms(30))
    );
    assert!((1030..=1100).contains(&pair.server.link.max_datagram_bytes()));
    assert_eq!(pair.client.link.max_datagram_bytes(), MAX_DATAGRAM_BYTES);

    pair.server.wire.max_datagram_bytes = None;
    pair.run(ms(33_000));
    assert_eq!(pair.server.link.max_datagram_bytes(), MAX_DATAGRAM_BYTES);
}

#[test]
fn small_messages_whose_repeats_are_too_large_go_on() {
    let mut pair = Pair::settled(1, Wire { latency: ms(150), ..wire(200) });
    assert!(pair.stream(30, 600)[300..].iter().all(|it| *it == ms(150)));
}

#[test]
fn a_large_message_gets_through_while_small_ones_pass_it() {
    for (round_trip_ms, limit) in [(40, 1100), (150, 1100), (400, 600)] {
        let path = Wire { latency: ms(round_trip_ms / 2), ..wire(limit) };
        let mut pair = Pair::settled(1, path);
        pair.server.send_now(&noise(1, 10_000));
        let start = pair.now;
        pair.stream(300, 600);
        let took = pair.client.inbox[0].0.since(start);
        assert!(took < ms(500 + 12 * round_trip_ms), "{round_trip_ms} ms: {took:?}");
    }
}

#[test]
fn a_transfer_goes_on_when_its_path_narrows() {
    for (is_first_release, limit, within_ms) in
        [(false, 1000, 4000), (false, 200, 6000), (true, 1000, 20_000)]
    {
        let path = Wire { is_first_release, ..Wire::with_round_trip(40).with_rate(500_000) };
        let (mut pair, data) = (Pair::settled(1, path), noise(1, 1 << 20));
        pair.client.link.allow_transfers(Some(data.len()));
        pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
        pair.run(ms(1000));
        pair.server.wire.max_datagram_bytes = Some(limit);
        pair.client.wire.max_datagram_bytes = Some(limit);
        let took = pair.run_until(ms(within_ms), |pair| pair.server.link.sending().is_none());
        assert!(took.is_some() && pair.client.link.take_transfer() == Some(Ok(data)), "{limit}");
    }
}

#[test]
fn an_outage_or_an_unwanted_transfer_does_not_lower_the_limit() {
    for is_first_release in [false, true] {
        for (up, down) in [(0, 0), (3000, 0), (0, 3000), (3000, 3000)] {
            let mut pair = Pair::settled(1, Wire { is_first_release, ..Wire::with_round_trip(40) });
            pair.client.wire.cut_until = pair.now + ms(up);
            pair.server.wire.cut_until = pair.now + ms(down);
            pair.server.send_now(&[0; 5000]);
            pair.server.link.start_transfer(&[0; 5000], MAX_CHUNK_BYTES);
            let is_lower = |it: &mut Pair| it.server.link.max_datagram_bytes() < MAX_DATAGRAM_BYTES;
            assert_eq!(pair.run_until(ms(10_000), is_lower), None);
        }
    }
}

#[test]
fn a_limit_that_the_owner_sets_holds_for_every_datagram() {
    for is_first_release in [false, true] {
        for limit in [1024, 0] {
            let path = Wire { is_first_release, loss_percent: 5, ..Wire::with_round_trip(40) };
            let (mut pair, data) = (Pair::settled(1, path), noise(1, 50_000));
            pair.client.link.set_max_datagram_bytes(limit);
            pair.server.link.set_max_datagram_bytes(limit);
            pair.client.link.allow_transfers(Some(data.len()));
            pair.server.link.start_transfer(&data, MAX_CHUNK_BYTES);
            pair.server.send_now(&data);
            pair.run(ms(30_000));
            assert!(pair.client.messages() == [&data]);
            assert!(pair.client.link.take_transfer() == Some(Ok(data)));
            let largest = pair.client.sent.iter().chain(&pair.server.sent).map(|it| it.len).max();
            assert!(largest <= Some(limit.max(MIN_DATAGRAM_BYTES)));
        }
    }
}
