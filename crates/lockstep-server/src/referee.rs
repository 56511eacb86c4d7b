//! Runs a game on the relay's record, to settle votes, donate snapshots and know the result.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lockstep_core::{Checkpoint, Frame};
use lockstep_proto::history::History;
use lockstep_proto::{Game, Hooks, MatchId, Runner, start_game};

use crate::session::RefereeNews;
use crate::{MatchSetup, Relay, RelayEvent};

/// Plays every match of a [`Relay`] on confirmed input, without a thread or a clock.
///
/// Call [`Relay::enable_events`] once. Then give each event of [`Relay::next_event`] to
/// [`Referee::handle`], and [apply](Ruling::apply) its rulings. A game that panics loses its own
/// match's referee, and nothing else.
pub struct Referee<G: Game> {
    new_game: Box<NewGame<G>>,
    matches: HashMap<MatchId, Followed<G>>,
}

type NewGame<G> = dyn FnMut(&MatchSetup) -> Option<G> + Send;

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
        let news = match self.news {
            News::Following(following) => RefereeNews::Following(following),
            News::Checkpoint(checkpoint) => RefereeNews::Checkpoint(checkpoint),
            News::State(frame, ref state) => RefereeNews::State(frame, state.as_deref()),
        };
        relay.hear_referee(self.id, news);
    }

    /// Has the match go on without a referee.
    pub(crate) fn dismissal(id: MatchId) -> Self {
        Self { id, news: News::Following(false) }
    }
}

/// How a match came out, by the referee's own simulation.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MatchResult<G> {
    /// The match, and who played in each slot.
    pub setup: MatchSetup,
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
    /// The match has left for another relay, whose referee judges it from its start.
    #[error("the match has moved to another relay")]
    Moved,
    /// The match starts from a save that the game cannot read.
    #[error("the game cannot read the save that the match starts from")]
    UnreadableSave,
}

impl<G: Game> Referee<G> {
    /// A referee that makes each match's game with `new_game`, and then calls [`Game::start`]. If
    /// `new_game` declines with `None`, as it should for a game version that it cannot play, the
    /// match goes on without a referee and has no result.
    pub fn new(new_game: impl FnMut(&MatchSetup) -> Option<G> + Send + 'static) -> Self {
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
            RelayEvent::MatchStarted { setup } => {
                let state = guarded(|| self.start_game(setup)).transpose()?;
                let setup = setup.clone();
                let Ok(game) = state else {
                    return Some(MatchResult { setup, frame: Frame::ZERO, state });
                };
                self.matches.insert(id, Followed::new(setup, game));
                tell(News::Following(true));
                return None;
            }
            RelayEvent::StartsFrom { state, .. } => {
                let followed = self.matches.get_mut(&id)?;
                Err(guarded(|| followed.start_from(state)).flatten().err()?)
            }
            RelayEvent::Identified { slots, identity, .. } => {
                let identities = &mut self.matches.get_mut(&id)?.setup.identities;
                identities.extend(slots.iter().map(|slot| (slot, identity.clone())));
                return None;
            }
            RelayEvent::Inputs { excerpt, .. } => {
                let followed = self.matches.get_mut(&id)?;
                Err(guarded(|| followed.play(excerpt, &mut tell)).flatten().err()?)
            }
            RelayEvent::StateWanted { frame, .. } => {
                let state =
                    self.matches.get(&id).and_then(|it| it.runner.engine().state_at(*frame));
                tell(News::State(*frame, state.map(Vec::from)));
                return None;
            }
            RelayEvent::MatchEnded { .. } => Ok(()),
            RelayEvent::MatchMoved { .. } => Err(RefereeError::Moved),
            RelayEvent::Agreed { .. } | RelayEvent::Marked { .. } => return None,
        };
        tell(News::Following(false));
        self.matches.remove(&id).map(|followed| followed.into_result(ending))
    }

    /// Stops following a match whose remaining events will not be given, and returns its result.
    pub fn interrupt(&mut self, id: MatchId, rule: impl FnOnce(Ruling)) -> Option<MatchResult<G>> {
        let followed = self.matches.remove(&id)?;
        rule(Ruling::dismissal(id));
        Some(followed.into_result(Err(RefereeError::Interrupted)))
    }

    /// Whether the referee is playing this match: it took it on, and has given no result yet.
    #[must_use]
    pub fn is_following(&self, id: MatchId) -> bool {
        self.matches.contains_key(&id)
    }

    fn start_game(&mut self, setup: &MatchSetup) -> Option<G> {
        let mut game = (self.new_game)(setup)?;
        if !setup.info.starts_from_save() {
            game.start(&setup.info);
        }
        Some(game)
    }
}

/// A game that has panicked is dropped, so nothing sees it half changed.
fn guarded<T>(call_game: impl FnOnce() -> T) -> Result<T, RefereeError> {
    catch_unwind(AssertUnwindSafe(call_game)).map_err(|_| RefereeError::Panicked)
}

/// One match, as far as the record goes.
struct Followed<G: Game> {
    setup: MatchSetup,
    game: G,
    runner: Runner<G>,
    history: History,
    /// The game is set up only once the state of the match's save has come.
    lacks_save: bool,
}

impl<G: Game> Followed<G> {
    fn new(setup: MatchSetup, game: G) -> Self {
        let (rules, first) = (&setup.info.rules, setup.info.first_frame());
        let mut runner = Runner::confirmed_only(rules.players(), rules.checksum_interval_frames);
        runner.restart_at(first);
        let history = History::starting_at(first, rules.players());
        Self { game, runner, history, lacks_save: setup.info.starts_from_save(), setup }
    }

    fn start_from(&mut self, state: &[u8]) -> Result<(), RefereeError> {
        self.lacks_save = false;
        start_game(&mut self.game, &self.setup.info, Some(state))
            .map_err(|_| RefereeError::UnreadableSave)
    }

    fn play(&mut self, excerpt: &[u8], tell: &mut impl FnMut(News)) -> Result<(), RefereeError> {
        if self.lacks_save {
            return Err(RefereeError::MissingInputs);
        }
        let part =
            History::from_excerpt(self.setup.info.rules.players(), excerpt).map_err(missing)?;
        self.history.extend(&part).map_err(missing)?;
        while self.runner.step(&mut self.game, &self.history, Hooks::default()).map_err(missing)? {
            if let Some(checkpoint) = self.runner.take_checkpoint() {
                tell(News::Checkpoint(checkpoint));
            }
        }
        self.history.trim(self.runner.engine().frame());
        Ok(())
    }

    fn into_result(self, ending: Result<(), RefereeError>) -> MatchResult<G> {
        let Self { setup, game, runner, .. } = self;
        MatchResult { setup, frame: runner.engine().frame(), state: ending.map(|()| game) }
    }
}

fn missing<E>(_: E) -> RefereeError {
    RefereeError::MissingInputs
}

impl<G: Game> fmt::Debug for Referee<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Referee").field("matches", &self.matches.len()).finish_non_exhaustive()
    }
}
