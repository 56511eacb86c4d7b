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
    /// A bottleneck with an endless queue, unless `max_queue` is set.
    pub(crate) bytes_per_second: Option<u64>,
    pub(crate) max_queue: Option<Duration>,
    /// Each loss takes this many more datagrams with it.
    pub(crate) burst: u32,
    pub(crate) max_datagram_bytes: Option<usize>,
    /// Drops the greetings, so that each end takes the other for release 0.1.0.
    pub(crate) is_first_release: bool,
    pub(crate) cut_until: Time,
}

impl Wire {
    pub(crate) fn with_round_trip(millis: u64) -> Self {
        Self { latency: ms(millis) / 2, ..Self::default() }
    }

    pub(crate) fn with_rate(self, bytes_per_second: u64) -> Self {
        Self { bytes_per_second: Some(bytes_per_second), ..self }
    }

    fn drops(&self, now: Time, datagram: &[u8]) -> bool {
        let is_greeting = datagram.len() == 28 && datagram[0] >> 5 == 1;
        now < self.cut_until
            || self.max_datagram_bytes.is_some_and(|max| datagram.len() > max)
            || (self.is_first_release && is_greeting)
    }
}

/// How a game calls its link: once a frame, and never in between.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Calls {
    pub(crate) interval: Duration,
    /// Each call comes up to this much later.
    pub(crate) jitter: Duration,
    /// How many datagrams its socket holds between two calls.
    pub(crate) socket_datagrams: usize,
}

impl Calls {
    pub(crate) fn per_second(calls: u32) -> Self {
        Self { interval: ms(1000) / calls, jitter: Duration::ZERO, socket_datagrams: 512 }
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
    /// Without it, the end acts at once on every datagram and deadline, as a relay does.
    pub(crate) calls: Option<Calls>,
    next_call: Time,
    socket: Vec<(SocketAddr, Vec<u8>)>,
    busy_until: Time,
    burst_left: u32,
    /// How many datagrams the bottleneck's queue had no room for.
    pub(crate) overflowed: usize,
    /// The longest that a live datagram has waited in that queue.
    pub(crate) worst_wait: Duration,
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

    fn deadline(&self) -> Time {
        if self.calls.is_some() { self.next_call } else { self.link.deadline() }
    }

    fn read_socket(&mut self, now: Time) {
        for (from, datagram) in self.socket.drain(..) {
            self.link.receive(now, from, &datagram);
        }
        while self.is_reading
            && let Some(message) = self.link.next_message().unwrap()
        {
            self.inbox.push((now, message.into()));
        }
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
            calls: None,
            next_call: Time::ZERO,
            socket: Vec::new(),
            busy_until: Time::ZERO,
            burst_left: 0,
            overflowed: 0,
            worst_wait: Duration::ZERO,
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

    /// Has the server send a message of `bytes` every 16 ms, and returns how long each one took.
    pub(crate) fn stream(&mut self, bytes: usize, frames: usize) -> Vec<Duration> {
        let start = self.now;
        for _ in 0..frames {
            self.server.send_now(&vec![0; bytes]);
            self.run(ms(16));
        }
        let mark = self.server.link.mark();
        self.run_until(ms(60_000), |pair| pair.server.link.is_delivered(mark)).expect("it drains");
        let arrivals = &self.client.inbox[self.client.inbox.len() - frames..];
        (0..).zip(arrivals).map(|(frame, (at, _))| at.since(start + ms(16 * frame))).collect()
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
            let next = arrival.min(self.client.deadline()).min(self.server.deadline());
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
                let has_room = end.calls.is_none_or(|it| end.socket.len() < it.socket_datagrams);
                if end.address == to && has_room {
                    end.socket.push((from, datagram.clone()));
                }
                if end.calls.is_none() {
                    end.read_socket(now);
                }
            }
        }
    }

    fn transmit(&mut self) {
        let (now, mut datagram) = (self.now, Vec::new());
        for end in [&mut self.client, &mut self.server] {
            if let Some(calls) = end.calls {
                if now < end.next_call {
                    continue;
                }
                let jitter = calls.jitter * (self.rng.next_u32() % 1000) / 1000;
                end.next_call = now + calls.interval + jitter;
                end.read_socket(now);
            }
            while let Some(to) = end.link.poll_transmit(now, &mut datagram) {
                let (wire, len) = (end.wire, datagram.len());
                assert!(len <= MAX_DATAGRAM_BYTES);
                end.sent.push(Sent { at: now, len });
                if wire.drops(now, &datagram) {
                    continue;
                }
                if end.burst_left > 0 {
                    end.burst_left -= 1;
                    continue;
                }
                if self.rng.next_u32() % 100 < wire.loss_percent {
                    end.burst_left = wire.burst;
                    continue;
                }
                let wait = end.busy_until.since(now);
                if wire.max_queue.is_some_and(|max| wait > max) {
                    end.overflowed += 1;
                    continue;
                }
                if datagram[0] >> 5 == 0 {
                    end.worst_wait = end.worst_wait.max(wait);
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
