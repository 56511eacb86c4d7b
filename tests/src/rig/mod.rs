//! A relay and its clients wired together in memory, without delay or loss. Unlike the simulator it
//! keeps no record, so its memory can be measured, and it takes clients that break the rules.

mod honest;
mod raw;

use std::net::{Ipv6Addr, SocketAddr};
use std::ops::{Index, IndexMut};
use std::time::{Duration, SystemTime};

pub use honest::Honest;
use lockstep_client::{Entry, Options};
use lockstep_core::Time;
use lockstep_server::{Config, Relay, SecretKey};
use lockstep_testkit::Rng;
pub use raw::{Raw, batch, join_request, resume_request, spectate_request};

/// The key of the session that clients enter unless they name another.
pub const KEY: &str = "match";
const STEP: Duration = Duration::from_millis(5);
/// Honest clients share this network. A port is a client's index.
const HONEST_NETWORK: u16 = 0;

/// Names a [`Raw`] client in its [`Rig`], which it indexes.
#[derive(Debug, Clone, Copy)]
pub struct RawId(usize);

/// The relay, its clients and their clock.
#[derive(Debug)]
pub struct Rig {
    /// The relay.
    pub relay: Relay,
    /// The real clients.
    pub honest: Vec<Honest>,
    /// The time on every clock.
    pub now: Time,
    raw: Vec<Raw>,
    rng: Rng,
    datagram: Vec<u8>,
}

impl Rig {
    /// A relay under the default config as `change` leaves it, which must be valid. Its key and its
    /// randomness are the same in every rig.
    pub fn new(change: impl FnOnce(&mut Config)) -> Self {
        Self::with_entropy([2; 32], change)
    }

    /// A later run of the relay of [`Rig::new`].
    pub fn restarted(change: impl FnOnce(&mut Config)) -> Self {
        Self::with_entropy([3; 32], change)
    }

    fn with_entropy(entropy: [u8; 32], change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        change(&mut config);
        let key = SecretKey::from_secret([1; 32]);
        let relay = Relay::new(config, &key, SystemTime::UNIX_EPOCH, entropy).unwrap();
        let (honest, raw, datagram) = Default::default();
        Self { relay, honest, now: Time::ZERO, raw, rng: Rng::new(1), datagram }
    }

    /// Adds a real client.
    pub fn enter(&mut self, entry: Entry<'_>, options: Options) {
        self.honest.push(Honest::new(entry, options, self.rng.fork()));
    }

    /// Adds a raw client on a network of its own, and takes it through the handshake.
    pub fn connect(&mut self) -> RawId {
        self.connect_from(self.raw.len() as u16 + 1)
    }

    /// [`Rig::connect`] from the network with this number, which is not 0.
    pub fn connect_from(&mut self, network: u16) -> RawId {
        self.raw.push(Raw::new(address(network, self.raw.len()), entropy(&mut self.rng)));
        self.settle();
        RawId(self.raw.len() - 1)
    }

    /// Connects a raw client, and has it send `request` as its first message.
    pub fn request(&mut self, request: &lockstep_proto::wire::ToRelay<'_>) -> RawId {
        let id = self.connect();
        self[id].send(request);
        self.settle();
        id
    }

    /// Closes a raw client's link.
    pub fn hang_up(&mut self, id: RawId) {
        let now = self.now;
        self[id].link.iter_mut().for_each(|link| link.close(now));
        self.settle();
    }

    /// Lets `duration` pass.
    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            self.now = end.min(self.now + STEP);
            self.run_honest();
            self.settle();
        }
    }

    /// Calls each real client once.
    pub fn run_honest(&mut self) {
        self.honest.iter_mut().for_each(|honest| honest.run(self.now));
    }

    /// Runs the relay and the raw clients until they have nothing more to send at this moment.
    pub fn settle(&mut self) {
        for (index, honest) in self.honest.iter().enumerate() {
            let from = address(HONEST_NETWORK, index);
            honest.take_sent(|datagram| self.relay.handle_datagram(self.now, from, datagram));
        }
        loop {
            let mut is_quiet = true;
            for raw in &mut self.raw {
                while raw.poll_transmit(self.now, &mut self.datagram) {
                    self.relay.handle_datagram(self.now, raw.address, &self.datagram);
                }
            }
            while let Some(to) = self.relay.poll_transmit(self.now, &mut self.datagram) {
                let index = usize::from(to.port());
                if to == address(HONEST_NETWORK, index) {
                    self.honest.get(index).into_iter().for_each(|it| it.deliver(&self.datagram));
                } else if let Some(raw) = self.raw.get_mut(index) {
                    raw.receive(self.now, &self.datagram);
                    is_quiet = false;
                }
            }
            if is_quiet {
                return;
            }
        }
    }
}

impl Index<RawId> for Rig {
    type Output = Raw;
    fn index(&self, id: RawId) -> &Raw {
        &self.raw[id.0]
    }
}

impl IndexMut<RawId> for Rig {
    fn index_mut(&mut self, id: RawId) -> &mut Raw {
        &mut self.raw[id.0]
    }
}

fn address(network: u16, index: usize) -> SocketAddr {
    (Ipv6Addr::new(0x2001, 0xdb8, 0, network, 0, 0, 0, 1), index as u16).into()
}

fn entropy(rng: &mut Rng) -> [u8; 32] {
    std::array::from_fn(|_| rng.below(256) as u8)
}
