//! An offline game that is recorded and saved, and then goes on from its save.

use std::error::Error;

use lockstep_client::{Client, Frame, Options, Recording, ReplayBuffer, Save};
use serde::{Deserialize, Serialize};

use crate::Mix;

const FRAMES_EACH: u32 = 70;

/// The files that the first game has left.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Souvenirs {
    /// Its replay.
    pub replay: Vec<u8>,
    /// Its last state.
    pub save: Vec<u8>,
}

/// The first game, and then the second.
#[derive(Debug)]
pub struct OfflineGame {
    client: Client<Mix>,
    game: Mix,
    replay: ReplayBuffer,
    recording: Option<Recording>,
    souvenirs: Souvenirs,
}

impl OfflineGame {
    /// Starts the first game.
    pub fn start() -> Result<Self, Box<dyn Error>> {
        let (mut client, replay) = (Client::offline(Options::default())?, ReplayBuffer::default());
        let recording = Some(client.record(replay.clone())?);
        Ok(Self {
            client,
            game: Mix::default(),
            replay,
            recording,
            souvenirs: Souvenirs::default(),
        })
    }

    /// Runs the frames that are due. Once both games have run theirs, it returns the files.
    pub fn step(&mut self) -> Result<Option<&Souvenirs>, Box<dyn Error>> {
        self.client.run_frames(&mut self.game, crate::status::input_of(&self.client))?;
        let frame = self.client.confirmed_frame();
        if let Some(recording) = self.recording.take_if(|_| frame >= Frame(FRAMES_EACH)) {
            let save = self.client.save(&mut self.game)?.to_bytes();
            let next = Client::offline(Options::default().start_from(Save::parse(&save)?))?;
            (self.client, self.game) = (next, Mix::default());
            recording.finish()?;
            self.souvenirs = Souvenirs { replay: self.replay.to_bytes(), save };
        }
        Ok((frame >= Frame(2 * FRAMES_EACH)).then_some(&self.souvenirs))
    }
}
