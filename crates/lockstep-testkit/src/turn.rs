//! What the script that plays every player sees and may do.

use std::fmt;

use lockstep_client::{Client, CommandError, Frame, Game, Slot};
use lockstep_proto::Adapter;

use crate::Rng;
use crate::record::{Command, Record};

/// One local player's chance to act, which comes whenever its game has reached a new frame.
pub struct Turn<'a, G: Game> {
    pub(crate) slot: Slot,
    pub(crate) game: &'a G,
    pub(crate) held: &'a G::Input,
    pub(crate) client: &'a mut Client<G>,
    pub(crate) rng: &'a mut Rng,
    pub(crate) record: &'a mut Record,
    pub(crate) may_command: bool,
}

impl<G: Game> Turn<'_, G> {
    /// The player's slot.
    #[must_use]
    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// The frame that the game is at.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.client.frame()
    }

    /// The game, as the player sees it.
    #[must_use]
    pub fn game(&self) -> &G {
        self.game
    }

    /// What the player has held until now.
    #[must_use]
    pub fn held(&self) -> &G::Input {
        self.held
    }

    /// The peer's own generator.
    pub fn rng(&mut self) -> &mut Rng {
        self.rng
    }

    /// Sends a command, and returns whether the client took it. None is taken while the simulation
    /// finishes, so that all those sent can be accounted for.
    pub fn send_command(&mut self, command: &G::Command) -> bool {
        self.may_command && send(self.client, self.record, self.slot, command).is_ok()
    }
}

impl<G: Game> fmt::Debug for Turn<'_, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("slot", &self.slot)
            .field("frame", &self.frame())
            .finish_non_exhaustive()
    }
}

pub(crate) type Script<'a, G> = dyn FnMut(&mut Turn<'_, G>) -> <G as Game>::Input + 'a;

pub(crate) fn send<G: Game>(
    client: &mut Client<G>,
    record: &mut Record,
    slot: Slot,
    command: &G::Command,
) -> Result<(), CommandError> {
    client.send_command_as(slot, command)?;
    let mut bytes = Vec::new();
    Adapter::<G>::encode_command(command, &mut bytes)?;
    record.commands.push(Command { slot, bytes, published: record.published });
    Ok(())
}
