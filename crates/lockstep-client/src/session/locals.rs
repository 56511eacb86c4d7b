//! The local players: what they hold, their stamps, and the stream that takes those to the relay.

use lockstep_core::{CommandError, Frame, Slot, SlotSet, Stamper, Status};
use lockstep_proto::history::{BatchWriter, History};
use lockstep_proto::wire::{Rest, ToRelay};
use lockstep_proto::{Adapter, Game, Rules};

use crate::Error;
use crate::uplink::Uplink;

/// A batch is cut at about this size.
const MAX_BATCH_BYTES: usize = 8 << 10;

struct Local<G: Game> {
    slot: Slot,
    stamper: Stamper,
    latest: G::Input,
    /// All that was read since the last stamp, merged.
    unstamped: Option<G::Input>,
    /// The last input that was found to decode, which is not tried again since that may allocate.
    readable: Vec<u8>,
}

/// The stream of batches on the current link.
#[derive(Debug)]
struct Stream {
    writer: BatchWriter,
    next: Frame,
}

/// The slots keep step: they are stamped and sent for the same frames.
pub(super) struct Locals<G: Game> {
    players: Vec<Local<G>>,
    stream: Option<Stream>,
    told_delay: Option<u32>,
    bytes: Vec<u8>,
}

impl<G: Game> Locals<G> {
    pub(super) fn new(slots: SlotSet, rules: &Rules) -> Self {
        let local = |slot| {
            let stamper = Stamper::new(rules.commands, rules.sim_rate_hz);
            let readable = Vec::with_capacity(rules.max_input_bytes as usize);
            Local { slot, stamper, latest: G::Input::default(), unstamped: None, readable }
        };
        Self {
            players: slots.iter().map(local).collect(),
            stream: None,
            told_delay: None,
            bytes: Vec::new(),
        }
    }

    pub(super) fn stampers(&self) -> impl Iterator<Item = (Slot, &Stamper)> {
        self.players.iter().map(|local| (local.slot, &local.stamper))
    }

    /// The first frame that has not been stamped; none for a spectator.
    pub(super) fn next_frame(&self) -> Option<Frame> {
        self.players.first().map(|local| local.stamper.next_frame())
    }

    pub(super) fn is_substituted(&self, history: &History) -> bool {
        self.players
            .first()
            .is_some_and(|local| history.track(local.slot).last().status() == Status::Substituted)
    }

    /// Takes what the players hold now.
    pub(super) fn hold(
        &mut self,
        inputs: &[G::Input],
        adapter: &Adapter<G>,
        rules: &Rules,
    ) -> Result<(), Error> {
        if !self.players.is_empty() && inputs.len() != self.players.len() {
            return Err(Error::InputCount { given: inputs.len(), players: self.players.len() });
        }
        let limit = rules.max_input_bytes as usize;
        for (local, input) in self.players.iter_mut().zip(inputs) {
            let merged = local
                .unstamped
                .clone()
                .map_or_else(|| input.clone(), |older| G::merge_inputs(older, input.clone()));
            for candidate in [input].into_iter().chain(local.unstamped.as_ref().map(|_| &merged)) {
                adapter.encode_input(candidate, &mut self.bytes);
                if self.bytes.len() > limit {
                    local.unstamped = None;
                    return Err(Error::InputTooLarge { bytes: self.bytes.len(), limit });
                }
                if self.bytes != local.readable {
                    Adapter::<G>::decode_input(&self.bytes).map_err(Error::InputUnreadable)?;
                    local.readable.clone_from(&self.bytes);
                }
            }
            local.latest.clone_from(input);
            local.unstamped = Some(merged);
        }
        Ok(())
    }

    pub(super) fn forget_taps(&mut self) {
        self.players.iter_mut().for_each(|local| local.unstamped = None);
    }

    pub(super) fn queue_command(
        &mut self,
        slot: Slot,
        command: &G::Command,
    ) -> Result<(), CommandError> {
        let local = self
            .players
            .iter_mut()
            .find(|local| local.slot == slot)
            .ok_or(CommandError::NotPlaying)?;
        Adapter::<G>::encode_command(command, &mut self.bytes)?;
        local.stamper.queue_command(&self.bytes)
    }

    /// Stamps neutral input on the frames before `end`, which no held input can reach in time.
    pub(super) fn fill_neutral(&mut self, end: Frame) {
        self.players.iter_mut().for_each(|local| local.stamper.fill(end, &[]));
    }

    pub(super) fn stamp(&mut self, current: Frame, delay_frames: u32, adapter: &Adapter<G>) {
        for local in self
            .players
            .iter_mut()
            .filter(|local| local.stamper.next_frame() <= current + delay_frames)
        {
            let (mut merged, first) = (local.unstamped.take(), local.stamper.next_frame());
            // A tap counts on one frame, and not on all those that a longer delay has to fill.
            if let Some(merged) = merged.take_if(|_| first < current + delay_frames) {
                adapter.encode_input(&merged, &mut self.bytes);
                local.stamper.fill(first + 1, &self.bytes);
            }
            adapter.encode_input(merged.as_ref().unwrap_or(&local.latest), &mut self.bytes);
            local.stamper.stamp(current, delay_frames, &self.bytes);
        }
    }

    pub(super) fn stamp_waiting_commands(&mut self, end: Frame, adapter: &Adapter<G>) {
        while let Some(frame) = self.next_frame().filter(|&frame| frame < end)
            && self.stampers().any(|(_, stamper)| stamper.has_unstamped_commands())
        {
            self.stamp(frame, 0, adapter);
        }
    }

    pub(super) fn acknowledge(&mut self, history: &History) {
        for local in &mut self.players {
            let track = history.track(local.slot);
            local.stamper.acknowledge(track.end(), track.next_command());
        }
    }

    pub(super) fn withdraw(&mut self) {
        self.players.iter_mut().for_each(|local| local.stamper.withdraw());
    }

    pub(super) fn forget_link(&mut self) {
        (self.stream, self.told_delay) = (None, None);
    }

    /// Sends the unsent stamps, if there are more than `hold_frames` of them.
    pub(super) fn send(
        &mut self,
        uplink: &mut Uplink,
        history: &History,
        rules: &Rules,
        delay_frames: u32,
        hold_frames: u32,
    ) {
        let Some(first) = self.players.first() else { return };
        let (published, end) = (history.track(first.slot).end(), first.stamper.next_frame());
        self.stream.take_if(|stream| stream.next < published);
        if end.since(self.stream.as_ref().map_or(published, |stream| stream.next)) <= hold_frames {
            return;
        }
        if self.told_delay.replace(delay_frames) != Some(delay_frames) {
            uplink.queue(&ToRelay::Delay { frames: delay_frames });
        }
        let stream = self.stream.get_or_insert_with(|| {
            uplink.queue(&ToRelay::Seek { frame: published });
            Stream { writer: BatchWriter::new(self.players.len()), next: published }
        });
        while stream.next < end {
            let batch_end = end.min(stream.next + rules.max_batch_frames);
            while stream.next < batch_end && stream.writer.pending_bytes() < MAX_BATCH_BYTES {
                let stamps = self.players.iter().filter_map(|local| local.stamper.get(stream.next));
                stamps.enumerate().for_each(|(index, stamp)| stream.writer.push(index, stamp));
                stream.next += 1;
            }
            stream.writer.finish(&mut self.bytes);
            uplink.tell(&ToRelay::Inputs { batch: Rest(&self.bytes) });
        }
    }
}
