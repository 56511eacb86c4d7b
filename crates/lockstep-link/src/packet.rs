//! The unencrypted header of a datagram on an open link: three bits of kind, 29 of connection ID,
//! and the low 16 of the packet's number.

use crate::cipher::TAG_BYTES;
use crate::framing::UNRELIABLE_HEADER_BYTES;

/// The size of the largest datagram, which fits every path that carries IPv6.
pub const MAX_DATAGRAM_BYTES: usize = 1200;
pub(crate) const HEADER_BYTES: usize = 6;
/// What a datagram holds besides the payload of an unreliable packet.
pub(crate) const ENVELOPE_BYTES: usize = HEADER_BYTES + UNRELIABLE_HEADER_BYTES + TAG_BYTES;

/// Identifies a link, whatever address its datagrams come from. The server chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(u32);

impl ConnectionId {
    /// How many bits an ID has.
    pub const BITS: u32 = 29;

    /// The ID made of the low [`ConnectionId::BITS`] of `bits`.
    #[must_use]
    pub const fn new(bits: u32) -> Self {
        Self(bits & ((1 << Self::BITS) - 1))
    }

    /// The ID as a number.
    #[must_use]
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The link that `datagram` claims to belong to. None for a handshake, and for most junk.
    #[must_use]
    pub fn of(datagram: &[u8]) -> Option<Self> {
        Header::parse(datagram).map(|(header, _)| header.id)
    }
}

/// What a datagram carries. The value 7 is taken: a handshake datagram starts with those three
/// bits, and has another layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Live = 0,
    /// Ordered chunks, their acknowledgements, and the [extension](crate::extension).
    Transfer = 1,
    Challenge = 2,
    Response = 3,
    Goodbye = 4,
    /// Between two players, on a [direct link](crate::DirectLink).
    Direct = 5,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(crate) id: ConnectionId,
    pub(crate) number: u16,
}

impl Header {
    pub(crate) fn parse(datagram: &[u8]) -> Option<(Self, &[u8])> {
        let (&[a, b, c, d, high, low], rest) = datagram.split_first_chunk()?;
        let word = u32::from_be_bytes([a, b, c, d]);
        let kinds = [
            Kind::Live,
            Kind::Transfer,
            Kind::Challenge,
            Kind::Response,
            Kind::Goodbye,
            Kind::Direct,
        ];
        let kind = *kinds.get((word >> ConnectionId::BITS) as usize)?;
        let header =
            Self { kind, id: ConnectionId::new(word), number: u16::from_be_bytes([high, low]) };
        (datagram.len() <= MAX_DATAGRAM_BYTES).then_some((header, rest))
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let word = (self.kind as u32) << ConnectionId::BITS | self.id.0;
        out.extend_from_slice(&word.to_be_bytes());
        out.extend_from_slice(&self.number.to_be_bytes());
    }
}

/// Recovers a number of which only the low `bits` were sent: the first one from `lowest` on that
/// ends in `truncated`.
pub(crate) fn expand(truncated: u16, bits: u32, lowest: u64) -> u64 {
    lowest + (u64::from(truncated).wrapping_sub(lowest) & ((1 << bits) - 1))
}
