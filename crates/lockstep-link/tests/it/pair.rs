//! The fixture: two links, the faulty wire from each, and a clock that jumps to the next event.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectionId, Connector, Link, Listener, MAX_DATAGRAM_BYTES, SecretKey};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub(crate) const VERSION: u16 = 3;
pub(crate) const ID: ConnectionId = ConnectionId::new(0x0123_4567);
pub(crate) const CLIENT: &str = "192.0.2.1:5000";
pub(crate) const SERVER: &str = "192.0.2.2:7777";

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

pub(crate) fn key() -> SecretKey {
    SecretKey::from_secret([7; 32])
}

pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

pub(crate) fn request(connector: &mut Connector, now: Time) -> Vec<u8> {
    let mut datagram = Vec::new();
    connector.poll_transmit(now, &mut datagram).expect("a request is due");
    datagram
}

/// The client's link and the server's, after a handshake without faults.
pub(crate) fn connect(client: SocketAddr, server: SocketAddr) -> (Link, Link) {
    let now = Time::ZERO;
    let mut listener = Listener::new(&key(), VERSION, [1; 32]);
    let mut connector = Connector::new(server, VERSION, None, [2; 32]);
    let mut exchange = || {
        let request = request(&mut connector, now);
        let (reply, link) = listener.receive(now, client, &request, || Ok(ID)).unwrap();
        (connector.receive(now, &reply), link)
    };
    exchange();
    let (client, server) = exchange();
    (client.unwrap().unwrap().0, server.unwrap())
}

/// One direction of the network.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Wire {
    pub(crate) latency: Duration,
    /// Each datagram takes up to this much longer, so they overtake each other.
    pub(crate) jitter: Duration,
    pub(crate) loss_percent: u32,
    pub(crate) duplicate_percent: u32,
    /// A bottleneck with an endless queue.
    pub(crate) bytes_per_second: Option<u64>,
    pub(crate) cut_until: Time,
}

impl Wire {
    pub(crate) fn with_round_trip(millis: u64) -> Self {
        Self { latency: ms(millis) / 2, ..Self::default() }
    }
}

pub(crate) struct Sent {
    pub(crate) at: Time,
    pub(crate) len: usize,
}

pub(crate) struct End {
    pub(crate) link: Link,
    pub(crate) address: SocketAddr,
    /// The wire that leads away from this end.
    pub(crate) wire: Wire,
    pub(crate) sent: Vec<Sent>,
    pub(crate) is_reading: bool,
    pub(crate) inbox: Vec<(Time, Vec<u8>)>,
    busy_until: Time,
}

impl End {
    pub(crate) fn send_now(&mut self, message: &[u8]) {
        self.link.send(message);
        self.link.flush();
    }

    pub(crate) fn messages(&self) -> Vec<&[u8]> {
        self.inbox.iter().map(|(_, message)| message.as_slice()).collect()
    }

    pub(crate) fn sent_bytes(&self) -> usize {
        self.sent.iter().map(|sent| sent.len).sum()
    }
}

pub(crate) struct Pair {
    pub(crate) now: Time,
    pub(crate) client: End,
    pub(crate) server: End,
    /// By arrival and a serial number: the source, the destination and the datagram.
    in_flight: BTreeMap<(Time, u64), (SocketAddr, SocketAddr, Vec<u8>)>,
    serial: u64,
    rng: ChaCha8Rng,
}

impl Pair {
    pub(crate) fn new(seed: u64, wire: Wire) -> Self {
        let (client, server) = connect(address(CLIENT), address(SERVER));
        let end = |link, at| End {
            link,
            address: address(at),
            wire,
            sent: Vec::new(),
            is_reading: true,
            inbox: Vec::new(),
            busy_until: Time::ZERO,
        };
        Self {
            now: Time::ZERO,
            client: end(client, CLIENT),
            server: end(server, SERVER),
            in_flight: BTreeMap::new(),
            serial: 0,
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// A pair that has had a second to measure its round trip, with nothing logged yet.
    pub(crate) fn settled(seed: u64, wire: Wire) -> Self {
        let mut pair = Self::new(seed, wire);
        pair.run(ms(1000));
        pair.client.sent.clear();
        pair.server.sent.clear();
        pair
    }

    pub(crate) fn run(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// How long it took for `done` to hold, if it did within `limit`.
    pub(crate) fn run_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> Option<Duration> {
        let start = self.now;
        loop {
            self.deliver();
            self.transmit();
            if done(self) {
                return Some(self.now.since(start));
            }
            let arrival = self.in_flight.keys().next().map_or(Time::NEVER, |(at, _)| *at);
            let next = arrival.min(self.client.link.deadline()).min(self.server.link.deadline());
            if next > start + limit {
                self.now = start + limit;
                return None;
            }
            self.now = self.now.max(next);
        }
    }

    fn deliver(&mut self) {
        let now = self.now;
        while let Some(entry) = self.in_flight.first_entry().filter(|it| it.key().0 <= now) {
            let (from, to, datagram) = entry.remove();
            for end in [&mut self.client, &mut self.server] {
                if end.address == to {
                    end.link.receive(now, from, &datagram);
                }
                while end.is_reading
                    && let Some(message) = end.link.next_message().unwrap()
                {
                    end.inbox.push((now, message.into()));
                }
            }
        }
    }

    fn transmit(&mut self) {
        let (now, mut datagram) = (self.now, Vec::new());
        for end in [&mut self.client, &mut self.server] {
            while let Some(to) = end.link.poll_transmit(now, &mut datagram) {
                let (wire, len) = (end.wire, datagram.len());
                assert!(len <= MAX_DATAGRAM_BYTES);
                end.sent.push(Sent { at: now, len });
                if now < wire.cut_until || self.rng.next_u32() % 100 < wire.loss_percent {
                    continue;
                }
                let micros = wire.bytes_per_second.map_or(0, |rate| len as u64 * 1_000_000 / rate);
                end.busy_until = end.busy_until.max(now) + Duration::from_micros(micros);
                for _ in 0..=u32::from(self.rng.next_u32() % 100 < wire.duplicate_percent) {
                    let jitter = wire.jitter * (self.rng.next_u32() % 1000) / 1000;
                    let arrival = end.busy_until + wire.latency + jitter;
                    self.serial += 1;
                    let flight = (end.address, to, datagram.clone());
                    self.in_flight.insert((arrival, self.serial), flight);
                }
            }
            assert!(end.link.deadline() > now, "a link with nothing to send would spin its owner");
        }
    }
}
