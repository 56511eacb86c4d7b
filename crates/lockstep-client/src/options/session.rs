//! The options that give a session a roster, and say what its members may do.

use std::time::Duration;

use lockstep_core::Slot;
use lockstep_proto::{Chat, Kicks, Policy, Who};

use super::Options;
use crate::Save;

/// Any of these, unless it is set to its default, gives a session that this client creates a
/// [roster](crate::Client::roster). Release 0.1.0 can neither host nor enter such a session. Apart from the first two, they count only for the
/// session's creator, so give every player the same.
impl Options {
    /// Opaque bytes that every member and the game get, such as a name and a character. A client has at
    /// most 1,024 of them; or with more than 8 slots, 8,192 divided by their number. Default: none.
    pub fn player_data(mut self, data: impl Into<Vec<u8>>) -> Self {
        self.player_data = Some(data.into());
        self.with_roster()
    }

    /// The slot to take if it is free. Default: the player's own in the save that the session starts
    /// from, and otherwise the lowest free one.
    pub fn slot(mut self, slot: Slot) -> Self {
        self.slot = Some(slot);
        self.with_roster()
    }

    /// Has the first match start only when the host [says so](crate::Client::start_match), and lets the
    /// host kick until then. Default off: it also starts once every slot has a player who is ready.
    pub fn lobby(self, on: bool) -> Self {
        self.allow(|policy| policy.lobby = on)
    }

    /// The time from the start to the first frame, up to a minute. Default: the relay's, which is 0.5 s.
    pub fn countdown(self, countdown: Duration) -> Self {
        self.allow(|policy| policy.countdown_ms = Some(millis(countdown)))
    }

    /// Who may send [messages](crate::Client::send_message). Default: nobody.
    pub fn chat(self, chat: Chat) -> Self {
        self.allow(|policy| policy.chat = chat)
    }

    /// Who may [pause](crate::Client::pause), how often each player may in one match, and how long a
    /// pause lasts if nobody ends it, from a second to an hour. Default: nobody.
    pub fn pauses(self, by: Who, per_player: u32, longest: Duration) -> Self {
        let (per_player, longest) =
            if by == Who::Nobody { (0, Duration::ZERO) } else { (per_player, longest) };
        self.allow(|policy| {
            (policy.pause_by, policy.pauses_per_player) = (by, per_player);
            policy.max_pause_ms = millis(longest);
        })
    }

    /// Who may [change the speed](crate::Client::set_speed_percent). Default: nobody.
    pub fn speed_changes(self, by: Who) -> Self {
        self.allow(|policy| policy.speed_by = by)
    }

    /// Who may [kick](crate::Client::kick). Default: nobody, except for the host of a [lobby](Options::lobby).
    pub fn kicks(self, by: Kicks) -> Self {
        self.allow(|policy| policy.kicks = by)
    }

    /// Lets newcomers take empty and released slots while the match runs. The game learns of each from
    /// [`Step::joined`](crate::Step::joined). It turns snapshots on, if the relay has checksums. Default off.
    pub fn drop_in(self, on: bool) -> Self {
        self.allow(|policy| policy.drop_in = on)
    }

    /// Keeps the members in the session once the game has an [outcome](crate::Game::outcome), for a
    /// [rematch](crate::Client::rematch). Default off: each client then leaves.
    pub fn rematch(self, on: bool) -> Self {
        self.allow(|policy| policy.rematch = on)
    }

    /// Starts the match from a save or a custom map, online or offline. The relay hands its state to the
    /// other members. A save also sets the players, rate, pacing, settings and policy that it was played
    /// with, so change those after this call.
    pub fn start_from(mut self, save: Save) -> Self {
        if let Some(played) = save.played() {
            self.wish_for(&played.info);
            self.policy = Some(played.policy);
        }
        self.save = Some(save);
        self.with_roster()
    }

    fn with_roster(mut self) -> Self {
        self.policy.get_or_insert_default();
        self
    }

    /// An option that is set to its default leaves a plain session plain.
    fn allow(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = self.policy.unwrap_or_default();
        change(&mut policy);
        if self.policy.is_some() || policy != Policy::default() {
            self.policy = Some(policy);
        }
        self
    }
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
