//! The calls that serve the screen and the speakers.

use std::time::Duration;

use lockstep_proto::{Effects, Game, Note};

use super::Client;
use crate::{EffectReport, Frame, Playback, PlaybackError, Rate};

impl<G: Effects> Client<G> {
    /// Takes the reports of the game's [`Effects`], oldest first.
    ///
    /// An effect is reported as predicted when a frame first has it, and later as confirmed or cancelled.
    /// One that a rollback moves by up to 100 ms is still the same effect. A game that is more than half a
    /// second behind catches up in silence, and a resync repeats nothing.
    ///
    /// # Panics
    /// If the effect's type cannot be read without field names.
    pub fn effects(&mut self) -> impl Iterator<Item = EffectReport<G::Effect>> {
        std::iter::from_fn(|| self.next_note().map(|report| report.read::<G>()))
    }
}

impl<G: Game> Client<G> {
    /// The oldest report of an effect, for the testkit.
    #[doc(hidden)]
    pub fn next_note(&mut self) -> Option<EffectReport<Note>> {
        self.cx.effects.pop()
    }

    /// The frame that the match has reached on this machine and its rate, for the testkit. None while the
    /// match is being fetched.
    #[doc(hidden)]
    #[must_use]
    pub fn live_frame(&self) -> Option<(Frame, Rate)> {
        self.state.last_match()?.live_frame()
    }

    /// Changes [`Options::time_budget`](crate::Options::time_budget), as when the display's rate changes.
    pub fn set_time_budget(&mut self, budget: Option<Duration>) {
        self.cx.options.set_time_budget(budget);
    }

    /// Plays the last `length` of the confirmed match again, for a kill-cam, while the match goes on. `game`
    /// is a second game, which it sets up at the first of those frames.
    ///
    /// It goes back as far as it can, within [`Options::instant_replay`](crate::Options::instant_replay) and
    /// not past the last resync. To get there, it runs the frames since the checksum before.
    ///
    /// # Errors
    /// [`PlaybackError::NothingToReplay`] if the client holds no state to start from, as before the match
    /// and in one without checksums after its first seconds. Otherwise as [`Playback::seek`].
    pub fn instant_replay(
        &self,
        game: &mut G,
        length: Duration,
    ) -> Result<Playback<G>, PlaybackError> {
        let last = self.state.last_match();
        let clip = last.and_then(|it| it.clip_of_last(&self.cx.options, length));
        let (replay, start) = clip.ok_or(PlaybackError::NothingToReplay)?;
        let mut playback = Playback::new(replay, game)?;
        playback.seek(game, start)?;
        Ok(playback)
    }
}
