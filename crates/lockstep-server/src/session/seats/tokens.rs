//! Keeps every connected player supplied with a fresh seat token.

use std::fmt;

use lockstep_core::Time;
use lockstep_proto::MatchInfo;
use lockstep_proto::wire::{Features, Secret, ToClient};

use super::per_player::PerPlayer;
use super::roster::Roster;
use crate::config::millis;
use crate::outbox::Outbox;
use crate::token::{Charter, Claims, Signer, Successors};

/// What a client must bring to enter a session, whichever match it holds.
pub(crate) struct Terms {
    pub(crate) key: String,
    pub(crate) game_version: String,
    pub(crate) features: Features,
}

/// Whoever knows a session's key can join it, so the key is left out.
impl fmt::Debug for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terms").field("game_version", &self.game_version).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(super) struct Tokens {
    renew_at: PerPlayer<Time>,
    pub(super) successors: Successors,
}

impl Tokens {
    pub(super) fn new(slots: usize) -> Self {
        Self { renew_at: PerPlayer::new(slots), successors: Successors::default() }
    }

    /// Makes every token due for renewal.
    pub(super) fn expire_all(&mut self) {
        self.renew_at.clear();
    }

    /// Sends a token to each player who has none, or whose token is halfway through its life.
    pub(super) fn renew(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        signer: &Signer<'_>,
        roster: &Roster,
        terms: &Terms,
        info: &MatchInfo,
    ) {
        for seat in roster.seats() {
            let (Some(player), Some(holder)) = (&seat.player, seat.holder) else { continue };
            if self.renew_at.get(player).is_some_and(|&at| now < at) {
                continue;
            }
            self.renew_at.insert(player, now + millis(signer.lifetime_ms / 2));
            let (key, game_version) = (terms.key.clone(), terms.game_version.clone());
            let token = signer.key.sign(&Claims {
                charter: Charter {
                    info: info.clone(),
                    key,
                    game_version,
                    features: terms.features,
                },
                seat: holder.id,
                slots: seat.slots,
                identity: roster.identities().get(&seat.name).cloned(),
                successors: self.successors.clone(),
                boot: signer.boot,
                expires_unix_ms: signer.unix_ms + u64::from(signer.lifetime_ms),
            });
            out.tell(player.connection, &ToClient::Token { token: Secret(&token) });
        }
    }
}
