//! What a carrier's callbacks leave for the game's next call.

use std::cell::RefCell;
use std::collections::VecDeque;

use js_sys::Uint8Array;
use lockstep_link::MAX_DATAGRAM_BYTES;

use crate::transport::dialer::PipeState;

/// Past this many, the oldest is dropped.
const MAX_DATAGRAMS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Inbox {
    state: RefCell<PipeState>,
    datagrams: RefCell<VecDeque<Vec<u8>>>,
}

impl Inbox {
    pub(super) fn state(&self) -> PipeState {
        self.state.borrow().clone()
    }

    /// A pipe that has closed stays so, with its first cause.
    pub(super) fn set_state(&self, state: PipeState) {
        if !matches!(self.state(), PipeState::Closed(_)) {
            self.state.replace(state);
        }
    }

    pub(super) fn push(&self, datagram: &Uint8Array) {
        let mut datagrams = self.datagrams.borrow_mut();
        if datagrams.len() == MAX_DATAGRAMS {
            datagrams.pop_front();
        }
        if datagram.length() as usize <= MAX_DATAGRAM_BYTES {
            datagrams.push_back(datagram.to_vec());
        }
    }

    pub(super) fn pop(&self) -> Option<Vec<u8>> {
        self.datagrams.borrow_mut().pop_front()
    }
}
