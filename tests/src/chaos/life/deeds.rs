//! What the members of a session do with it. Many a deed is not allowed at that moment, and is denied.

use lockstep_client::{Denial, MatchId, Phase, Slot, SlotSet};
use lockstep_testkit::PeerId;

use super::{Life, MAX_MEMBERS};
use crate::Order;
use crate::chaos::setup;
use crate::chaos::watched::LAST_ROUND;

/// The key of the session that goes on from a save.
const RESUMED_KEY: &str = "resumed";

#[derive(Debug, Clone, Copy)]
enum Deed {
    Join,
    Watch,
    Rename,
    Unready,
    Ready,
    ChooseSlot,
    SetSettings,
    Start,
    Say,
    Whisper,
    Pause,
    Unpause,
    Speed,
    Kick,
    ServerKick,
    Leave,
    Restart,
    Save,
    LastRound,
    Rematch,
}

/// A message that a client has taken. Its bytes are its place among all of them.
#[derive(Debug)]
pub(super) struct Said {
    pub(super) sender: PeerId,
    pub(super) match_id: Option<MatchId>,
    /// None if it was to all.
    pub(super) to: Option<SlotSet>,
    /// The members who were in the sender's match then.
    pub(super) hearers: Vec<PeerId>,
}

impl Life<'_> {
    /// Has a member do something that suits where it is, and returns a line for the story.
    pub(super) fn act(&mut self) -> Option<String> {
        use Deed::*;
        let members = self.members();
        let id = *members.get(self.rng.below(members.len() as u32) as usize)?;
        let menu: &[Deed] = match self.sim[id].client().phase() {
            Phase::Lobby => &[
                Join,
                Watch,
                Rename,
                Unready,
                Ready,
                Ready,
                ChooseSlot,
                ChooseSlot,
                SetSettings,
                Start,
                Start,
                Start,
                Start,
                Start,
                Say,
                Whisper,
                Kick,
                Leave,
                Restart,
                Rematch,
            ],
            Phase::Paused => &[
                Unpause, Unpause, Unpause, Unpause, Say, Whisper, Save, Join, Watch, Kick, Speed,
                Restart, LastRound,
            ],
            Phase::Over => &[Rematch, Rematch, Rematch, Rematch, Say, Join, Watch, Leave, Restart],
            _ => &[
                Join, Join, Join, Watch, Say, Whisper, Pause, Pause, Pause, Speed, Speed, Kick,
                ServerKick, Leave, Save, LastRound, LastRound, Start,
            ],
        };
        let deed = self.rng.pick(menu);
        let line = match self.perform(id, deed, members.len() < MAX_MEMBERS) {
            Ok(figures) => format!("{deed:?} by {id} {figures}"),
            Err(denial) => format!("{deed:?} by {id} is denied ({denial})"),
        };
        Some(line)
    }

    fn perform(&mut self, id: PeerId, deed: Deed, has_room: bool) -> Result<String, Denial> {
        let slot =
            Slot::new(self.rng.below(self.plan.config.session.players_per_session.into()) as usize);
        let (number, is_sole_player) = (self.rng.below(1000), self.players().len() == 1);
        let client = self.sim[id].client_mut();
        match deed {
            Deed::Join if has_room => {
                match self.resumed.clone().filter(|_| number.is_multiple_of(2)) {
                    Some(options) => _ = self.add_player(RESUMED_KEY, options),
                    None => _ = self.add_player(self.plan.keys[0], self.options.clone()),
                }
            }
            Deed::Watch if has_room => {
                return Ok(format!(
                    "as {}",
                    setup::add_spectator(self.sim, self.plan, &mut self.rng)
                ));
            }
            Deed::Rename => client.set_player_data(format!("renamed {number}"))?,
            Deed::Unready => {
                client.set_unready();
                self.unready.insert(id);
            }
            Deed::Ready => client.set_ready(),
            Deed::ChooseSlot => client.choose_slot(slot)?,
            Deed::SetSettings => client.set_settings(number.to_le_bytes())?,
            Deed::Start => {
                client.start_match()?;
                self.start_called_at = Some(self.sim.now());
            }
            Deed::Say => self.say(id, None)?,
            Deed::Whisper => self.say(id, Some(slot.into()))?,
            Deed::Pause => client.pause()?,
            Deed::Unpause => client.unpause()?,
            Deed::Speed => {
                let percent = self.rng.pick(&[25, 50, 100, 100, 150, 400]);
                client.set_speed_percent(percent)?;
                return Ok(format!("to {percent}%"));
            }
            Deed::Kick => {
                client.kick(slot)?;
                self.note_kick(id, Some(slot));
            }
            Deed::ServerKick if !is_sole_player => {
                let slot = client.slot();
                self.note_kick(id, slot);
                return Ok(format!("{:?}", self.sim.kick(id)));
            }
            Deed::Leave if !is_sole_player => client.leave(),
            Deed::Restart if client.token().is_some() => {
                return Ok(format!("as {}", self.sim.restart(id)));
            }
            Deed::Save if self.resumed.is_none() && has_room => {
                let Ok(save) = self.sim[id].save() else { return Ok("finds no state".into()) };
                let options = self.options.clone().start_from(save);
                self.resumed = Some(options.clone());
                self.add_player(RESUMED_KEY, options);
            }
            Deed::LastRound => return Ok(format!("{:?}", self.call_last_round(id))),
            Deed::Rematch => client.rematch()?,
            _ => return Ok("comes to nothing".into()),
        }
        if matches!(deed, Deed::Ready | Deed::Rematch) {
            self.readied_at.insert(id, self.sim.now());
        }
        Ok(format!("(slot {slot})"))
    }

    fn note_kick(&mut self, asker: PeerId, slot: Option<Slot>) {
        self.kicks.extend(self.match_of(asker).zip(slot));
    }

    pub(super) fn players(&self) -> Vec<PeerId> {
        self.members().into_iter().filter(|&id| !self.sim[id].client().is_spectating()).collect()
    }

    pub(super) fn match_of(&self, id: PeerId) -> Option<MatchId> {
        self.sim[id].client().match_info().map(|info| info.id)
    }

    /// Returns whether the client has taken the order.
    pub(super) fn call_last_round(&mut self, id: PeerId) -> bool {
        self.sim[id].send_command(&Order { number: LAST_ROUND, padding: Vec::new() }).is_ok()
    }

    pub(super) fn say(&mut self, sender: PeerId, to: Option<SlotSet>) -> Result<(), Denial> {
        let (bytes, client) = (self.said.len().to_string(), self.sim[sender].client_mut());
        match to {
            Some(slots) => client.send_message_to(slots, bytes)?,
            None => client.send_message(bytes)?,
        }
        let match_id = self.match_of(sender);
        let hearers = self
            .members()
            .into_iter()
            .filter(|&id| id != sender && self.match_of(id) == match_id)
            .collect();
        self.said.push(Said { sender, match_id, to, hearers });
        Ok(())
    }
}
