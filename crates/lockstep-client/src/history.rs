//! The client's copy of the history that the relay has published.

use lockstep_core::{Frame, Slot, SlotInput};
use lockstep_proto::history::{BatchReader, History, JoinError, Track};
use lockstep_proto::wire::{Need, ToRelay};
use lockstep_proto::{DecodeError, MatchInfo};

use crate::Error;
use crate::connection::{LinkState, Uplink};

/// Room for the first minutes, so that a steady frame seldom allocates.
const RESERVED_BYTES_PER_SLOT: usize = 8 << 10;
const MAX_RESERVED_SLOTS: usize = 16;
/// The newest frames are never trimmed, since a snapshot that is on its way needs those after it.
const KEPT_FRAMES: u32 = 4096;

/// The relay's history is not the one that this client holds, from this frame on.
#[derive(Debug)]
pub(crate) struct Conflict(pub(crate) Frame);

#[derive(Debug)]
pub(crate) struct LocalHistory {
    history: History,
    /// The frame of a snapshot that lies outside the history. The next excerpt then takes the place of
    /// the whole history.
    skips_to: Option<Frame>,
}

impl LocalHistory {
    pub(crate) fn new(info: &MatchInfo) -> Self {
        let players = info.rules.players();
        let mut history = History::starting_at(info.first_frame(), players);
        history.reserve(RESERVED_BYTES_PER_SLOT * players.min(MAX_RESERVED_SLOTS));
        Self { history, skips_to: None }
    }

    pub(crate) fn get(&self) -> &History {
        &self.history
    }

    /// The first frame to ask the relay for.
    pub(crate) fn needed_from(&self) -> Frame {
        self.skips_to.unwrap_or_else(|| self.history.complete())
    }

    /// Whether the history has what follows a state at `frame`.
    pub(crate) fn covers(&self, frame: Frame) -> bool {
        self.skips_to.is_none() && (self.history.start()..=self.history.complete()).contains(&frame)
    }

    /// Asks for the inputs that follow a snapshot at `frame`, and leaves out any before it.
    pub(crate) fn skip_to(&mut self, uplink: &mut Uplink, frame: Frame) {
        let is_outside = frame > self.history.complete() || frame <= self.history.start();
        self.skips_to = is_outside.then_some(frame);
        uplink.tell(&ToRelay::Follow { from: frame, need: Need::Inputs });
    }

    /// Takes a batch, and shows each input to `observe`. One that is still on its way from a stream
    /// that was given up is ignored.
    pub(crate) fn append(
        &mut self,
        link: &mut LinkState,
        batch: &[u8],
        mut observe: impl FnMut(Slot, Frame, &SlotInput),
    ) -> Result<(), Error> {
        let Some(stream) = &mut link.incoming else { return Ok(()) };
        let outcome = stream.read(batch, |index, input| {
            let slot = Slot::new(index);
            observe(slot, self.history.track(slot).end(), input);
            self.history.push(slot, input);
            Ok::<_, DecodeError>(())
        });
        outcome.map_err(Error::protocol)
    }

    /// Takes a parcel of history, and asks for what follows it.
    pub(crate) fn catch_up(&mut self, uplink: &mut Uplink, part: History) -> Result<(), Conflict> {
        let from = part.complete();
        self.extend(part)?;
        uplink.tell(&ToRelay::Follow { from, need: Need::Inputs });
        Ok(())
    }

    /// Takes an excerpt, which must agree with the history where the two overlap.
    fn extend(&mut self, part: History) -> Result<(), Conflict> {
        if self.skips_to.take().is_some() {
            self.history = part;
            return Ok(());
        }
        self.history.extend(&part).map_err(|error| match error {
            JoinError::Conflict(frame) => Conflict(frame),
            _ => Conflict(part.start()),
        })
    }

    /// Takes the excerpt from which the relay's batches carry on. It ends where the relay's history
    /// does, so any input that the client holds beyond it is one that the match has lost.
    pub(crate) fn join_stream(
        &mut self,
        link: &mut LinkState,
        part: History,
    ) -> Result<(), Conflict> {
        let has_more = |(ours, theirs): (&Track, &Track)| {
            !theirs.is_gone() && (ours.is_gone() || ours.end() > theirs.end())
        };
        if self.skips_to.is_none() && self.history.tracks().iter().zip(part.tracks()).any(has_more)
        {
            let end = part.complete();
            let differs_from = self.extend(part).err().map(|Conflict(frame)| frame);
            return Err(Conflict(differs_from.unwrap_or(end).min(end)));
        }
        self.extend(part)?;
        link.incoming = Some(BatchReader::after(self.history.tracks().iter().map(Track::last)));
        Ok(())
    }

    /// If the history is larger than `max_bytes`, drops some of what is before `needed`.
    pub(crate) fn trim(&mut self, max_bytes: usize, needed: Frame) {
        let keep = needed.min(self.history.complete() - KEPT_FRAMES);
        self.history.trim_if_larger(max_bytes, keep);
    }
}
