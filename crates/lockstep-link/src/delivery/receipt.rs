//! Receipts, which tell a sender which of a lane's datagrams have arrived, and when.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::Time;

use crate::extension::RECEIPT_OVERHEAD_BYTES;

/// The least time between two receipts of a lane. It keeps them to about 7 kB a second.
const RECEIPT_INTERVAL: Duration = Duration::from_millis(8);
/// An arrival is in this many receipts, so a lost receipt seldom causes a resend.
const REPEATS: u8 = 4;
/// How many packet numbers before the newest a receipt can cover.
const MAX_EARLIER_PACKETS: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Receipt<'a> {
    /// The low 32 bits of the offset before which everything has arrived.
    pub(crate) received: u32,
    /// The low 32 bits of the highest packet number that the lane has taken.
    pub(crate) newest: u32,
    /// When that packet arrived, on the receiver's clock.
    pub(crate) arrived_at_micros: u32,
    /// Bit N, counting from the first byte's lowest, is set if the lane took `newest - 1 - N`.
    pub(crate) earlier: &'a [u8],
}

impl Receipt<'_> {
    pub(crate) fn has(&self, number: u64) -> bool {
        match self.newest.wrapping_sub(number as u32) as usize {
            0 => true,
            age => self.earlier.get((age - 1) / 8).is_some_and(|it| it >> ((age - 1) % 8) & 1 == 1),
        }
    }
}

/// The datagrams that a lane has taken lately.
#[derive(Debug, Default)]
pub(crate) struct Arrivals {
    /// Each one's packet number, and how many receipts have had it.
    recent: VecDeque<(u64, u8)>,
    newest: u64,
    newest_at: Time,
    is_owed: bool,
    next_receipt: Time,
    earlier: Vec<u8>,
}

impl Arrivals {
    pub(crate) fn note(&mut self, now: Time, number: u64) {
        if self.recent.len() == MAX_EARLIER_PACKETS {
            self.recent.pop_front();
        }
        self.recent.push_back((number, 0));
        if number > self.newest {
            (self.newest, self.newest_at) = (number, now);
        }
        self.is_owed = true;
    }

    /// Frees the list once nothing in it is needed.
    pub(crate) fn forget(&mut self) {
        (self.recent, self.earlier) = (VecDeque::new(), Vec::new());
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.is_owed { self.next_receipt } else { Time::NEVER }
    }

    pub(crate) fn poll(
        &mut self,
        now: Time,
        received: u64,
        max_datagram_bytes: usize,
    ) -> Option<Receipt<'_>> {
        if now < self.deadline() {
            return None;
        }
        (self.is_owed, self.next_receipt) = (false, now + RECEIPT_INTERVAL);
        let bits = MAX_EARLIER_PACKETS.min((max_datagram_bytes - RECEIPT_OVERHEAD_BYTES) * 8);
        self.earlier.clear();
        for (number, repeats) in &mut self.recent {
            *repeats += 1;
            let age = (self.newest - *number) as usize;
            if (1..=bits).contains(&age) {
                let (byte, bit) = ((age - 1) / 8, (age - 1) % 8);
                self.earlier.resize(self.earlier.len().max(byte + 1), 0);
                self.earlier[byte] |= 1 << bit;
            }
        }
        self.recent.retain(|(_, repeats)| *repeats < REPEATS);
        Some(Receipt {
            received: received as u32,
            newest: self.newest as u32,
            arrived_at_micros: self.newest_at.as_micros() as u32,
            earlier: &self.earlier,
        })
    }
}
