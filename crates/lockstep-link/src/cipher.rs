//! Encrypts (seals) and decrypts (opens) datagrams, and refuses any that it has opened before.

use std::fmt;

use snow::{StatelessTransportState, types};

use crate::SecretKey;
use crate::handshake::aes_gcm;
use crate::packet::{ConnectionId, HEADER_BYTES, Header, Kind, expand};

pub(crate) const TAG_BYTES: usize = 16;
/// Only the low 16 bits of a packet number are sent. Numbers start just before those wrap around,
/// so that every link exercises the wrap in its first seconds, and not only a rare long one.
const FIRST_NUMBER: u64 = u16::MAX as u64 - 100;
/// A datagram this far behind the newest is dropped. At 50 Mbit/s, that is 170 ms late.
const HISTORY_PACKETS: u64 = 1024;

#[derive(Debug)]
pub(crate) struct Cipher {
    keys: Keys,
    pub(crate) id: ConnectionId,
    pub(crate) next_number: u64,
    /// The highest packet number opened so far.
    newest: u64,
    /// A ring with a bit for each number up to `newest`, which is set if that has been opened.
    seen: [u64; HISTORY_PACKETS as usize / 64],
}

/// A key for each direction.
enum Keys {
    Agreed(StatelessTransportState),
    Derived { sending: Box<dyn types::Cipher>, receiving: Box<dyn types::Cipher> },
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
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
        Self::with(Keys::Agreed(noise), id)
    }

    /// For two ends that were both given a new `secret`, and of which one `is_first`.
    pub(crate) fn from_secret(secret: [u8; 32], is_first: bool) -> Self {
        let secret = SecretKey::from_secret(secret);
        let [first, second] = ["lockstep direct first", "lockstep direct second"]
            .map(|it| aes_gcm(&secret.derive(it)));
        let (sending, receiving) = if is_first { (first, second) } else { (second, first) };
        let [a, b, c, d, ..] = secret.derive("lockstep direct id");
        Self::with(
            Keys::Derived { sending, receiving },
            ConnectionId::new(u32::from_be_bytes([a, b, c, d])),
        )
    }

    fn with(keys: Keys, id: ConnectionId) -> Self {
        let seen = [u64::MAX; _];
        Self { keys, id, next_number: FIRST_NUMBER, newest: FIRST_NUMBER - 1, seen }
    }

    /// Replaces `out` by a datagram.
    pub(crate) fn seal(&mut self, kind: Kind, plain: &[u8], out: &mut Vec<u8>) {
        out.clear();
        Header { kind, id: self.id, number: self.next_number as u16 }.write(out);
        out.resize(HEADER_BYTES + plain.len() + TAG_BYTES, 0);
        let (nonce, sealed) = (nonce(self.next_number, kind), &mut out[HEADER_BYTES..]);
        match &self.keys {
            Keys::Agreed(noise) => {
                noise.write_message(nonce, plain, sealed).expect("the buffer has room for the tag")
            }
            Keys::Derived { sending, .. } => sending.encrypt(nonce, &[], plain, sealed),
        };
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
        let nonce = nonce(number, header.kind);
        let len = match &self.keys {
            _ if sealed.len() < TAG_BYTES => return None,
            Keys::Agreed(noise) => noise.read_message(nonce, sealed, buffer).ok()?,
            Keys::Derived { receiving, .. } => {
                receiving.decrypt(nonce, &[], sealed, buffer).ok()?
            }
        };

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
