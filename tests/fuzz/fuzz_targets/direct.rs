//! Sends arbitrary datagrams to one end of a direct link. It also encrypts them with the other end's key, so that
//! they pass the cipher and reach the parsers behind it.

#![no_main]

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use aes_gcm::aead::Aead;
use aes_gcm::{Aes256Gcm, KeyInit};
use libfuzzer_sys::fuzz_target;
use lockstep_core::Time;
use lockstep_link::{ConnectionId, DirectLink, MAX_DATAGRAM_BYTES, SecretKey};
use lockstep_proto::wire::ToPlayer;

const SECRET: [u8; 32] = [1; 32];
const KIND: u8 = 5;
const FIRST_NUMBER: u64 = u16::MAX as u64 - 100;

thread_local! {
    static CIPHER: Aes256Gcm = Aes256Gcm::new(&SecretKey::from_secret(SECRET).derive("lockstep direct second").into());
}

// A byte picks each datagram's source, and how much time passes before it.
fuzz_target!(|datagrams: Vec<(u8, &[u8])>| {
    let mut link = DirectLink::new(SECRET, true, [address(0)], [2; 32]);
    let (mut now, mut buffer, mut out) = (Time::ZERO, [0; MAX_DATAGRAM_BYTES], Vec::new());
    for (number, &(choice, plain)) in (FIRST_NUMBER..).zip(&datagrams) {
        now += Duration::from_millis(u64::from(choice >> 4) * 30 + 1);
        let from = address(choice & 15);
        assert_eq!(link.receive(now, from, plain, &mut buffer), None);

        let sealed = seal(link.id(), number, plain);
        if let Some(message) = link.receive(now, from, &sealed, &mut buffer) {
            _ = ToPlayer::decode(message);
        }
        assert_eq!(link.last_heard() == now, sealed.len() <= MAX_DATAGRAM_BYTES);
        while link.poll_knock(now, &mut out).is_some() {}
        assert_eq!(link.is_open(), link.send(now, &[7], &mut out).is_some());
    }
});

fn address(host: u8) -> SocketAddr {
    (Ipv4Addr::new(192, 0, 2, host), 7777).into()
}

/// It follows docs/protocol.md.
fn seal(id: ConnectionId, number: u64, plain: &[u8]) -> Vec<u8> {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&(number << 3 | u64::from(KIND)).to_be_bytes());
    let sealed = CIPHER.with(|cipher| cipher.encrypt(&nonce.into(), plain)).unwrap();
    let header = (u32::from(KIND) << ConnectionId::BITS | id.bits()).to_be_bytes();
    [&header[..], &(number as u16).to_be_bytes(), &sealed].concat()
}
