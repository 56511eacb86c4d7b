//! The three libraries behind one interface, each integrated as its own guide says.

mod fortress;
mod ggrs;
mod lockstep;

use anyhow::Result;
pub use lockstep::Member;
use physics::Yard;

use crate::game::{Grind, Input, Kind, Rules};
use crate::port::{Address, Port};
use crate::world::Setup;

/// GGRS and Fortress count the last confirmed frame in their window, so they predict one frame fewer.
const PREDICTION_WINDOW: usize = 8;
const MAX_PREDICTION_FRAMES: u32 = PREDICTION_WINDOW as u32 - 1;
const CHECKSUM_INTERVAL_FRAMES: u32 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Lockstep,
    Ggrs,
    Fortress,
}

impl Library {
    pub const ALL: [Self; 3] = [Self::Lockstep, Self::Ggrs, Self::Fortress];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lockstep => "lockstep",
            Self::Ggrs => "GGRS",
            Self::Fortress => "Fortress",
        }
    }

    pub fn peer(self, setup: &Setup, address: Address, port: Port) -> Result<Box<dyn Peer>> {
        match setup.game {
            Kind::Free => self.peer_for::<()>(setup, address, port),
            Kind::Grind => self.peer_for::<Grind>(setup, address, port),
            Kind::Physics => self.peer_for::<Yard>(setup, address, port),
        }
    }

    fn peer_for<R: Rules>(
        self,
        setup: &Setup,
        address: Address,
        port: Port,
    ) -> Result<Box<dyn Peer>> {
        Ok(match self {
            Self::Lockstep => Box::new(Member::<R>::new(setup, address, port)?),
            Self::Ggrs => Box::new(ggrs::Player::<R>::new(setup, address, port)?),
            Self::Fortress => Box::new(fortress::Player::<R>::new(setup, address, port)?),
        })
    }
}

/// What a library has asked of the game, beyond running each frame once.
#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    pub saves: u64,
    pub loads: u64,
    pub resimulated_frames: u64,
}

pub trait Peer {
    /// Talks to the others before the match, and returns whether this peer could start.
    fn connect(&mut self) -> Result<bool>;

    /// One rendered frame. Returns how many new frames ran. A desync or a lost peer is an error.
    fn tick(&mut self, input: Input) -> Result<u32>;

    /// Whether the library wants the game to tick a little more slowly, for the others to catch up.
    fn is_ahead(&self) -> bool {
        false
    }

    /// Whether the last tick has left a frame that was due unrun. Only lockstep has a clock that says so.
    fn is_late(&self) -> bool {
        false
    }

    fn work(&self) -> Work;
}
