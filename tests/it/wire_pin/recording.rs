//! The fixtures' format, and how a new version's are made.

use std::collections::VecDeque;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, UNIX_EPOCH};

use lockstep_client::{Pacing, Rate};
use lockstep_core::Time;
use lockstep_proto::wire::PROTOCOL_VERSION;
use lockstep_server::{Config, Relay, SecretKey};

use super::cast::{Cast, END_MS, PARTS, at_ms};
use super::end::Side;
use super::tap::Tap;

pub(super) const RELAY: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 99)), 7777);
/// The one-way delay on either side of a tap.
pub(super) const HOP: Duration = Duration::from_millis(10);
/// When the first player's address changes, on both sides of its tap.
const MOVE_MS: u64 = 1500;
const LOSE_EVERY: usize = 17;

pub(super) fn ticks() -> impl Iterator<Item = Time> {
    (0..END_MS).step_by(5).map(at_ms)
}

pub(super) fn address(part: usize, has_moved: bool) -> SocketAddr {
    (Ipv4Addr::new(192, 0, 2, part as u8), 5000 + u16::from(has_moved)).into()
}

pub(super) fn part_at(address: SocketAddr) -> usize {
    let IpAddr::V4(ip) = address.ip() else { panic!("{address} is no part's") };
    ip.octets()[3].into()
}

/// It names whatever the script relies on, so that a new default does not matter.
pub(super) fn new_relay(pacing: Pacing, entropy: [u8; 32]) -> Relay {
    let mut config = Config::default();
    config.session.pacing = pacing;
    config.session.players_per_session = 2;
    config.session.sim_rate_hz = Some(Rate::new(20));
    config.session.start_delay_ms = 200;
    config.session.checksum_interval_frames = 40;
    config.session.input_substitution_grace_frames = 0;
    config.session.snapshot_late_join = true;
    config.session.snapshot_chunk_bytes = 256;
    let origin = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    Relay::new(config, &SecretKey::from_secret([2; 32]), origin, entropy).unwrap()
}

/// A datagram that reaches a tap. It is one line of a fixture.
pub(super) struct Arrival {
    pub(super) at: Time,
    pub(super) part: usize,
    pub(super) from: Side,
    pub(super) datagram: Vec<u8>,
}

impl Arrival {
    pub(super) fn parse(line: &str) -> Self {
        let [ms, part, from, hex] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        Self {
            at: at_ms(ms.parse().unwrap()),
            part: part.parse().unwrap(),
            from: if from == "c" { Side::Client } else { Side::Relay },
            datagram: hex::decode(hex).unwrap(),
        }
    }

    pub(super) fn client_address(&self) -> SocketAddr {
        address_at(self.part, self.at)
    }
}

impl fmt::Display for Arrival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = if self.from == Side::Client { "c" } else { "r" };
        let ms = self.at.since(Time::ZERO).as_millis();
        write!(f, "{ms} {} {from} {}", self.part, hex::encode(&self.datagram))
    }
}

fn address_at(part: usize, now: Time) -> SocketAddr {
    address(part, part == 0 && now >= at_ms(MOVE_MS))
}

/// It writes the fixtures of a new version, and never replaces one.
#[test]
fn this_protocol_version_has_its_recordings() {
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        let path = format!("fixtures/wire/v{PROTOCOL_VERSION}-{pacing}.txt");
        if !std::fs::exists(&path).unwrap() {
            std::fs::write(&path, play(pacing)).unwrap();
        }
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(super::FIXTURES.contains(&(pacing, &text)), "add {path} to FIXTURES");
    }
}

fn play(pacing: Pacing) -> String {
    let (mut cast, mut relay) = (Cast::playing(), new_relay(pacing, [3; 32]));
    let mut taps: Vec<_> = (0..PARTS).map(Tap::new).collect();
    let (mut inward, mut outward) = (VecDeque::<Arrival>::new(), VecDeque::new());
    let mut text =
        "# millisecond, part, from its client (c) or the relay (r), datagram\n".to_owned();
    let (mut count, mut datagram) = (0, Vec::new());
    for now in ticks() {
        while let Some(arrival) = inward.pop_front_if(|it| it.at <= now) {
            count += 1;
            if now < at_ms(1000) || count % LOSE_EVERY != 0 {
                text += &format!("{arrival}\n");
                taps[arrival.part].receive(&arrival);
            }
        }
        for (part, tap) in taps.iter_mut().enumerate() {
            outward.extend(tap.transmit(now).map(|(to, datagram)| (now + HOP, part, to, datagram)));
        }
        while let Some((_, part, to, datagram)) = outward.pop_front_if(|it| it.0 <= now) {
            match to {
                RELAY => relay.handle_datagram(now, address_at(part, now), &datagram),
                _ => cast.deliver(part, &datagram),
            }
        }
        let at = now + HOP;
        for (part, datagram) in cast.act(now) {
            inward.push_back(Arrival { at, part, from: Side::Client, datagram });
        }
        while let Some(to) = relay.poll_transmit(now, &mut datagram) {
            let (part, datagram) = (part_at(to), datagram.clone());
            inward.push_back(Arrival { at, part, from: Side::Relay, datagram });
        }
    }
    text
}
