//! The packets that release 0.1.0 does not have. Each is the payload of an unreliable packet in a
//! datagram of the kind `Transfer`, which that release ignores. Its first byte is its type, and its
//! numbers are little-endian.
//!
//! A peer that sends one of them understands them all. Until it has, it is sent only soundings.

use std::time::Duration;

use lockstep_core::Time;

use crate::delivery::Receipt;
use crate::packet::ENVELOPE_BYTES;

const SOUNDING: u8 = 0;
const ECHO: u8 = 1;
const LIVE_PIECE: u8 = 2;
const LIVE_RECEIPT: u8 = 3;
const TRANSFER_PIECE: u8 = 4;
const TRANSFER_RECEIPT: u8 = 5;

/// What a datagram holds besides a transfer's bytes.
pub(crate) const TRANSFER_PIECE_OVERHEAD_BYTES: usize = ENVELOPE_BYTES + 10;
/// The most that a datagram holds besides a receipt's list of earlier packets.
pub(crate) const RECEIPT_OVERHEAD_BYTES: usize = ENVELOPE_BYTES + 14;
pub(crate) const GREETING: Extension<'static> =
    Extension::Sounding { datagram_bytes: ENVELOPE_BYTES + 1 };

const FIRST_GREETINGS: u8 = 4;
const GREETING_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extension<'a> {
    /// Padding that makes a datagram of this size. It asks for an echo.
    Sounding {
        datagram_bytes: usize,
    },
    /// The size of the largest sounding since the last echo.
    Echo {
        datagram_bytes: usize,
    },
    /// Bytes of the live lane, and the low 32 bits of their offset.
    LivePiece {
        offset: u32,
        bytes: &'a [u8],
    },
    LiveReceipt(Receipt<'a>),
    TransferPiece(Piece<'a>),
    TransferReceipt {
        id: u8,
        receipt: Receipt<'a>,
    },
}

/// Part of a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Piece<'a> {
    pub(crate) id: u8,
    pub(crate) total_bytes: u32,
    pub(crate) offset: u32,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Extension<'a> {
    /// None for a payload that is cut short, or has a type from a later release.
    pub(crate) fn parse(payload: &'a [u8]) -> Option<Self> {
        let (&kind, mut rest) = payload.split_first()?;
        let rest = &mut rest;
        Some(match kind {
            SOUNDING => Self::Sounding { datagram_bytes: ENVELOPE_BYTES + payload.len() },
            ECHO => Self::Echo { datagram_bytes: u16::from_le_bytes(*rest.first_chunk()?).into() },
            LIVE_PIECE => Self::LivePiece { offset: take_u32(rest)?, bytes: rest },
            LIVE_RECEIPT => Self::LiveReceipt(parse_receipt(rest)?),
            TRANSFER_PIECE => Self::TransferPiece(Piece {
                id: *rest.split_off_first()?,
                total_bytes: take_u32(rest)?,
                offset: take_u32(rest)?,
                bytes: rest,
            }),
            TRANSFER_RECEIPT => Self::TransferReceipt {
                id: *rest.split_off_first()?,
                receipt: parse_receipt(rest)?,
            },
            _ => return None,
        })
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        match self {
            Self::Sounding { datagram_bytes } => vec![SOUNDING; datagram_bytes - ENVELOPE_BYTES],
            Self::Echo { datagram_bytes } => {
                [&[ECHO][..], &(datagram_bytes as u16).to_le_bytes()].concat()
            }
            Self::LivePiece { offset, bytes } => {
                [&[LIVE_PIECE][..], &offset.to_le_bytes(), bytes].concat()
            }
            Self::LiveReceipt(receipt) => write_receipt(&[LIVE_RECEIPT], receipt),
            Self::TransferPiece(Piece { id, total_bytes, offset, bytes }) => {
                let numbers = [total_bytes, offset].map(u32::to_le_bytes);
                [&[TRANSFER_PIECE, id], numbers.as_flattened(), bytes].concat()
            }
            Self::TransferReceipt { id, receipt } => {
                write_receipt(&[TRANSFER_RECEIPT, id], receipt)
            }
        }
    }
}

fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn parse_receipt<'a>(bytes: &mut &'a [u8]) -> Option<Receipt<'a>> {
    Some(Receipt {
        received: take_u32(bytes)?,
        newest: take_u32(bytes)?,
        arrived_at_micros: take_u32(bytes)?,
        earlier: bytes,
    })
}

fn write_receipt(head: &[u8], receipt: Receipt<'_>) -> Vec<u8> {
    let numbers = [receipt.received, receipt.newest, receipt.arrived_at_micros];
    [head, numbers.map(u32::to_le_bytes).as_flattened(), receipt.earlier].concat()
}

/// Finds out whether the peer has the extension, by sending it the smallest sounding.
#[derive(Debug, Default)]
pub(crate) struct Greeter {
    pub(crate) is_extended: bool,
    pub(crate) is_owed: bool,
    sent: u8,
    next: Time,
}

impl Greeter {
    /// Lets a greeting follow the live datagram that has just left. After the first few, the peer is
    /// greeted only while the extension `would_help`.
    pub(crate) fn follow_live_datagram(&mut self, now: Time, would_help: bool) {
        if !self.is_extended && now >= self.next && (would_help || self.sent < FIRST_GREETINGS) {
            self.is_owed = true;
            self.sent = self.sent.saturating_add(1);
            self.next = now + GREETING_INTERVAL;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_each_packet_are_pinned() {
        let receipt = Receipt { received: 1, newest: 2, arrived_at_micros: 3, earlier: &[0xfe] };
        let piece = Piece { id: 9, total_bytes: 258, offset: 256, bytes: b"ab" };
        for (packet, bytes) in [
            (GREETING, "00"),
            (Extension::Sounding { datagram_bytes: 30 }, "000000"),
            (Extension::Echo { datagram_bytes: 1200 }, "01b004"),
            (Extension::LivePiece { offset: 65_035, bytes: b"ab" }, "020bfe00006162"),
            (Extension::LiveReceipt(receipt), "03010000000200000003000000fe"),
            (Extension::TransferPiece(piece), "040902010000000100006162"),
            (Extension::TransferReceipt { id: 9, receipt }, "0509010000000200000003000000fe"),
        ] {
            assert_eq!(hex::encode(packet.to_vec()), bytes);
            assert_eq!(Extension::parse(&packet.to_vec()), Some(packet));
        }
        assert_eq!(Extension::parse(&[6, 0, 0]), None);
    }
}
