//! Joins a [`Pilot`] to a client, to make a player that needs no person and heals its own desyncs.

use lockstep_client::{Client, Error, Event, Frame, MatchId, Phase, Save, SaveError};

use crate::{Arena, Flawed, Input, Pilot, Round};

/// A player or spectator without a screen.
#[derive(Debug)]
pub struct Bot {
    client: Client<Flawed>,
    game: Flawed,
    seed: u64,
    /// The match that the pilot and the counts are for.
    played: Option<MatchId>,
    pilot: Pilot,
    last_frame: Frame,
    commands_sent: u32,
    commands_executed: Vec<u32>,
}

impl Bot {
    /// No command is sent this close to the last frame, so that every one has run by then.
    pub const QUIET_FRAMES: u32 = 180;

    /// A bot that plays `game` until `last_frame`.
    #[must_use]
    pub fn new(client: Client<Flawed>, game: Flawed, seed: u64, last_frame: Frame) -> Self {
        let pilot = Pilot::new(seed);
        let (played, commands_sent, commands_executed) = Default::default();
        Self { client, game, seed, played, pilot, last_frame, commands_sent, commands_executed }
    }

    /// Plays the frames that are due. Call it often.
    ///
    /// # Errors
    /// As [`Client::run_frames`].
    pub fn play(&mut self) -> Result<(), Error> {
        self.notice_new_match();
        let input = self.choose();
        let Self { client, game, last_frame, commands_executed, .. } = self;
        client.run_frames_with(game, &[input], |game, pass| {
            // A rollback runs this frame again and overwrites the count, so the final one is right.
            if pass.frame + 1 == *last_frame {
                *commands_executed = count_commands(game.arena());
            }
        })?;
        Ok(())
    }

    /// The next event, which the bot has acted on.
    pub fn next_event(&mut self) -> Option<Event> {
        let event = self.client.next_event()?;
        // Without a snapshot, a resync would run the same flaw again.
        let can_heal = self.client.match_info().is_some_and(|info| info.rules.snapshot_late_join);
        let is_blamed = matches!(event, Event::Desync { blamed, .. } if !(blamed & self.client.slots()).is_empty());
        if (is_blamed && can_heal) || matches!(event, Event::ResyncRequired { .. }) {
            self.client.resync();
        }
        Some(event)
    }

    /// Whether the last frame is confirmed.
    #[must_use]
    pub fn is_done(&self) -> bool {
        self.client.is_running() && self.client.confirmed_frame() >= self.last_frame
    }

    /// The client.
    #[must_use]
    pub fn client(&self) -> &Client<Flawed> {
        &self.client
    }

    /// The client, to leave or record with.
    pub fn client_mut(&mut self) -> &mut Client<Flawed> {
        &mut self.client
    }

    /// Takes a save of the match.
    ///
    /// # Errors
    /// As [`Client::save`].
    pub fn save(&mut self) -> Result<Save, SaveError> {
        self.client.save(&mut self.game)
    }

    /// How many commands the client has taken from this bot in its latest match.
    #[must_use]
    pub fn commands_sent(&self) -> u32 {
        self.commands_sent
    }

    /// How many commands the game has run for each slot. The count stops at the bot's last frame.
    #[must_use]
    pub fn commands_executed(&self) -> Vec<u32> {
        if self.commands_executed.is_empty() {
            count_commands(self.game.arena())
        } else {
            self.commands_executed.clone()
        }
    }

    /// A rematch counts its frames and commands from the start again.
    fn notice_new_match(&mut self) {
        let id = self.client.match_info().map(|info| info.id);
        if self.client.is_running() && id != self.played {
            self.played = id;
            self.pilot = Pilot::new(self.seed);
            self.commands_sent = 0;
            self.commands_executed.clear();
        }
    }

    fn choose(&mut self) -> Input {
        let (Some(slot), Some(info)) = (self.client.slot(), self.client.match_info()) else {
            return Input::default();
        };
        let (arena, frame, rate) = (self.game.arena(), self.client.frame(), info.rules.sim_rate_hz);
        let last_frame = self.last_frame.min(Round::end_frame(info).unwrap_or(Frame::MAX));
        // A bot that is behind adds its backlog, because its command runs at the match's own frame.
        if self.client.phase() == Phase::Running
            && let Some(command) = self.pilot.command(arena, slot, frame, rate)
            && frame + self.client.monitor().backlog_frames + Self::QUIET_FRAMES < last_frame
        {
            self.commands_sent += u32::from(self.client.send_command(&command).is_ok());
        }
        self.pilot.steer(arena, slot, frame)
    }
}

fn count_commands(arena: &Arena) -> Vec<u32> {
    arena.players().iter().map(|player| player.commands).collect()
}
