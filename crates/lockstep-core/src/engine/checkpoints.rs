//! Keeps the state of each checksum frame. It is serialized once, when it is final; a predicted one is
//! only saved until then. It is then kept for a while, in case it is needed for a snapshot, an instant
//! replay or a desync report.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::EngineOptions;
use crate::{Checksum, Frame, Simulation};

/// Past this total, older states are dropped, so that a large state with a short checksum interval
/// cannot fill the memory. The newest two are exempt.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// The most checksums that wait to be taken. Past this, the oldest is dropped.
const MAX_UNTAKEN: usize = 1024;

/// The checksum of the confirmed state at a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Checkpoint {
    /// How many frames had been run.
    pub frame: Frame,
    /// The state's checksum.
    pub checksum: Checksum,
}

/// A state in one form or both.
struct Captured<Saved> {
    frame: Frame,
    bytes: Option<Vec<u8>>,
    copy: Option<Saved>,
}

pub(super) struct Checkpoints<Saved> {
    kept_states: usize,
    kept_copies: usize,
    has_started: bool,
    unconfirmed: VecDeque<Captured<Saved>>,
    confirmed: VecDeque<(Frame, Vec<u8>)>,
    copies: VecDeque<(Frame, Saved)>,
    untaken: VecDeque<Checkpoint>,
    spare_bytes: Vec<Vec<u8>>,
    spare_copies: Vec<Saved>,
}

impl<Saved> Checkpoints<Saved> {
    pub(super) fn new(options: &EngineOptions) -> Self {
        Self {
            kept_states: options.kept_states,
            kept_copies: if options.max_prediction_frames > 0 { options.kept_copies } else { 0 },
            has_started: false,
            unconfirmed: VecDeque::new(),
            confirmed: VecDeque::new(),
            copies: VecDeque::new(),
            untaken: VecDeque::new(),
            spare_bytes: Vec::new(),
            spare_copies: Vec::new(),
        }
    }

    /// Keeps a copy of the state before the very first frame, which has no checksum of its own.
    pub(super) fn copy_first(&mut self, frame: Frame, game: &impl Simulation<Saved = Saved>) {
        if !core::mem::replace(&mut self.has_started, true) && self.kept_copies > 0 {
            self.copies.push_back((frame, game.save(None)));
        }
    }

    /// The game has reached the checksum frame `frame`.
    pub(super) fn capture(
        &mut self,
        frame: Frame,
        game: &impl Simulation<Saved = Saved>,
        is_predicted: bool,
    ) {
        let bytes = (!is_predicted).then(|| self.write(|out| game.write_state(out)));
        let needs_copy = is_predicted || self.kept_copies > 0;
        let copy = needs_copy.then(|| game.save(self.spare_copies.pop()));
        self.unconfirmed.push_back(Captured { frame, bytes, copy });
    }

    /// Forgets the states that a rollback to `frame` undoes.
    pub(super) fn rewind(&mut self, frame: Frame) {
        while let Some(undone) = self.unconfirmed.pop_back_if(|it| it.frame > frame) {
            self.spare_bytes.extend(undone.bytes);
            self.spare_copies.extend(undone.copy);
        }
    }

    pub(super) fn confirm(&mut self, game: &mut impl Simulation<Saved = Saved>, confirmed: Frame) {
        while let Some(Captured { frame, bytes, mut copy }) =
            self.unconfirmed.pop_front_if(|it| it.frame <= confirmed)
        {
            let state = bytes.unwrap_or_else(|| {
                let copy = copy.as_mut().expect("a state is captured in at least one form");
                self.write(|out| write_saved(game, copy, out))
            });
            if self.untaken.len() == MAX_UNTAKEN {
                self.untaken.pop_front();
            }
            self.untaken.push_back(Checkpoint { frame, checksum: Checksum::of(&state) });

            let most = (MAX_KEPT_BYTES / state.len().max(1)).max(2);
            self.confirmed.push_back((frame, state));
            trim(&mut self.confirmed, self.kept_states.min(most), &mut self.spare_bytes);
            self.copies.extend(copy.map(|copy| (frame, copy)));
            trim(&mut self.copies, self.kept_copies.min(most), &mut self.spare_copies);
        }
    }

    pub(super) fn take_until(&mut self, frame: Frame) -> Option<Checkpoint> {
        self.untaken.pop_front_if(|checkpoint| checkpoint.frame <= frame)
    }

    pub(super) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        let index = self.confirmed.binary_search_by_key(&frame, |(at, _)| *at).ok()?;
        Some(&self.confirmed[index].1)
    }

    pub(super) fn kept_states(&self) -> impl Iterator<Item = (Frame, &[u8])> {
        self.confirmed.iter().map(|(frame, state)| (*frame, state.as_slice()))
    }

    pub(super) fn take_copy(&mut self, frame: Frame) -> Option<Saved> {
        let index = self.copies.iter().position(|(at, _)| *at == frame)?;
        self.copies.remove(index).map(|(_, copy)| copy)
    }

    fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut state = self.spare_bytes.pop().unwrap_or_default();
        state.clear();
        write(&mut state);
        state
    }
}

fn trim<T>(states: &mut VecDeque<(Frame, T)>, keep: usize, spare: &mut Vec<T>) {
    spare.extend(states.drain(..states.len().saturating_sub(keep)).map(|(_, state)| state));
}

/// Serializes `saved`, and leaves it and the game as they were.
fn write_saved<S: Simulation>(game: &mut S, saved: &mut S::Saved, out: &mut Vec<u8>) {
    if let Some(bytes) = game.as_bytes(saved) {
        out.extend_from_slice(bytes);
    } else if game.swap(saved) {
        game.write_state(out);
        game.swap(saved);
    } else {
        let current = game.save(None);
        game.load(saved);
        game.write_state(out);
        game.load(&current);
    }
}
