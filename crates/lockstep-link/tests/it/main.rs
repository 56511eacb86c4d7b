//! Two ends of a link on a seeded network, in virtual time.

mod backlog;
mod datagram_size;
mod direct;
mod handshake;
mod lifecycle;
mod live;
mod pair;
mod throughput;
mod transfer;
