//! Sends arbitrary datagrams to a relay and to a connecting client. It also encrypts them with a
//! link's own keys, so that they pass the cipher and reach the parsers behind it.

#![no_main]

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use lockstep_core::Time;
use lockstep_link::{ConnectionId, Connector, Link, Listener, MAX_DATAGRAM_BYTES, SecretKey};
use lockstep_proto::wire::PROTOCOL_VERSION;
use lockstep_tests::rig::Rig;
use snow::StatelessTransportState;

const PEER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 1));
const ENVELOPE_BYTES: usize = 23;
const FIRST_NUMBER: u64 = u16::MAX as u64 - 100;

thread_local! {
    static RIG: RefCell<Rig> = RefCell::new(Rig::new(|_| {}));
}

fuzz_target!(|datagrams: Vec<(u8, &[u8])>| {
    datagrams.iter().for_each(|(_, datagram)| to_relay(datagram));
    to_connector(&datagrams);
    to_link(&datagrams);
});

/// A stranger never gets more bytes than it sent, nor a connection.
fn to_relay(datagram: &[u8]) {
    RIG.with_borrow_mut(|rig| {
        let mut reply = Vec::new();
        rig.relay.handle_datagram(rig.now, PEER, datagram);
        while rig.relay.poll_transmit(rig.now, &mut reply).is_some() {
            assert!(reply.len() <= datagram.len());
        }
        assert_eq!(rig.relay.stats().connections, 0);
    });
}

/// Someone on the path, who knows the nonce, cannot finish the handshake.
fn to_connector(datagrams: &[(u8, &[u8])]) {
    let (mut connector, mut request) =
        (Connector::new(PEER, PROTOCOL_VERSION, None, [3; 32]), Vec::new());
    connector.poll_transmit(Time::ZERO, &mut request);
    for &(kind, body) in datagrams {
        let mut reply = [&request[..ENVELOPE_BYTES], body].concat();
        reply[4] = kind;
        for datagram in [body, &reply] {
            assert!(!matches!(connector.receive(Time::ZERO, datagram), Some(Ok(_))));
        }
    }
}

/// A byte picks each datagram's kind, and how much time passes before it.
fn to_link(datagrams: &[(u8, &[u8])]) {
    let (mut link, noise) = handshake();
    link.allow_transfers(Some(1 << 16));
    link.send(&[7; 3000]);
    if datagrams.len().is_multiple_of(2) {
        link.start_transfer(&[7; 3000], 64);
    }
    let (mut now, mut out) = (Time::ZERO, Vec::new());
    for (number, &(choice, plain)) in (FIRST_NUMBER..).zip(datagrams) {
        let kind = (choice & 7) % 5;
        let mut datagram = (u32::from(kind) << ConnectionId::BITS).to_be_bytes().to_vec();
        datagram.extend((number as u16).to_be_bytes());
        let mut sealed = vec![0; plain.len() + 16];
        noise.write_message(number << 3 | u64::from(kind), plain, &mut sealed).unwrap();
        datagram.extend(sealed);

        now += Duration::from_millis(u64::from(choice >> 3) * 8);
        assert_eq!(link.receive(now, PEER, &datagram), datagram.len() <= MAX_DATAGRAM_BYTES);
        while let Ok(Some(_)) = link.next_message() {}
        link.take_transfer();
        while link.poll_transmit(now, &mut out).is_some() {
            assert!(out.len() <= MAX_DATAGRAM_BYTES);
        }
    }
}

/// A server's link, and its peer's keys. It follows the handshake in docs/protocol.md.
fn handshake() -> (Link, StatelessTransportState) {
    thread_local!(static KEY: SecretKey = SecretKey::from_secret([1; 32]));
    let mut listener = KEY.with(|key| Listener::new(key, PROTOCOL_VERSION, [2; 32]));
    let envelope = [&b"\xffLKS\x01"[..], &PROTOCOL_VERSION.to_be_bytes(), &[0; 16]].concat();
    let builder = snow::Builder::new("Noise_NX_25519_AESGCM_SHA256".parse().unwrap());
    let builder = builder.fixed_ephemeral_key_for_testing_only(&[4; 32]);
    let mut noise = builder.prologue(&envelope).unwrap().build_initiator().unwrap();
    let mut buffer = [0; 128];
    let len = noise.write_message(&[], &mut buffer).unwrap();

    let mut ask = |cookie: &[u8]| {
        let request = [&envelope, cookie, &buffer[..len]].concat();
        listener.receive(Time::ZERO, PEER, &request, || Ok(ConnectionId::new(0))).unwrap()
    };
    let (retry, _) = ask(&[0; 16]);
    let (accept, link) = ask(&retry[ENVELOPE_BYTES..]);
    noise.read_message(&accept[ENVELOPE_BYTES..], &mut buffer).unwrap();
    (link.unwrap(), noise.into_stateless_transport_mode().unwrap())
}
