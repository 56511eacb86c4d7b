#![doc = include_str!("../README.md")]

mod check;
mod conditions;
mod direct;
mod healing;
mod hearing;
mod host;
mod impaired;
mod machine;
mod oracle;
mod peer;
mod port;
mod progress;
mod record;
mod rng;
mod sim;
mod tape;
mod transcript;
mod turn;
mod violation;

pub use conditions::Conditions;
#[doc(hidden)]
pub use direct::Lie;
pub use direct::Nat;
pub use host::Site;
pub use impaired::{Impaired, ImpairedHandle};
pub use lockstep_server::{
    Config, EndMatchError, KickError, Preset, Relay, SessionConfig, TieBreaker,
};
pub use peer::{Cut, Peer, PeerId};
pub use rng::Rng;
pub use sim::Sim;
pub use turn::Turn;
pub use violation::Violation;
