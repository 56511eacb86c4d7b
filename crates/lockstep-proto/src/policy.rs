//! What a session's creator lets its members do.

use serde::{Deserialize, Serialize};

use crate::coded_enum::coded_enum;
use crate::limits::{MAX_COUNTDOWN_MS, MAX_PAUSE_MS, MIN_PAUSE_MS};
use crate::{Refusal, RefusalReason};

coded_enum! {
    /// Which players may do something.
    #[derive(Default)]
    pub enum Who {
        /// None of them.
        #[default]
        Nobody = 0 "nobody",
        /// The host alone.
        Host = 1 "host",
        /// Every player.
        Anyone = 2 "anyone",
    }
}

coded_enum! {
    /// Who may kick a player.
    #[derive(Default)]
    pub enum Kicks {
        /// No player may, except for the host of a lobby.
        #[default]
        Nobody = 0 "nobody",
        /// The host.
        Host = 1 "host",
        /// More than half of the players, not counting those who are away or hold the match up.
        Majority = 2 "majority",
        /// Either of those.
        HostOrMajority = 3 "host-or-majority",
    }
}

coded_enum! {
    /// Who may send messages outside the simulation, and to whom.
    #[derive(Default)]
    pub enum Chat {
        /// Nobody.
        #[default]
        Off = 0 "off",
        /// Every member, but a spectator's reach only the other spectators.
        Players = 1 "players",
        /// Every member, and a spectator's reach the players too.
        Everyone = 2 "everyone",
    }
}

/// What a session lets its members do. Its creator chooses it. The default allows nothing.
// Boards, saves and replays hold these fields by position, so a new one needs new versions of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Policy {
    /// The first match starts only when the host says so, and the host may kick in the lobby.
    pub lobby: bool,
    /// The time from the start to the first frame; none for the relay's `start_delay_ms`.
    pub countdown_ms: Option<u32>,
    /// Who may send messages.
    pub chat: Chat,
    /// Who may pause, and end a pause.
    pub pause_by: Who,
    /// How often one player may pause in one match.
    pub pauses_per_player: u32,
    /// How long a pause lasts if nobody ends it.
    pub max_pause_ms: u32,
    /// Who may change the speed.
    pub speed_by: Who,
    /// Who may kick.
    pub kicks: Kicks,
    /// Newcomers can take empty and released slots while the match runs.
    pub drop_in: bool,
    /// The members stay after the match, and can play another.
    pub rematch: bool,
}

impl Policy {
    /// Checks that its times are within their limits.
    ///
    /// # Errors
    /// With the one that is not.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Refusal> {
        if self.pause_by != Who::Nobody && self.max_pause_ms < MIN_PAUSE_MS {
            let detail = format_args!(
                "a pause must be allowed {MIN_PAUSE_MS} ms, not {}",
                self.max_pause_ms
            );
            return Err(Refusal::new(RefusalReason::OptionsNotAllowed, detail));
        }
        let times = [
            ("pause", self.max_pause_ms, MAX_PAUSE_MS),
            ("countdown", self.countdown_ms.unwrap_or(0), MAX_COUNTDOWN_MS),
        ];
        let Some((what, ms, limit)) = times.into_iter().find(|(_, ms, limit)| ms > limit) else {
            return Ok(());
        };
        let detail = format_args!("a {what} lasts at most {limit} ms, not {ms}");
        Err(Refusal::new(RefusalReason::OptionsNotAllowed, detail))
    }
}
