//! What all the sessions of a relay share. Only the files that connect a session's parts take this.
//! They hand each part the pieces that it needs.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::PublicKey;
use lockstep_proto::wire::Features;
use rand_chacha::ChaCha20Rng;

use crate::config::Config;
use crate::connections::Connections;
use crate::moves::Moves;
use crate::report::{Events, RelayStats};
use crate::seal_key::SealKey;
use crate::token::{BootId, TokenKey};

pub(crate) struct Context {
    pub(crate) now: Time,
    /// The Unix time at [`Time::ZERO`].
    pub(crate) unix_origin: Duration,
    pub(crate) config: Config,
    /// What the relay can do beyond protocol version 1.
    pub(crate) features: Features,
    pub(crate) connections: Connections,
    pub(crate) public_key: PublicKey,
    pub(crate) token_key: TokenKey,
    pub(crate) seal_key: SealKey,
    pub(crate) boot: BootId,
    pub(crate) moves: Moves,
    pub(crate) rng: ChaCha20Rng,
    pub(crate) stats: RelayStats,
    pub(crate) events: Events,
    /// The relay opens no more sessions.
    pub(crate) is_draining: bool,
    /// The relay opens sessions only for rematches, and for matches that have begun before.
    pub(crate) is_overloaded: bool,
}

impl Context {
    pub(crate) fn unix_ms(&self) -> u64 {
        (self.unix_origin + self.now.since(Time::ZERO)).as_millis() as u64
    }
}
