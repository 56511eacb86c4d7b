//! The local players: what they hold, the frames that it is stamped for, and the stream that takes
//! those stamps to the relay.

use lockstep_core::{CommandError, Frame, Rate, Slot, SlotSet, Stamper, Status};
use lockstep_proto::history::{BatchWriter, History};
use lockstep_proto::limits::{MAX_BATCH_BYTES, link_pace};
use lockstep_proto::wire::{Rest, ToRelay};
use lockstep_proto::{Adapter, Game, Rules, Runner};

use crate::Error;
use crate::connection::{InputStream, LinkState, Uplink};
use crate::direct::Outgoing;

struct Local<G: Game> {
    slot: Slot,
    stamper: Stamper,
    latest: G::Input,
    /// All that was read since the last stamp, merged.
    unstamped: Option<G::Input>,
    /// The last input that was found to decode, which is not tried again since that may allocate.
    readable: Vec<u8>,
}

/// The slots keep step: they are stamped and sent for the same frames.
pub(super) struct LocalInput<G: Game> {
    players: Vec<Local<G>>,
    bytes: Vec<u8>,
}

impl<G: Game> LocalInput<G> {
    pub(super) fn new(slots: SlotSet, rules: &Rules) -> Self {
        let local = |slot| {
            let stamper = Stamper::new(rules.commands, rules.sim_rate_hz);
            let readable = Vec::with_capacity(rules.max_input_bytes as usize);
            Local { slot, stamper, latest: G::Input::default(), unstamped: None, readable }
        };
        Self { players: slots.iter().map(local).collect(), bytes: Vec::new() }
    }

    /// Gives the game the stamps, which it runs on until the relay has published them.
    pub(super) fn propose(&self, runner: &mut Runner<G>) {
        for local in &self.players {
            runner.propose(local.slot, &local.stamper);
        }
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
    pub(super) fn take(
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

    /// Drops what has been merged since the last stamp, such as a button that was only tapped.
    pub(super) fn forget_taps(&mut self) {
        for local in &mut self.players {
            local.unstamped = None;
        }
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
        for local in &mut self.players {
            local.stamper.fill(end, &[]);
        }
    }

    /// Stamps what is held for the frame that is `delay_frames` after `current`.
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

    /// Stamps further frames, up to `end`, for as long as commands are waiting for one.
    pub(super) fn stamp_waiting_commands(&mut self, end: Frame, adapter: &Adapter<G>) {
        while let Some(frame) = self.next_frame().filter(|&frame| frame < end)
            && self.players.iter().any(|local| local.stamper.has_unstamped_commands())
        {
            self.stamp(frame, 0, adapter);
        }
    }

    /// Whether any command has yet to be published.
    pub(super) fn has_commands(&self) -> bool {
        self.players.iter().any(|local| local.stamper.has_commands())
    }

    /// Drops the stamps that the history has settled. A command that was sent and came late is left to
    /// the relay, which puts it on the player's next own frame. Only if that frame lacks it too, as with
    /// a relay of the first release, is it sent again.
    pub(super) fn acknowledge(&mut self, history: &History, link: &LinkState) {
        for local in &mut self.players {
            let track = history.track(local.slot);
            // After a move, a snapshot can bring a history that ends before inputs which the old relay had published.
            if track.end() < local.stamper.next_frame() && local.stamper.get(track.end()).is_none()
            {
                local.stamper.withdraw();
            }
            let is_late = track.last().status() == Status::Substituted;
            let stream = link.outgoing.as_ref().filter(|_| is_late);
            let sent_until = stream.map_or(Frame::ZERO, |stream| stream.next);
            local.stamper.acknowledge_with_late(track.end(), track.next_command(), sent_until);
        }
    }

    /// Takes back every stamp that has not been published. Its commands are stamped again.
    pub(super) fn withdraw(&mut self) {
        for local in &mut self.players {
            local.stamper.withdraw();
        }
    }

    /// Has a player's link repeat what it has sent if the next input is overdue.
    pub(super) fn set_link_pace(&self, uplink: &mut Uplink, state: &LinkState, rate: Rate) {
        let is_sending = state.clock.is_some() && !self.players.is_empty();
        if let Some(link) = uplink.link_mut().filter(|_| is_sending) {
            link.set_pace(link_pace(rate, state.hold_frames));
        }
    }

    /// Whether there are more than `hold_frames` unsent stamps.
    pub(super) fn is_send_due(
        &self,
        link: &mut LinkState,
        history: &History,
        hold_frames: u32,
    ) -> bool {
        let Some(first) = self.players.first() else { return false };
        let (published, end) = (history.track(first.slot).end(), first.stamper.next_frame());
        // The relay has substituted frames that were never sent, so the stream starts again after them.
        link.outgoing.take_if(|stream| stream.next < published);
        end.since(link.outgoing.as_ref().map_or(published, |stream| stream.next)) > hold_frames
    }

    /// Sends the unsent stamps, and copies them to `hints`.
    pub(super) fn send(
        &mut self,
        uplink: &mut Uplink,
        link: &mut LinkState,
        history: &History,
        rules: &Rules,
        delay_frames: u32,
        mut hints: Option<&mut Outgoing>,
    ) {
        let Some(first) = self.players.first() else { return };
        let (published, end) = (history.track(first.slot).end(), first.stamper.next_frame());
        if link.told_delay != Some(delay_frames) {
            link.told_delay = Some(delay_frames);
            uplink.queue(&ToRelay::Delay { frames: delay_frames });
        }
        let stream = link.outgoing.get_or_insert_with(|| {
            uplink.queue(&ToRelay::Seek { frame: published });
            InputStream { writer: BatchWriter::new(self.players.len()), next: published }
        });
        while stream.next < end {
            let batch_end = end.min(stream.next + rules.max_batch_frames);
            while stream.next < batch_end && stream.writer.pending_bytes() < MAX_BATCH_BYTES {
                let stamps = self.players.iter().filter_map(|local| local.stamper.get(stream.next));
                for (index, stamp) in stamps.clone().enumerate() {
                    stream.writer.push(index, stamp);
                }
                if let Some(hints) = &mut hints {
                    hints.push(stream.next, stamps);
                }
                stream.next += 1;
            }
            stream.writer.finish(&mut self.bytes);
            uplink.tell(&ToRelay::Inputs { batch: Rest(&self.bytes) });
        }
    }
}
