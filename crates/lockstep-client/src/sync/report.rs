//! What a game is told about a desync, and the file that it can keep that in.

use std::fmt;

use lockstep_core::{Frame, Slot, SlotSet};
use lockstep_proto::replay::Replay;
use lockstep_proto::wire::{self, compress, decompress};
use lockstep_proto::{Difference, State};
use serde::{Deserialize, Serialize};

use crate::file::{Flaw, Format, MAX_STATE_BYTES};

const FORMAT: Format = Format { magic: b"LKSTPDSY", version: 1 };

/// The two sides' serialized states at a desync, with the inputs that led there.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DesyncReport {
    /// The states' frame. They are the results of the frame before it.
    pub frame: Frame,
    /// The frame of the checksum that showed the desync.
    pub checksum_frame: Frame,
    /// Whether these are the first states that differ.
    pub finding: DesyncFinding,
    /// Whose state `theirs` is; none for the referee's.
    pub slot: Option<Slot>,
    /// This client's state.
    pub ours: Vec<u8>,
    /// The other side's state.
    pub theirs: Vec<u8>,
    /// The file of a replay; empty if there is none.
    pub(super) replay: Vec<u8>,
}

/// What came of running a desync's frames again on both sides, from the checksum before.
// A file has the number of the variant, so a new one goes last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DesyncFinding {
    /// The frames were not run again, or the states differed before them. The report is for the checksum.
    Untraced,
    /// The fault came back, and the report is for the first states that differ.
    FirstDifference,
    /// The fault did not come back as it was: its cause is random, or lies outside
    /// [`Game::advance`](crate::Game::advance).
    #[non_exhaustive]
    Unrepeated {
        /// The players for whom the frames gave another state than they did in the match.
        slots: SlotSet,
    },
}

/// Why bytes cannot be read as a [`DesyncReport`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DesyncReportError {
    /// They do not start like one.
    #[error("this is not a lockstep desync report")]
    NotAReport,
    /// A later release wrote them.
    #[error("the desync report has format version {0}, and this release reads up to {newest}", newest = FORMAT.version)]
    NewerVersion(u16),
    /// They were cut short, or are not as they were written.
    #[error("the desync report is damaged or cut short")]
    Damaged,
}

/// The first part of a file's body, before the compressed states and the replay. Each part follows its length.
type Heading = (Frame, Frame, DesyncFinding, Option<Slot>);

impl DesyncReport {
    /// Where the states of the game `G` differ, with ours on the left. It decodes both, so on a large
    /// state it is work for another thread.
    #[must_use]
    pub fn differences<G: State>(&self) -> Vec<Difference> {
        G::differences(&self.ours, &self.theirs)
    }

    /// The report in words, for a log: the frame, the fields that differ, and some of their values. It
    /// costs as much as [`DesyncReport::differences`].
    #[must_use]
    pub fn summary<G: State>(&self) -> String {
        let Self { frame, checksum_frame, .. } = *self;
        let other = self.slot.map_or("the referee".into(), |slot| format!("slot {slot}"));
        let finding = match self.finding {
            DesyncFinding::FirstDifference => format!(
                "The states first differ at frame {frame}, so frame {} went wrong. The checksum of frame {checksum_frame} showed it.",
                frame - 1
            ),
            DesyncFinding::Unrepeated { slots } => {
                let slots: Vec<_> = slots.iter().map(|slot| format!("slot {slot}")).collect();
                format!(
                    "The states differ at frame {frame}. The fault did not come back as it was when {} ran the frames again, so it is random, or lies outside `advance`.",
                    slots.join(" and ")
                )
            }
            DesyncFinding::Untraced => {
                format!(
                    "The states differ at frame {frame}. The first frame that differs is not known."
                )
            }
        };
        let comparison = G::compare(&self.ours, &self.theirs);
        format!("Desync: this client (left) against {other} (right). {finding}\n{comparison}")
    }

    /// The frames that led to the desync, from this client's state at the checksum before, for a
    /// [`Playback`](crate::Playback). None if the client no longer held that state.
    #[must_use]
    pub fn replay(&self) -> Option<Replay> {
        Replay::parse(&self.replay).ok()
    }

    /// The report as a file holds it.
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut heading = Vec::new();
        wire::encode::<Heading>(
            &(self.frame, self.checksum_frame, self.finding, self.slot),
            &mut heading,
        );
        let mut body = Vec::new();
        for part in [&heading, &compress(&self.ours), &compress(&self.theirs), &self.replay] {
            body.extend((part.len() as u32).to_le_bytes());
            body.extend(part);
        }
        FORMAT.seal(&body)
    }

    /// Reads what [`DesyncReport::to_bytes`] gave, in this release or an earlier one.
    ///
    /// # Errors
    /// See [`DesyncReportError`].
    pub fn parse(file: &[u8]) -> Result<Self, DesyncReportError> {
        let body = FORMAT.open(file).map_err(|flaw| match flaw {
            Flaw::OtherFormat => DesyncReportError::NotAReport,
            Flaw::NewerVersion(version) => DesyncReportError::NewerVersion(version),
            Flaw::Damaged => DesyncReportError::Damaged,
        })?;
        Self::parse_body(body).ok_or(DesyncReportError::Damaged)
    }

    fn parse_body(mut body: &[u8]) -> Option<Self> {
        let mut part = || {
            let (len, rest) = body.split_first_chunk()?;
            let (part, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
            body = rest;
            Some(part)
        };
        let (frame, checksum_frame, finding, slot): Heading = wire::decode(part()?).ok()?;
        let ours = decompress(part()?, MAX_STATE_BYTES).ok()?;
        let theirs = decompress(part()?, MAX_STATE_BYTES).ok()?;
        Some(Self { frame, checksum_frame, finding, slot, ours, theirs, replay: part()?.into() })
    }
}

impl fmt::Debug for DesyncReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DesyncReport")
            .field("frame", &self.frame)
            .field("finding", &self.finding)
            .field("slot", &self.slot)
            .finish_non_exhaustive()
    }
}
