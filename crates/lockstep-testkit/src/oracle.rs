//! The truth about a match, found without the engine: a plain loop feeds what the relay published to
//! a fresh game.

use std::time::Duration;

use lockstep_client::{Checksum, Frame, Game, MatchInfo, Slot, SlotSet};
use lockstep_core::{Simulation, SlotInput, Status};
use lockstep_proto::Adapter;
use lockstep_proto::history::{History, JoinError};
use lockstep_proto::replay::Record;
use lockstep_proto::wire::Rest;
use lockstep_server::RelayEvent;

use crate::peer::MAX_HASHED_STATE_BYTES;

/// What the relay has put on record about one match.
#[derive(Debug)]
pub(crate) struct Transcript {
    pub(crate) info: MatchInfo,
    history: History,
    /// The file that a server would have written.
    pub(crate) replay: Vec<u8>,
    /// How a relay's record first failed to carry on from what was on record.
    pub(crate) rewritten: Option<JoinError>,
    pub(crate) started_at: Duration,
    pub(crate) recoveries: Vec<Recovery>,
}

/// A restarted relay took the match up again, from the histories of `slots`.
#[derive(Debug)]
pub(crate) struct Recovery {
    pub(crate) restart: Duration,
    pub(crate) taken_up: Duration,
    pub(crate) slots: SlotSet,
}

/// The match as it must have gone.
#[derive(Debug)]
pub(crate) struct Truth {
    /// By frame. Where the state is large, only checksum frames have one.
    pub(crate) states: Vec<Option<Checksum>>,
    /// By slot, in the order that they ran.
    pub(crate) commands: Vec<Vec<Vec<u8>>>,
    /// By slot: the first frame on which it is gone.
    pub(crate) gone: Vec<Option<Frame>>,
}

impl Transcript {
    pub(crate) fn new(now: Duration, info: &MatchInfo, game_version: &str) -> Self {
        let mut replay = Vec::new();
        Record::Header { info: info.clone(), game_version }.append_to(&mut replay);
        Self {
            info: info.clone(),
            history: History::new(info.rules.players()),
            replay,
            rewritten: None,
            started_at: now,
            recoveries: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, event: &RelayEvent) {
        let record = match event {
            RelayEvent::Inputs { excerpt, .. } => {
                let part = History::from_excerpt(self.info.rules.players(), excerpt)
                    .expect("the relay wrote the excerpt");
                if let Err(error) = self.history.extend(&part) {
                    self.rewrite(error, &part);
                }
                Record::Inputs { excerpt: Rest(excerpt) }
            }
            RelayEvent::Agreed { checkpoint, .. } => Record::Checksum { checkpoint: *checkpoint },
            RelayEvent::MatchEnded { .. } => Record::End,
            _ => return,
        };
        record.append_to(&mut self.replay);
    }

    /// Runs the match on `game`. `live` is what the relay holds now, which is ahead of its record.
    pub(crate) fn truth<G: Game>(
        &self,
        mut game: G,
        live: Option<&History>,
    ) -> Result<Truth, JoinError> {
        let mut history = self.history.clone();
        live.filter(|live| live.complete() > Frame::ZERO)
            .map_or(Ok(()), |live| history.extend(live))?;
        let (players, interval) =
            (self.info.rules.players(), self.info.rules.checksum_interval_frames);
        let mut truth = Truth {
            states: vec![None],
            commands: vec![Vec::new(); players],
            gone: vec![None; players],
        };
        let (mut reader, mut row) =
            (history.reader(Frame::ZERO), vec![SlotInput::default(); players]);
        let (mut adapter, mut state) = (Adapter::default(), Vec::new());

        game.start(&self.info);
        for frame in Frame::ZERO.until(history.complete()) {
            reader.read(&history, frame + 1, |slot, _, input| row[slot.index()].clone_from(input));
            adapter.wrap(&mut game).advance(frame, &row);
            for (slot, input) in Slot::all(players).map(Slot::index).zip(&row) {
                truth.commands[slot].extend(input.commands().map(|(_, command)| command.to_vec()));
                truth.gone[slot] =
                    truth.gone[slot].or((input.status() == Status::Gone).then_some(frame));
            }
            let is_hashed =
                state.len() <= MAX_HASHED_STATE_BYTES || (frame.0 + 1).is_multiple_of(interval);
            truth.states.push(is_hashed.then(|| {
                state.clear();
                game.write_state(&mut state);
                Checksum::of(&state)
            }));
        }
        Ok(truth)
    }

    /// The match goes on as `part` says, so the truth must follow it.
    fn rewrite(&mut self, error: JoinError, part: &History) {
        self.rewritten.get_or_insert(error);
        let JoinError::Conflict(frame) = error else { return };
        let mut kept = History::new(self.info.rules.players());
        self.history.reader(Frame::ZERO).read(
            &self.history,
            frame.min(part.start()),
            |slot, _, input| kept.push(slot, input),
        );
        if kept.extend(part).is_ok() {
            self.history = kept;
        }
    }
}
