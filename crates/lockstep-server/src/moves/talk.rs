//! What a relay and its standby say to each other. The link proves the standby's key, and a seal on each
//! message proves the caller's. A message that the other's release cannot read is skipped.

use std::net::SocketAddr;

use lockstep_proto::{MatchId, wire};
use serde::{Deserialize, Serialize};

use super::{Epoch, Series, TermNumber};
use crate::seal_key::SealKey;
use crate::token::BootId;

const PURPOSE: &[u8; 4] = b"peer";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ToPeer {
    /// Asks for a [`Status`].
    Hello {
        boot: BootId,
        /// In a party, the other guests' relays.
        guests: Vec<SocketAddr>,
    },
    /// A guest of a party offers the relay on this port of its machine as the standby.
    Offer { port: u16 },
    /// Enough seats have this term, so no earlier one may be used to take the session over.
    Settled { series: Series, id: MatchId, order: TermNumber },
    /// Asks whether the session has been taken over since this term.
    Ask {
        series: Series,
        id: MatchId,
        order: TermNumber,
        /// If it has not, it is to stay with the caller.
        would_keep: bool,
        /// The caller knows that the match has ended, and asks for the sake of a rematch.
        has_result: bool,
    },
    /// The match has its result.
    Ended { id: MatchId },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FromPeer {
    Status(Status),
    Answer {
        series: Series,
        id: MatchId,
        order: TermNumber,
        answer: Answer,
    },
    /// Follows a status: its lobbies without a roster in which players from another relay wait for more.
    Strays {
        lobbies: Vec<OpenLobby>,
    },
}

/// A lobby without a roster that waits for more players.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OpenLobby {
    /// A keyed hash of its key, its game's version, its rules and its settings.
    pub(crate) kind: u64,
    pub(crate) taken_slots: usize,
    pub(crate) free_slots: usize,
}

impl OpenLobby {
    /// Whether its players would all have a place in `other`, and the same match to play.
    pub(crate) fn fits_into(&self, other: &Self) -> bool {
        self.kind == other.kind && self.taken_slots <= other.free_slots
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) boot: BootId,
    /// It would open another session.
    pub(crate) has_room: bool,
    pub(crate) web: Option<WebPort>,
}

/// Where a relay serves browsers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WebPort {
    pub(crate) port: u16,
    /// It has a certificate that browsers trust.
    pub(crate) is_secure: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// Not so far.
    Open,
    /// It has been taken over, in this epoch.
    Taken(Epoch),
    /// It has not, and will not be under that term or an earlier one.
    Kept,
    /// The match has had its result.
    Ended,
}

impl ToPeer {
    pub(crate) fn seal(&self, key: &SealKey) -> Vec<u8> {
        key.seal_bytes(PURPOSE, wire::to_vec(self))
    }

    /// Fails unless a relay with this key has sealed it. None if it is of a later release.
    pub(crate) fn open(sealed: &[u8], key: &SealKey) -> Result<Option<Self>, &'static str> {
        let bytes =
            key.open_bytes(PURPOSE, sealed).ok_or("only a relay with this key may say that");
        Ok(wire::decode(bytes?).ok())
    }
}

#[cfg(test)]
mod tests {
    use lockstep_link::SecretKey;

    use super::*;

    #[test]
    fn each_message_between_relays_has_its_stored_bytes() {
        let key = SealKey::new(&SecretKey::from_secret([1; 32]));
        let (series, id, boot) = (Series(1), MatchId(7), BootId(4));
        let order = TermNumber { epoch: Epoch::default().next(2), serial: 3 };
        let questions = [
            ToPeer::Hello { boot, guests: vec!["192.0.2.1:7777".parse().unwrap()] },
            ToPeer::Offer { port: 7777 },
            ToPeer::Settled { series, id, order },
            ToPeer::Ask { series, id, order, would_keep: true, has_result: false },
            ToPeer::Ended { id },
        ];
        let web = Some(WebPort { port: 7778, is_secure: true });
        let lobbies = vec![OpenLobby { kind: 9, taken_slots: 1, free_slots: 3 }];
        let mut answers = vec![
            FromPeer::Status(Status { boot, has_room: true, web }),
            FromPeer::Strays { lobbies },
        ];
        for answer in [Answer::Open, Answer::Taken(order.epoch), Answer::Kept, Answer::Ended] {
            answers.push(FromPeer::Answer { series, id, order, answer });
        }

        let written =
            questions.iter().map(|it| it.seal(&key)).chain(answers.iter().map(wire::to_vec));
        let stored = include_str!("../../tests/fixtures/v1.peer-messages");
        assert_eq!(Vec::from_iter(written.map(hex::encode)), Vec::from_iter(stored.lines()));
        let mut stored = stored.lines().map(|line| hex::decode(line).unwrap());
        for (question, bytes) in questions.into_iter().zip(&mut stored) {
            assert_eq!(ToPeer::open(&bytes, &key), Ok(Some(question)));
        }
        for (answer, bytes) in answers.into_iter().zip(stored) {
            assert_eq!(wire::decode(&bytes), Ok(answer));
        }
    }
}
