//! The transfer being sent, in whichever form the peer understands.

use std::sync::Arc;
use std::time::Duration;

use lockstep_core::Time;

use super::ordered::{self, CHUNK_OVERHEAD_BYTES};
use super::sender::Sender;
use super::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, Progress};
use crate::datagram_size::Repeat;
use crate::delivery::{Receipt, Turn};
use crate::extension::Extension;
use crate::framing;

#[derive(Debug)]
enum Form {
    /// Nothing has been sent, so the form is still open.
    Waiting,
    Pieces(Box<Sender>),
    Ordered(Box<ordered::Sender>),
}

#[derive(Debug)]
struct Running {
    message: Arc<[u8]>,
    chunk_bytes: usize,
    form: Form,
}

#[derive(Debug, Default)]
pub(crate) struct Outgoing {
    /// The ID of the latest transfer. The first has the ID 1.
    id: u8,
    running: Option<Running>,
    is_extended: bool,
}

impl Outgoing {
    pub(crate) fn start(&mut self, message: Arc<[u8]>, chunk_bytes: usize) {
        self.id = self.id.wrapping_add(1);
        let chunk_bytes = chunk_bytes.clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        self.running = Some(Running { message, chunk_bytes, form: Form::Waiting });
    }

    pub(crate) fn cancel(&mut self) {
        self.running = None;
    }

    /// Uses pieces from now on. A running transfer keeps its ID, so it cannot arrive twice.
    pub(crate) fn extend(&mut self) {
        self.is_extended = true;
        if let Some(running) = &mut self.running {
            running.form = Form::Waiting;
        }
    }

    /// Starts again as a new transfer, in datagrams of at most this size. Ordered chunks cannot be
    /// cut anew, since they are numbered.
    pub(crate) fn restart_ordered(&mut self, max_datagram_bytes: usize) {
        let is_too_large = |it: &mut Running| {
            matches!(it.form, Form::Ordered(_))
                && it.chunk_bytes + CHUNK_OVERHEAD_BYTES > max_datagram_bytes
        };
        if let Some(running) = self.running.take_if(is_too_large) {
            self.id = self.id.wrapping_add(1);
            let chunk_bytes = max_datagram_bytes - CHUNK_OVERHEAD_BYTES;
            self.running = Some(Running { chunk_bytes, form: Form::Waiting, ..running });
        }
    }

    pub(crate) fn progress(&self) -> Option<Progress> {
        let Running { message, form, .. } = self.running.as_ref()?;
        Some(match form {
            Form::Waiting => Progress { done_bytes: 0, total_bytes: message.len() },
            Form::Pieces(sender) => sender.progress(),
            Form::Ordered(sender) => sender.progress(),
        })
    }

    pub(crate) fn deadline(&self) -> Time {
        match self.running.as_ref().map(|running| &running.form) {
            None => Time::NEVER,
            Some(Form::Waiting) => Time::ZERO,
            Some(Form::Pieces(sender)) => sender.deadline(),
            Some(Form::Ordered(sender)) => sender.deadline(),
        }
    }

    /// Calls `output` with the next laminar packet, if there is one, and says whether that is a
    /// repeat. `median` is the typical round trip.
    pub(crate) fn poll(
        &mut self,
        turn: Turn,
        median: Duration,
        mut output: impl FnMut(&[u8]),
    ) -> Option<Option<Repeat>> {
        let Running { message, chunk_bytes, form } = self.running.as_mut()?;
        if matches!(form, Form::Waiting) {
            let (id, message) = (self.id, message.clone());
            *form = if self.is_extended {
                Form::Pieces(Box::new(Sender::new(id, message, *chunk_bytes, turn.round_trip)))
            } else {
                *chunk_bytes = (*chunk_bytes).min(turn.max_datagram_bytes - CHUNK_OVERHEAD_BYTES);
                Form::Ordered(Box::new(ordered::Sender::new(id, message, *chunk_bytes, median)))
            };
        }
        let repeat = |offset: u64| Repeat { position: u64::from(self.id) << 32 | offset };
        match form {
            Form::Waiting => None,
            Form::Pieces(sender) => {
                let (piece, is_repeat) = sender.poll(turn)?;
                framing::frame(Extension::TransferPiece(piece).to_vec(), output);
                Some(is_repeat.then(|| repeat(piece.offset.into())))
            }
            Form::Ordered(sender) => {
                let done_bytes = sender.progress().done_bytes;
                let (packet, is_repeat) = sender.poll(turn.now)?;
                output(packet);
                Some(is_repeat.then(|| repeat(done_bytes as u64)))
            }
        }
    }

    /// Takes a receipt, and returns the size of the largest datagram that it is the first to confirm.
    pub(crate) fn accept_receipt(
        &mut self,
        now: Time,
        id: u8,
        receipt: &Receipt<'_>,
        jitter: Duration,
    ) -> usize {
        let Some(Running { form: Form::Pieces(sender), .. }) = &mut self.running else { return 0 };
        let largest = if id == self.id { sender.accept(now, receipt, jitter) } else { 0 };
        if sender.is_done() {
            self.running = None;
        }
        largest
    }

    /// Takes laminar's acknowledgement of ordered chunks. `median` is the typical round trip.
    pub(crate) fn accept_acknowledgement(&mut self, now: Time, packet: &[u8], median: Duration) {
        let Some(Running { form: Form::Ordered(sender), .. }) = &mut self.running else { return };
        sender.accept(now, packet, median);
        if sender.is_done() {
            self.running = None;
        }
    }
}
