//! What lies between two players: their routers, the way from one to the other, and perhaps a liar.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use lockstep_core::{CommandId, SlotInput, Status};
use lockstep_proto::history::{BatchReader, BatchWriter};
use lockstep_proto::wire::{Rest, ToPlayer};
use lockstep_proto::{DecodeError, DirectPath};

use crate::conditions::{Direction, Leg};
use crate::{Conditions, PeerId, Rng};

/// A symmetric NAT hands out ports from here on, apart from those that the relay sees.
const FIRST_RANDOM_PORT: u16 = 30_000;
const RANDOM_PORTS_PER_PEER: u16 = 200;

/// What a peer's router lets in from other players. None sends a datagram back into its own network.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nat {
    /// Anything that comes to the port which the relay sees, as without a router.
    FullCone,
    /// What comes from an IP address that the peer has sent to.
    AddressRestricted,
    /// What comes from an address and port that the peer has sent to, as on most home routers.
    #[default]
    PortRestricted,
    /// The same, and each destination sees another port, as on many mobile networks.
    Symmetric,
}

/// How a peer's hints differ from the inputs that it gives the relay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Lie {
    /// They hold something else.
    OtherInput,
    /// They claim to be for frames that are so much later.
    Early(u32),
    /// A byte of each is random.
    Noise,
    /// They have a command that it has not given.
    Command,
    /// They hold something else, for frames that lie far ahead, and it says goodbye before those have come.
    HitAndRun,
}

/// A datagram between the networks of two peers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Flight {
    pub(crate) sender: PeerId,
    pub(crate) from: SocketAddr,
    pub(crate) to: SocketAddr,
    pub(crate) datagram: Vec<u8>,
}

/// One peer's router, and its half of the way to any other player.
#[derive(Debug)]
pub(crate) struct Access {
    pub(crate) id: PeerId,
    pub(crate) nat: Nat,
    pub(crate) conditions: Conditions,
    pub(crate) up: Leg,
    pub(crate) down: Leg,
    /// The source that each destination has seen, by the address that the relay saw at the time.
    mappings: BTreeMap<(SocketAddr, SocketAddr), SocketAddr>,
    /// The datagrams and bytes that it has sent to each address.
    pub(crate) sent: BTreeMap<SocketAddr, (u64, u64)>,
    pub(crate) has_lied: bool,
    pub(crate) rng: Rng,
}

impl Access {
    pub(crate) fn new(id: PeerId, mut rng: Rng) -> Self {
        let mut rng = rng.fork().fork();
        Self {
            id,
            nat: Nat::default(),
            conditions: Conditions::default(),
            up: Leg::new(Direction::Up, rng.fork()),
            down: Leg::new(Direction::Down, rng.fork()),
            mappings: BTreeMap::new(),
            sent: BTreeMap::new(),
            has_lied: false,
            rng,
        }
    }

    /// The source of a datagram to `to`, for a peer that the relay sees at `public`.
    pub(crate) fn map(&mut self, public: SocketAddr, to: SocketAddr) -> SocketAddr {
        let own_ports =
            (self.id.0 as u16).wrapping_mul(RANDOM_PORTS_PER_PEER).wrapping_add(FIRST_RANDOM_PORT);
        let random = own_ports.wrapping_add(self.mappings.len() as u16 % RANDOM_PORTS_PER_PEER);
        let port = if self.nat == Nat::Symmetric { random } else { public.port() };
        *self.mappings.entry((public, to)).or_insert(SocketAddr::new(public.ip(), port))
    }

    /// Whether the router passes on a datagram that has come to its address `to`.
    pub(crate) fn admits(&self, public: SocketAddr, from: SocketAddr, to: SocketAddr) -> bool {
        let knows_host =
            || self.mappings.keys().any(|(own, it)| *own == public && it.ip() == from.ip());
        match self.nat {
            _ if from.ip() == public.ip() => false,
            Nat::FullCone => to == public,
            Nat::AddressRestricted => to == public && knows_host(),
            Nat::PortRestricted | Nat::Symmetric => self.mappings.get(&(public, from)) == Some(&to),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Liar {
    pub(crate) lie: Lie,
    pub(crate) slots: usize,
    /// How many it has falsified.
    pub(crate) hints: u32,
    pub(crate) rng: Rng,
}

impl Liar {
    pub(crate) fn falsify(&mut self, hint: &mut Vec<u8>) {
        let Ok(Some(ToPlayer::Hints { is_gaining, mut first, batch })) = ToPlayer::decode(hint)
        else {
            return;
        };
        let mut batch = batch.0.to_vec();
        self.hints += 1;
        match self.lie {
            Lie::OtherInput => self.change_inputs(&mut batch, hold_another),
            Lie::Command => {
                self.change_inputs(&mut batch, |input| input.push_command(CommandId(0), &[0, 0]))
            }
            Lie::HitAndRun if self.hints > 1 => {
                return *hint = ToPlayer::Goodbye { cause: DirectPath::Lost }.to_vec();
            }
            Lie::HitAndRun => {
                self.change_inputs(&mut batch, hold_another);
                first += 30;
            }
            Lie::Early(frames) => first += frames,
            Lie::Noise => {
                let at = self.rng.below(hint.len() as u32) as usize;
                return hint[at] = self.rng.below(256) as u8;
            }
        }
        *hint = ToPlayer::Hints { is_gaining, first, batch: Rest(&batch) }.to_vec();
    }

    fn change_inputs(&self, batch: &mut Vec<u8>, change: fn(&mut SlotInput)) {
        let mut writer = BatchWriter::new(self.slots);
        let outcome = BatchReader::new(self.slots).read(batch, |index, input| {
            let mut input = input.clone();
            change(&mut input);
            writer.push(index, &input);
            Ok::<_, DecodeError>(())
        });
        if outcome.is_ok() {
            writer.finish(batch);
        }
    }
}

fn hold_another(input: &mut SlotInput) {
    let (first, rest) = input.held().split_first().unwrap_or((&0, &[]));
    *input = SlotInput::new(Status::Present, &[&[first ^ 1], rest].concat());
}
