//! A scripted player that sets no option for the web. A page and a native bot run the same code.

#[cfg(feature = "bevy")]
pub mod bevy_app;
mod game;
mod offline;
#[cfg(target_family = "wasm")]
mod page;
mod status;

use std::ops::Range;
use std::time::Duration;

pub use game::Mix;
use lockstep_client::{Client, Error, Options, Phase};
pub use offline::{OfflineGame, Souvenirs};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
pub use status::Status;

/// The session that every player joins.
pub const SESSION: &str = "probe";

/// What a player is to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The relay's URL in a page, and its address in a bot.
    pub relay: String,
    /// How many commands it sends, one every 20 frames.
    pub commands: u32,
    /// The size of each command.
    pub command_bytes: usize,
    /// The size of the state, if this player creates the session.
    pub state_bytes: u32,
    /// It gives a relay only 3 s to let it in.
    pub is_impatient: bool,
}

impl Plan {
    /// The client's options.
    pub fn options(&self) -> Options {
        let options = Options::default().settings(self.state_bytes.to_le_bytes());
        if self.is_impatient { options.connect_timeout(Duration::from_secs(3)) } else { options }
    }
}

/// One player of [`Mix`].
#[derive(Debug)]
pub struct Player {
    /// Its client.
    pub client: Client<Mix>,
    /// What it has seen.
    pub status: Status,
    game: Mix,
    command: ByteBuf,
    commands: Range<u32>,
}

impl Player {
    /// Joins the plan's relay.
    pub fn join(plan: &Plan) -> Result<Self, Error> {
        Ok(Self::new(Client::join(&plan.relay, SESSION, plan.options())?, plan))
    }

    /// Plays with this client.
    pub fn new(client: Client<Mix>, plan: &Plan) -> Self {
        let command = ByteBuf::from(game::noise(plan.command_bytes));
        Self {
            client,
            status: Status::default(),
            game: Mix::default(),
            command,
            commands: 0..plan.commands,
        }
    }

    /// Runs the frames that are due.
    pub fn step(&mut self) {
        let Self { client, status, game, command, commands } = self;
        let is_due = commands.start < commands.end && client.frame().0 >= 20 * commands.start;
        if is_due && client.phase() == Phase::Running {
            commands.start += u32::from(client.send_command(command).is_ok());
        }
        let outcome = client.run_frames(game, status::input_of(client));
        while let Some(event) = client.next_event() {
            status.note_event(&event);
        }
        status.note_client(client, outcome.err().as_ref());
        status.commands_run.clone_from(&game.commands_run);
    }
}
