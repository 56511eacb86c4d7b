#![doc = include_str!("../README.md")]

mod conditions;
mod host;
mod impaired;
mod invariants;
mod oracle;
mod peer;
mod port;
mod rng;
mod sim;

pub use conditions::Conditions;
pub use impaired::{Impaired, ImpairedHandle};
pub use invariants::Violation;
pub use lockstep_server::Config;
pub use peer::{Peer, PeerId, Turn};
pub use rng::Rng;
pub use sim::Sim;
