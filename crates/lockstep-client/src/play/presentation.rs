//! What a match gives the screen beside its state: effects, and a clip of its last seconds.

use std::time::Duration;

use lockstep_core::{Frame, Rate};
use lockstep_proto::Game;
use lockstep_proto::replay::Replay;

use super::Match;
use super::stage::Stage;
use crate::Options;
use crate::context::Context;
use crate::replay::clip;

impl<G: Game> Match<G> {
    /// The game will run no more frames of this match.
    pub(crate) fn cancel_effects(&mut self, cx: &mut Context) {
        self.effects.cancel_all(&mut cx.effects);
    }

    pub(crate) fn live_frame(&self) -> Option<(Frame, Rate)> {
        (self.stage == Stage::Playing).then(|| (self.pace.clock().head(), self.pace.clock().rate()))
    }

    /// A replay that has as much as possible of the last `length` of the match, and the frame at which that
    /// begins.
    pub(crate) fn clip_of_last(
        &self,
        options: &Options,
        length: Duration,
    ) -> Option<(Replay, Frame)> {
        let (engine, history, rate) =
            (self.runner.engine(), self.history(), self.pace.clock().rate());
        let end = self.confirmed.min(history.complete());
        let start = end - rate.frames_in(length.min(options.instant_replay));

        // From an older state, the game would have to run too far.
        let reach =
            rate.frames_in(options.instant_replay) + self.info.rules.checksum_interval_frames;
        let given = self.resync.given_states().filter(|(frame, _)| end.since(*frame) <= reach);
        let states = given.chain(engine.kept_states());
        let usable = states.filter(|(frame, _)| (history.start()..=end).contains(frame));
        let (from, state) =
            usable.reduce(|best, next| if next.0 <= start { next } else { best })?;

        let file = clip(&self.info, &options.game_version, state, history, from..end);
        Some((Replay::parse(&file).ok()?, start))
    }
}
