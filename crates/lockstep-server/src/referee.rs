//! Runs a game on the relay's record, to settle votes, donate snapshots and know the result.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lockstep_core::{Checkpoint, Engine, EngineOptions, Frame};
use lockstep_proto::history::{History, Reader};
use lockstep_proto::{Adapter, Game, MatchId, MatchInfo, Rollback};

use crate::{Relay, RelayEvent};

/// Plays every match of a [`Relay`] on confirmed input, without a thread or a clock.
///
/// Call [`Relay::record`] once. Then give each event of [`Relay::poll_event`] to
/// [`Referee::handle`], and [apply](Ruling::apply) its rulings. A game that panics loses its own
/// match's referee, and nothing else.
pub struct Referee<G: Game> {
    new_game: Box<dyn FnMut(&MatchInfo) -> G + Send>,
    matches: HashMap<MatchId, Followed<G>>,
}

/// What a referee tells its relay.
#[derive(Debug)]
#[must_use = "a ruling does nothing until it is applied"]
pub struct Ruling {
    id: MatchId,
    news: News,
}

#[derive(Debug)]
enum News {
    Following(bool),
    Checkpoint(Checkpoint),
    State(Frame, Option<Vec<u8>>),
}

impl Ruling {
    /// The match that the ruling is about.
    #[must_use]
    pub fn match_id(&self) -> MatchId {
        self.id
    }

    /// Tells the relay.
    pub fn apply(self, relay: &mut Relay) {
        match self.news {
            News::Following(following) => relay.set_refereed(self.id, following),
            News::Checkpoint(checkpoint) => relay.referee_checkpoint(self.id, checkpoint),
            News::State(frame, state) => relay.referee_state(self.id, frame, state.as_deref()),
        }
    }
}

/// How a match came out, by the referee's own simulation.
#[non_exhaustive]
pub struct MatchResult<G> {
    /// The match.
    pub info: MatchInfo,
    /// The session's key, which is text from a client.
    pub key: String,
    /// The relay restarted during the match, so its earlier inputs are what its players say they
    /// were, and it may have had a result before.
    pub recovered: bool,
    /// The frame that the referee got to.
    pub frame: Frame,
    /// The state after the match's last frame, or why the referee did not get there.
    pub state: Result<G, RefereeError>,
}

/// Why a referee did not see a match to its end. The match went on without one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RefereeError {
    /// The game panicked.
    #[error("the game panicked")]
    Panicked,
    /// The record lacks frames, as after a restart when no player held the match's start.
    #[error("the record lacks some of the match's inputs")]
    MissingInputs,
    /// The referee fell too far behind, or the server stopped.
    #[error("the referee fell too far behind, or the server stopped")]
    Interrupted,
}

impl<G: Game> Referee<G> {
    /// A referee that makes each match's game with `new_game`, and then calls [`Game::start`].
    pub fn new(new_game: impl FnMut(&MatchInfo) -> G + Send + 'static) -> Self {
        Self { new_game: Box::new(new_game), matches: HashMap::new() }
    }

    /// Takes the relay's next event, and passes what the relay should hear to `rule`. Returns a
    /// match's result once: at its end, or when the referee cannot go on.
    pub fn handle(
        &mut self,
        event: &RelayEvent,
        mut rule: impl FnMut(Ruling),
    ) -> Option<MatchResult<G>> {
        let id = event.match_id();
        let mut tell = |news| rule(Ruling { id, news });
        let ending = match event {
            &RelayEvent::MatchStarted { ref info, ref key, recovered, .. } => {
                let state = guarded(|| self.start_game(info));
                let (info, key) = (info.clone(), key.clone());
                match state {
                    Ok(game) => self.matches.insert(id, Followed::new(info, key, recovered, game)),
                    Err(_) => {
                        return Some(MatchResult {
                            info,
                            key,
                            recovered,
                            frame: Frame::ZERO,
                            state,
                        });
                    }
                };
                tell(News::Following(true));
                return None;
            }
            RelayEvent::Inputs { excerpt, .. } => {
                let followed = self.matches.get_mut(&id)?;
                Err(guarded(|| followed.play(excerpt, &mut tell)).flatten().err()?)
            }
            RelayEvent::StateWanted { frame, .. } => {
                let state = self.matches.get(&id).and_then(|it| it.engine.state_at(*frame));
                tell(News::State(*frame, state.map(Vec::from)));
                return None;
            }
            RelayEvent::MatchEnded { .. } => Ok(()),
            RelayEvent::Agreed { .. } => return None,
        };
        tell(News::Following(false));
        self.matches.remove(&id).map(|followed| followed.into_result(ending))
    }

    /// Stops following a match whose remaining events will not be given, and returns its result.
    /// Tell the relay with [`Relay::set_refereed`].
    pub fn interrupt(&mut self, id: MatchId) -> Option<MatchResult<G>> {
        self.matches.remove(&id).map(|it| it.into_result(Err(RefereeError::Interrupted)))
    }

    fn start_game(&mut self, info: &MatchInfo) -> G {
        let mut game = (self.new_game)(info);
        game.start(info);
        game
    }
}

/// A game that has panicked is dropped, so nothing sees it half changed.
fn guarded<T>(call_game: impl FnOnce() -> T) -> Result<T, RefereeError> {
    catch_unwind(AssertUnwindSafe(call_game)).map_err(|_| RefereeError::Panicked)
}

/// One match, as far as the record goes.
struct Followed<G: Game> {
    info: MatchInfo,
    key: String,
    recovered: bool,
    game: G,
    adapter: Adapter<G>,
    engine: Engine<<G::Rollback as Rollback<G>>::Saved>,
    history: History,
    reader: Reader,
}

impl<G: Game> Followed<G> {
    fn new(info: MatchInfo, key: String, recovered: bool, game: G) -> Self {
        let mut options = EngineOptions::default();
        options.max_prediction_frames = 0;
        options.checksum_interval_frames = info.rules.checksum_interval_frames;
        let history = History::new(info.rules.players());
        Self {
            game,
            adapter: Adapter::default(),
            engine: Engine::new(info.rules.players(), options),
            reader: history.reader(Frame::ZERO),
            history,
            info,
            key,
            recovered,
        }
    }

    fn play(&mut self, excerpt: &[u8], tell: &mut impl FnMut(News)) -> Result<(), RefereeError> {
        let part = History::from_excerpt(self.info.rules.players(), excerpt).map_err(missing)?;
        self.history.extend(&part).map_err(missing)?;
        while self.engine.frame() < self.history.complete() {
            self.reader.feed(&self.history, &mut self.engine).map_err(missing)?;
            if !self.engine.advance(&mut self.adapter.wrap(&mut self.game), |_, _| {}) {
                return Err(RefereeError::MissingInputs);
            }
            if let Some(checkpoint) = self.engine.take_checkpoint() {
                tell(News::Checkpoint(checkpoint));
            }
        }
        self.history.trim(self.engine.frame());
        Ok(())
    }

    fn into_result(self, ending: Result<(), RefereeError>) -> MatchResult<G> {
        let Self { info, key, recovered, game, engine, .. } = self;
        MatchResult { info, key, recovered, frame: engine.frame(), state: ending.map(|()| game) }
    }
}

fn missing(_: impl std::error::Error) -> RefereeError {
    RefereeError::MissingInputs
}

impl<G: Game> fmt::Debug for Referee<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Referee").field("matches", &self.matches.len()).finish_non_exhaustive()
    }
}

/// Whoever knows a session's key can join it, so the key is left out.
impl<G: fmt::Debug> fmt::Debug for MatchResult<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MatchResult")
            .field("id", &self.info.id)
            .field("frame", &self.frame)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
