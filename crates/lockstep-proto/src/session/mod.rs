//! What a session has around its match: a roster, a host, pauses, messages and an end.
//!
//! The creator's [`Policy`](crate::Policy) says what members may do. They make a [`Request`], and the relay either
//! sends a [`Denial`](crate::Denial) or changes the [`Board`], which every member holds a copy of.

mod allowance;
mod board;
mod permission;
mod request;

pub use allowance::Allowance;
pub use board::{Board, Entrant, Entry, Kick, Pause, SEAL_BYTES, SeatId, Setup, Speed, Stage};
pub use request::{Request, SaveOffer, Voice};
