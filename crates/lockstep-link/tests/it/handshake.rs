//! Connecting, and what an open link refuses.

use std::net::SocketAddr;

use lockstep_core::Time;
use lockstep_link::{ConnectError, ConnectionId, Connector, Link, Listener, PublicKey, SecretKey};

use crate::pair::{CLIENT, ID, SERVER, VERSION, address, connect, key, ms, noise, request};

const NOW: Time = Time::ZERO;

fn listener() -> Listener {
    Listener::new(&key(), VERSION, [1; 32])
}

fn connector(version: u16, pinned: Option<PublicKey>) -> Connector {
    Connector::new(address(SERVER), version, pinned, [2; 32])
}

fn answer(listener: &mut Listener, now: Time, request: &[u8]) -> (Vec<u8>, Option<Link>) {
    listener.receive(now, address(CLIENT), request, || Ok(ID)).unwrap()
}

/// The connector's second request, which has a cookie.
fn proven_request(listener: &mut Listener, connector: &mut Connector) -> Vec<u8> {
    let (retry, _) = answer(listener, NOW, &request(connector, NOW));
    assert!(connector.receive(NOW, &retry).is_none());
    request(connector, NOW)
}

fn outcome(pinned: Option<PublicKey>) -> Result<PublicKey, ConnectError> {
    let (mut listener, mut connector) = (listener(), connector(VERSION, pinned));
    let request = proven_request(&mut listener, &mut connector);
    let (accept, _) = answer(&mut listener, NOW, &request);
    connector.receive(NOW, &accept).unwrap().map(|(_, key)| key)
}

fn datagram_with(link: &mut Link, message: &[u8]) -> Vec<u8> {
    let mut datagram = Vec::new();
    link.send(message);
    link.flush();
    link.poll_transmit(NOW, &mut datagram).unwrap();
    datagram
}

#[test]
fn connects_over_ipv4_and_ipv6() {
    for (from, to) in [(CLIENT, SERVER), ("[2001:db8::1]:5000", "[2001:db8::2]:7777")] {
        let (from, to) = (address(from), address(to));
        let (mut client, mut server) = connect(from, to);
        assert_eq!((client.address(), server.address()), (to, from));
        let datagram = datagram_with(&mut client, b"hello");
        assert_eq!(ConnectionId::of(&datagram), Some(ID));
        assert!(server.receive(NOW, from, &datagram));
        assert_eq!(server.next_message(), Ok(Some(&b"hello"[..])));
    }
}

#[test]
fn a_pinned_key_must_be_the_servers() {
    let (right, wrong) = (key().public_key(), SecretKey::from_secret([8; 32]).public_key());
    assert_eq!(outcome(None), Ok(right));
    assert_eq!(outcome(Some(right)), Ok(right));
    assert_eq!(outcome(Some(wrong)), Err(ConnectError::WrongKey(right)));
}

#[test]
fn a_public_key_reads_back_as_users_paste_it() {
    let public = key().public_key();
    assert_eq!(format!(" {}\r\n", public.to_string().to_uppercase()).parse(), Ok(public));
    assert!("abcd".parse::<PublicKey>().is_err());
    assert_eq!(format!("{:?}", key()), format!("SecretKey({public:?})"));
}

#[test]
fn a_version_mismatch_names_both_versions() {
    let mut connector = connector(9, None);
    let (reply, _) = answer(&mut listener(), NOW, &request(&mut connector, NOW));
    let error = connector.receive(NOW, &reply).unwrap().unwrap_err();
    assert_eq!(error.to_string(), "the client speaks protocol version 9, and the server version 3");
}

#[test]
fn a_denial_carries_its_code() {
    let (mut listener, mut connector) = (listener(), connector(VERSION, None));
    let request = proven_request(&mut listener, &mut connector);
    let (deny, link) = listener.receive(NOW, address(CLIENT), &request, || Err(17)).unwrap();
    assert!(link.is_none());
    assert_eq!(connector.receive(NOW, &deny).unwrap().unwrap_err(), ConnectError::Denied(17));
}

#[test]
fn an_unproved_address_gets_no_link_and_no_more_than_it_sent() {
    let mut listener = listener();
    let proven = proven_request(&mut listener, &mut connector(VERSION, None));
    let mut replies = 0;
    let mut check = |from: SocketAddr, request: &[u8]| {
        if let Some((reply, link)) = listener.receive(NOW, from, request, || panic!("admitted")) {
            assert!(reply.len() <= request.len() && link.is_none());
            replies += 1;
        }
    };
    check(address("192.0.2.9:5000"), &proven);
    check(address("192.0.2.1:5001"), &proven);
    let other_version = request(&mut connector(9, None), NOW);
    for at in 0..proven.len() {
        let mut changed = proven.clone();
        changed[at] ^= 1;
        for request in [&changed, &proven[..at], &other_version[..at], &noise(at as u64, at)] {
            check(address(CLIENT), request);
        }
    }
    assert!(replies > 100);
}

#[test]
fn a_replayed_request_makes_no_second_link() {
    let mut listener = listener();
    let request = proven_request(&mut listener, &mut connector(VERSION, None));
    let (accept, link) = answer(&mut listener, NOW, &request);
    assert!(link.is_some());
    for second in 0..30 {
        let (reply, link) = answer(&mut listener, NOW + ms(1000 * second), &request);
        assert!(link.is_none());
        assert_eq!(reply == accept, second < 10, "the answer is repeated while the cookie is good");
    }
}

#[test]
fn two_cookies_for_one_attempt_make_one_link() {
    let (mut listener, mut connector) = (listener(), connector(VERSION, None));
    let first = request(&mut connector, NOW);
    let retries = [4900, 5050].map(|at| answer(&mut listener, NOW + ms(at), &first).0);
    assert_ne!(retries[0], retries[1]);
    let now = NOW + ms(5200);
    let made_link = retries.map(|retry| {
        connector.receive(now, &retry);
        answer(&mut listener, now, &request(&mut connector, now)).1.is_some()
    });
    assert_eq!(made_link, [true, false]);
}

#[test]
fn a_request_is_repeated_until_it_is_answered() {
    let mut connector = connector(VERSION, None);
    let first = request(&mut connector, NOW);
    assert_eq!(connector.poll_transmit(NOW + ms(149), &mut Vec::new()), None);
    assert_eq!(request(&mut connector, NOW + ms(150)), first);
}

#[test]
fn a_damaged_answer_does_not_spoil_the_handshake() {
    let (mut listener, mut connector) = (listener(), connector(VERSION, None));
    let request = proven_request(&mut listener, &mut connector);
    let (accept, _) = answer(&mut listener, NOW, &request);
    for at in 7..accept.len() {
        let mut changed = accept.clone();
        changed[at] ^= 1;
        assert!(connector.receive(NOW, &changed).is_none());
        assert!(connector.receive(NOW, &accept[..at]).is_none());
    }
    assert!(connector.receive(NOW, &accept).unwrap().is_ok());
}

#[test]
fn forged_replayed_and_foreign_datagrams_change_nothing() {
    let (from, later) = (address(CLIENT), NOW + ms(10));
    let (mut client, mut server) = connect(from, address(SERVER));
    let genuine = datagram_with(&mut client, b"once");

    let (mut other_listener, mut other) =
        (Listener::new(&key(), VERSION, [3; 32]), connector(VERSION, None));
    let request = proven_request(&mut other_listener, &mut other);
    let (accept, _) = answer(&mut other_listener, NOW, &request);
    let (mut foreign, _) = other.receive(NOW, &accept).unwrap().unwrap();
    assert!(!server.receive(later, from, &datagram_with(&mut foreign, b"same ID")));

    assert!(!client.receive(later, from, &genuine), "its own, reflected");
    for bit in 0..genuine.len() * 8 {
        let mut changed = genuine.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(!server.receive(later, from, &changed));
        assert!(!server.receive(later, from, &genuine[..bit / 8]));
    }
    assert!(!server.receive(later, from, &[&genuine[..], &[0; 2000]].concat()));
    assert_eq!((server.last_heard(), server.next_message()), (NOW, Ok(None)));

    assert!(server.receive(later, from, &genuine));
    for _ in 0..300 {
        assert!(!server.receive(later, from, &genuine));
        assert!(server.receive(later, from, &datagram_with(&mut client, b"")));
    }
}

/// Builds with and without the `ring` feature both pass this, so they interoperate.
#[test]
fn the_bytes_on_the_wire_are_pinned() {
    let (mut listener, mut connector) = (listener(), connector(VERSION, None));
    let request = proven_request(&mut listener, &mut connector);
    let (accept, server) = answer(&mut listener, NOW, &request);
    let (mut client, _) = connector.receive(NOW, &accept).unwrap().unwrap();
    let up = datagram_with(&mut client, b"up");
    let down = datagram_with(&mut server.unwrap(), b"down");
    insta::assert_snapshot!([request, accept, up, down].map(hex::encode).join("\n"));
}
