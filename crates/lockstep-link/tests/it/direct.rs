//! Two ends of a direct link, and what each sends to an address that has not answered.

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{DirectLink, MAX_DATAGRAM_BYTES};

fn address(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

fn at_ms(ms: u64) -> Time {
    Time::ZERO + Duration::from_millis(ms)
}

/// The end at port 1 or 2, which has been told to look at `ports`.
fn end(port: u16, ports: impl IntoIterator<Item = u16>) -> DirectLink {
    DirectLink::new([7; 32], port == 1, ports.into_iter().map(address), [port as u8; 32])
}

fn knocks(link: &mut DirectLink, now: Time) -> Vec<(u16, Vec<u8>)> {
    let mut out = Vec::new();
    std::iter::from_fn(|| Some((link.poll_knock(now, &mut out)?.port(), out.clone()))).collect()
}

fn receive(link: &mut DirectLink, now: Time, from: u16, datagram: &[u8]) -> Option<Vec<u8>> {
    link.receive(now, address(from), datagram, &mut [0; MAX_DATAGRAM_BYTES]).map(Vec::from)
}

/// Passes on the knocks between ports 1 and 2, until there are no more.
fn exchange(one: &mut DirectLink, other: &mut DirectLink, now: Time) {
    for _ in 0..3 {
        for (_, knock) in knocks(one, now).iter().filter(|(to, _)| *to == 2) {
            receive(other, now, 1, knock);
        }
        for (_, knock) in knocks(other, now).iter().filter(|(to, _)| *to == 1) {
            receive(one, now, 2, knock);
        }
    }
}

fn message(link: &mut DirectLink, text: &[u8]) -> Option<(u16, Vec<u8>)> {
    let mut out = Vec::new();
    Some((link.send(Time::ZERO, text, &mut out)?.port(), out))
}

#[test]
fn a_message_opens_once_unchanged_and_only_at_the_other_end() {
    let (mut one, mut other) = (end(1, [9, 2]), end(2, []));
    assert_eq!(message(&mut one, b"early"), None);
    exchange(&mut one, &mut other, Time::ZERO);
    let (to, datagram) = message(&mut one, b"a secret").unwrap();
    assert_eq!((to, other.is_open()), (2, true));
    assert!(!datagram.windows(6).any(|it| it == b"secret"));

    for at in 0..datagram.len() {
        let mut forged = datagram.clone();
        forged[at] ^= 1;
        assert_eq!(receive(&mut other, Time::ZERO, 1, &forged), None);
        assert_eq!(receive(&mut other, Time::ZERO, 1, &datagram[..at]), None);
    }
    let mut third = DirectLink::new([8; 32], false, [], [0; 32]);
    assert_eq!(receive(&mut third, Time::ZERO, 1, &datagram), None);
    assert_eq!(receive(&mut end(1, []), Time::ZERO, 2, &datagram), None);
    assert_eq!(receive(&mut other, Time::ZERO, 1, &datagram), Some(b"a secret".into()));
    assert_eq!(receive(&mut other, Time::ZERO, 1, &datagram), None);
}

#[test]
fn its_bytes_are_pinned() {
    let (mut one, mut other) = (end(1, [2]), end(2, [1]));
    let (_, knock) = knocks(&mut end(1, [2]), Time::ZERO).remove(0);
    exchange(&mut one, &mut other, Time::ZERO);
    let (_, datagram) = message(&mut other, b"hint").unwrap();
    insta::assert_snapshot!(format!("knock {knock:02x?}\nmessage {datagram:02x?}"));
}

#[test]
fn an_end_that_has_given_up_is_still_found_by_one_that_starts_late() {
    let (mut one, mut late) = (end(1, [2]), end(2, [1]));
    (0..10_000).for_each(|ms| _ = knocks(&mut one, at_ms(ms)));
    assert!(one.has_given_up(at_ms(10_000)));
    exchange(&mut one, &mut late, at_ms(10_000));
    assert!(one.is_open() && late.is_open());
}

/// The other player has the keys. It names strangers' addresses, and forges them as its source.
#[test]
fn a_stranger_gets_only_a_few_small_knocks_whatever_the_other_player_does() {
    let (mut victim, mut cheat) = (end(2, 100..120), end(1, [2]));
    exchange(&mut cheat, &mut end(2, [1]), Time::ZERO);
    let mut sent = Vec::new();
    for ms in 0..60_000 {
        let (_, datagram) = message(&mut cheat, b"hint").unwrap();
        receive(&mut victim, at_ms(ms), 100 + (ms % 20) as u16, &datagram);
        sent.extend(knocks(&mut victim, at_ms(ms)));
    }
    assert!(!victim.is_open() && sent.iter().all(|(_, knock)| knock.len() == 39));
    let counts =
        Vec::from_iter((100..120).map(|port| sent.iter().filter(|it| it.0 == port).count()));
    assert_eq!((&counts[..6], counts.iter().sum()), (&[12, 12, 12, 12, 4, 4][..], 56));
}
