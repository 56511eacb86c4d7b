//! Encrypts (seals) and decrypts (opens) datagrams, and refuses any that it has opened before.

use snow::StatelessTransportState;

use crate::packet::{ConnectionId, HEADER_BYTES, Header, Kind, expand};

pub(crate) const TAG_BYTES: usize = 16;
/// Only the low 16 bits of a packet number are sent. Numbers start just before those wrap around,
/// so that every link exercises the wrap in its first seconds, and not only a rare long one.
const FIRST_NUMBER: u64 = u16::MAX as u64 - 100;
/// A datagram this far behind the newest is dropped. At 50 Mbit/s, that is 170 ms late.
const HISTORY_PACKETS: u64 = 1024;

#[derive(Debug)]
pub(crate) struct Cipher {
    noise: StatelessTransportState,
    pub(crate) id: ConnectionId,
    pub(crate) next_number: u64,
    /// The highest packet number opened so far.
    newest: u64,
    /// A ring with a bit for each number up to `newest`, which is set if that has been opened.
    seen: [u64; HISTORY_PACKETS as usize / 64],
}

/// A genuine datagram, seen for the first time.
#[derive(Debug)]
pub(crate) struct Opened<'a> {
    pub(crate) kind: Kind,
    pub(crate) number: u64,
    /// Its number minus the highest one opened before it. This is negative if later datagrams
    /// overtook it.
    pub(crate) lead: i64,
    pub(crate) plain: &'a [u8],
}

impl Cipher {
    pub(crate) fn new(noise: StatelessTransportState, id: ConnectionId) -> Self {
        let seen = [u64::MAX; _];
        Self { noise, id, next_number: FIRST_NUMBER, newest: FIRST_NUMBER - 1, seen }
    }

    /// Replaces `out` by a datagram.
    pub(crate) fn seal(&mut self, kind: Kind, plain: &[u8], out: &mut Vec<u8>) {
        out.clear();
        Header { kind, id: self.id, number: self.next_number as u16 }.write(out);
        out.resize(HEADER_BYTES + plain.len() + TAG_BYTES, 0);
        self.noise
            .write_message(nonce(self.next_number, kind), plain, &mut out[HEADER_BYTES..])
            .expect("the buffer has room for the tag");
        self.next_number += 1;
    }

    pub(crate) fn open<'a>(&mut self, datagram: &[u8], buffer: &'a mut [u8]) -> Option<Opened<'a>> {
        let (header, sealed) =
            Header::parse(datagram).filter(|(header, _)| header.id == self.id)?;
        let number = expand(header.number, u16::BITS, self.newest - (HISTORY_PACKETS - 1));
        let (word, bit) = place(number);
        if number <= self.newest && self.seen[word] & bit != 0 {
            return None;
        }
        let len = self.noise.read_message(nonce(number, header.kind), sealed, buffer).ok()?;

        let lead = number.wrapping_sub(self.newest) as i64;
        for (word, bit) in (self.newest + 1..number).take(HISTORY_PACKETS as usize).map(place) {
            self.seen[word] &= !bit;
        }
        self.seen[word] |= bit;
        self.newest = self.newest.max(number);
        Some(Opened { kind: header.kind, number, lead, plain: &buffer[..len] })
    }
}

/// The word and the bit of `seen` for a packet number.
fn place(number: u64) -> (usize, u64) {
    ((number % HISTORY_PACKETS / 64) as usize, 1 << (number % 64))
}

/// The kind is part of the nonce, so a datagram whose kind was changed does not open.
fn nonce(number: u64, kind: Kind) -> u64 {
    number << 3 | kind as u64
}
