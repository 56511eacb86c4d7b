//! Gives the game a state to go on from: its first, or a snapshot that has arrived because the client
//! has joined late or has asked to resync. A resync that can get no snapshot goes back to the first.

use std::time::Duration;

use lockstep_core::{Checkpoint, Checksum, Frame, StateError, Time};
use lockstep_link::Link;
use lockstep_proto::wire::ToRelay;
use lockstep_proto::{Game, Runner, restore_game};

use crate::connection::{LinkState, Uplink};
use crate::event::Events;
use crate::history::LocalHistory;
use crate::{Error, Event};

/// After this long without a resync, the earlier ones no longer count against the limit.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
enum Step {
    #[default]
    Idle,
    /// Waits for the relay to send a snapshot.
    Heal,
    /// A snapshot has arrived. The game reads it once the history has reached its frame, so that it
    /// has inputs to go on with.
    Adopt(Checkpoint, Vec<u8>),
    /// The match is to be run again from its first frame, if the history proves to go back that far.
    Rerun,
    /// The same, after the client has asked for the match anew because its history did not.
    RerunAfterFetch,
    GiveUp,
}

#[derive(Debug, Default)]
pub(crate) struct Resync {
    step: Step,
    first_frame: Frame,
    /// The state at that frame, once the game has been set up.
    first_state: Option<Vec<u8>>,
    snapshot: Option<(Checkpoint, Vec<u8>)>,
    attempts: u32,
    max_attempts: u32,
    last_attempt: Time,
    /// The game has a new state, and the relay is not known to have heard. Once it has, it drops any doubt about
    /// this seat's earlier checksums. For a late joiner there is none, and that does no harm.
    is_untold: bool,
}

impl Resync {
    pub(crate) fn new(max_attempts: u32, first_frame: Frame) -> Self {
        Self { max_attempts, first_frame, ..Self::default() }
    }

    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.step, Step::Idle)
    }

    /// Whether the game has been set up for this match.
    pub(crate) fn has_first_state(&self) -> bool {
        self.first_state.is_some()
    }

    /// The states that the game was given rather than ran to: its first, and the latest snapshot.
    pub(crate) fn given_states(&self) -> impl Iterator<Item = (Frame, &[u8])> {
        let first = self.first_state.as_deref().map(|state| (self.first_frame, state));
        first
            .into_iter()
            .chain(self.snapshot.as_ref().map(|(at, state)| (at.frame, state.as_slice())))
    }

    /// The snapshot that the game's present state comes from, if any.
    pub(crate) fn adopted(&self) -> Option<Checkpoint> {
        self.snapshot.as_ref().map(|(checkpoint, _)| *checkpoint)
    }

    pub(crate) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.given_states().find(|(at, _)| *at == frame).map(|(_, state)| state)
    }

    /// The game has just been set up.
    pub(crate) fn keep_first_state(&mut self, game: &impl Game) {
        game.write_state(self.first_state.insert(Vec::new()));
    }

    /// Starts a resync, and returns whether it did. With `asks_relay` it asks for a snapshot, and
    /// otherwise it runs the match again.
    pub(crate) fn begin(&mut self, now: Time, link: &mut LinkState, asks_relay: bool) -> bool {
        if !self.is_idle() {
            return false;
        }
        let earlier = if now >= self.last_attempt + FORGOTTEN_AFTER { 0 } else { self.attempts };
        (self.attempts, self.last_attempt) = (earlier.saturating_add(1), now);
        link.has_asked_to_heal = false;
        let may_try = self.attempts <= self.max_attempts;
        self.step = match (may_try, asks_relay) {
            (false, _) => Step::GiveUp,
            (true, true) => Step::Heal,
            (true, false) => Step::Rerun,
        };
        may_try
    }

    /// Keeps a snapshot until [`Resync::poll`] can give it to the game.
    pub(crate) fn take_snapshot<G: Game>(
        &mut self,
        uplink: &mut Uplink,
        link: &LinkState,
        history: &mut LocalHistory,
        runner: &mut Runner<G>,
        checkpoint: Checkpoint,
        state: Vec<u8>,
    ) {
        self.step = Step::Adopt(checkpoint, state);
        // A client that is catching up will not get the frames before the snapshot, so its old state
        // has nothing to go on with. One that is on the live stream has them all.
        if !link.is_live() {
            runner.halt();
            history.skip_to(uplink, checkpoint.frame);
        }
    }

    /// The history has been discarded, so a snapshot that was waiting for it is of no use.
    pub(crate) fn forget_history(&mut self) {
        if matches!(self.step, Step::Adopt(..)) {
            self.step = Step::Idle;
        }
    }

    pub(crate) fn handle_cannot_heal(&mut self, link: &LinkState) {
        if matches!(self.step, Step::Heal) && link.has_asked_to_heal {
            self.step = Step::Rerun;
        }
    }

    /// Whether a halted game needs the match anew, as a newcomer gets it, because the client's history
    /// does not go back to the start and the relay's may. It is true once for a resync.
    pub(crate) fn take_need_to_start_over(
        &mut self,
        link: &LinkState,
        history: &LocalHistory,
        is_halted: bool,
    ) -> bool {
        let lacks_start = link.is_live() && history.get().start() > self.first_frame;
        let is_needed = matches!(self.step, Step::Rerun) && is_halted && lacks_start;
        if is_needed {
            self.step = Step::RerunAfterFetch;
        }
        is_needed
    }

    /// Takes the next step, and returns whether the game has a new state.
    pub(crate) fn poll<G: Game>(
        &mut self,
        uplink: &mut Uplink,
        events: &mut Events,
        link: &mut LinkState,
        history: &LocalHistory,
        runner: &mut Runner<G>,
        game: &mut G,
    ) -> Result<bool, Error> {
        let (is_live, start) = (link.is_live(), history.get().start());
        let resumed = match &self.step {
            Step::Heal if is_live && !link.has_asked_to_heal => {
                uplink.tell(&ToRelay::Heal);
                link.has_asked_to_heal = true;
                None
            }
            Step::Adopt(checkpoint, state) if history.covers(checkpoint.frame) => {
                adopt(game, checkpoint.checksum, state)?;
                Some((checkpoint.frame, Event::ResumedFromSnapshot { frame: checkpoint.frame }))
            }
            Step::Rerun | Step::RerunAfterFetch if is_live && start == self.first_frame => {
                if let Some(state) = &self.first_state {
                    restore_game(game, state)?;
                }
                Some((self.first_frame, Event::ResumedFromStart))
            }
            Step::Adopt(checkpoint, _) if is_live && checkpoint.frame < start => {
                return self.fail(events, runner.is_halted());
            }
            Step::Rerun | Step::RerunAfterFetch if is_live => {
                return self.fail(events, runner.is_halted());
            }
            Step::GiveUp => return self.fail(events, runner.is_halted()),
            _ => None,
        };
        let has_new_state = resumed.is_some();
        if let Some((frame, event)) = resumed {
            runner.restart_at(frame);
            events.push(event);
            self.snapshot = match std::mem::take(&mut self.step) {
                Step::Adopt(checkpoint, state) => Some((checkpoint, state)),
                _ => None,
            };
            (self.is_untold, link.healed_mark) = (true, None);
        }
        if self.is_untold && is_live {
            self.tell(uplink, link);
        }
        Ok(has_new_state)
    }

    /// Whether the game has a new state of which the relay may not have heard, and will not on this link so far.
    pub(crate) fn is_news_to_relay(&self, link: &LinkState) -> bool {
        self.is_untold && link.healed_mark.is_none()
    }

    /// Says once on each link that the game has a new state, until one has delivered that.
    fn tell(&mut self, uplink: &mut Uplink, link: &mut LinkState) {
        let mark = *link.healed_mark.get_or_insert_with(|| {
            uplink.queue(&ToRelay::Healed);
            uplink.link().map_or(0, Link::mark)
        });
        let is_delivered = uplink.link().is_some_and(|it| it.is_delivered(mark));
        self.is_untold = uplink.online().is_some() && !is_delivered;
    }

    /// A game that is only blamed may play on. One that is halted cannot.
    fn fail(&mut self, events: &mut Events, is_halted: bool) -> Result<bool, Error> {
        self.step = Step::Idle;
        events.push(Event::ResyncFailed);
        if is_halted { Err(Error::ResyncFailed) } else { Ok(false) }
    }
}

/// Gives the game a snapshot, and checks that it then writes the state that was agreed on.
fn adopt<G: Game>(game: &mut G, agreed: Checksum, state: &[u8]) -> Result<(), StateError> {
    restore_game(game, state)?;
    let mut written = Vec::with_capacity(state.len());
    game.write_state(&mut written);
    if Checksum::of(&written) == agreed {
        return Ok(());
    }
    let place = G::differences(state, &written).first().map(ToString::to_string);
    let place = place.unwrap_or_default();
    Err(StateError::new(format_args!(
        "the game does not write back the snapshot that it read ({place})"
    )))
}
