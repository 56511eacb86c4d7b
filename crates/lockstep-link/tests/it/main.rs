//! Two ends of a link on a seeded network, in virtual time.

mod handshake;
mod lifecycle;
mod live;
mod pair;
mod transfer;
