//! The replay file: a versioned header, then records that are only ever appended.
//!
//! A record is its length, the bitwise complement of that length, a hash of its body, and the body.
//! Without the complement, a damaged length would look like a file that was cut short.

use alloc::string::String;
use alloc::vec::Vec;

use lockstep_core::{Checkpoint, Checksum, Frame};

use crate::history::History;
use crate::wire::{Rest, decompress, messages};
use crate::{DecodeError, MatchInfo};

const MAGIC: &[u8; 8] = b"LKSTPRPL";
/// The version of the format that this release writes.
pub const FORMAT_VERSION: u16 = 1;
/// The usual extension of a replay file.
pub const FILE_EXTENSION: &str = "replay";
const LENGTHS_BYTES: usize = 8;
const RECORD_HEADER_BYTES: usize = LENGTHS_BYTES + 4;

messages! {
    /// One record of a replay.
    #[doc(hidden)]
    pub enum Record<'a> {
        /// What the match is. It comes first.
        1 => Header {
            /// The options, seed and settings.
            info: MatchInfo,
            /// The version that the players gave.
            game_version: &'a str,
        },
        /// More inputs. They may repeat frames that the file has already.
        2 => Inputs {
            /// An excerpt, as the protocol describes it.
            excerpt: Rest<'a>,
        },
        /// A checksum to verify a playback against.
        3 => Checksum {
            /// The frame and its checksum.
            checkpoint: Checkpoint,
        },
        /// The state that playback starts from, when the recorder joined late.
        4 => Snapshot {
            /// The state's frame.
            frame: Frame,
            /// The [`compress`](crate::wire::compress)ed state.
            state: Rest<'a>,
        },
        /// The recording ended in good order.
        5 => End,
    }
}

impl Record<'_> {
    /// Appends the record as a file holds it. A header is preceded by the file's magic bytes and
    /// format version.
    pub fn append_to(&self, file: &mut Vec<u8>) {
        if matches!(self, Self::Header { .. }) {
            file.extend_from_slice(MAGIC);
            file.extend_from_slice(&FORMAT_VERSION.to_le_bytes());
        }
        let body = self.to_vec();
        let len = body.len() as u32;
        file.extend([len, !len, hash(&body)].into_iter().flat_map(u32::to_le_bytes));
        file.extend_from_slice(&body);
    }
}

/// Why a file cannot be read as a replay.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// It does not start like one.
    #[error("this is not a lockstep replay")]
    NotAReplay,
    /// A later release wrote it.
    #[error("the replay has format version {0}, and this release reads up to {FORMAT_VERSION}")]
    NewerVersion(u16),
    /// It was cut short before its header was whole.
    #[error("the replay was cut short inside its header")]
    NoHeader,
    /// A record is not as it was written.
    #[error("the replay is damaged at byte {offset}: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// Where the record starts.
        offset: usize,
        /// What is wrong with it.
        cause: DecodeError,
    },
}

/// A recorded match, which can be described without the game.
#[derive(Debug, Clone)]
pub struct Replay {
    info: MatchInfo,
    game_version: String,
    history: Option<History>,
    checkpoints: Vec<Checkpoint>,
    snapshot: Option<(Frame, Vec<u8>)>,
    ended: bool,
    whole_bytes: usize,
}

impl Replay {
    /// Reads a file. One that was cut short gives the match up to the cut.
    ///
    /// # Errors
    /// See [`ReplayError`].
    pub fn parse(file: &[u8]) -> Result<Self, ReplayError> {
        let Some(rest) = file.strip_prefix(MAGIC) else {
            let cut = !file.is_empty() && MAGIC.starts_with(file);
            return Err(if cut { ReplayError::NoHeader } else { ReplayError::NotAReplay });
        };
        let (version, mut rest) = rest.split_first_chunk().ok_or(ReplayError::NoHeader)?;
        let version = u16::from_le_bytes(*version);
        match version {
            0 => return Err(ReplayError::NotAReplay),
            1..=FORMAT_VERSION => {}
            _ => return Err(ReplayError::NewerVersion(version)),
        }
        let mut replay = None;
        loop {
            let offset = file.len() - rest.len();
            let damaged = |cause| ReplayError::Damaged { offset, cause };
            let Some(body) = take_record(&mut rest).map_err(damaged)? else {
                return replay.map(|it| Self::finish(it, offset)).ok_or(ReplayError::NoHeader);
            };
            match (Record::decode(body).map_err(damaged)?, &mut replay) {
                (None, _) => {}
                (Some(record), Some(replay)) => Self::add(replay, record).map_err(damaged)?,
                (Some(record), None) => replay = Some(Self::new(record).map_err(damaged)?),
            }
        }
    }

    /// The match's options, seed and settings.
    #[must_use]
    pub fn match_info(&self) -> &MatchInfo {
        &self.info
    }

    /// The version of the game that was played.
    #[must_use]
    pub fn game_version(&self) -> &str {
        &self.game_version
    }

    /// The frame that the recording starts at: 0, unless the recorder joined late.
    #[must_use]
    pub fn first_frame(&self) -> Frame {
        let inputs = self.history.as_ref().map_or(Frame::ZERO, History::start);
        self.snapshot.as_ref().map_or(inputs, |(frame, _)| *frame)
    }

    /// The frame that playback ends at.
    #[must_use]
    pub fn end_frame(&self) -> Frame {
        self.history.as_ref().map_or(Frame::ZERO, History::complete).max(self.first_frame())
    }

    /// Whether the recording stops without its last record, as after a crash or on a full disk.
    #[must_use]
    pub fn is_cut_short(&self) -> bool {
        !self.ended
    }

    /// The recorded checksums, by frame.
    #[must_use]
    pub fn checkpoints(&self) -> &[Checkpoint] {
        &self.checkpoints
    }

    /// The inputs, unless the recording stops before the first.
    #[doc(hidden)]
    #[must_use]
    pub fn history(&self) -> Option<&History> {
        self.history.as_ref()
    }

    /// The state at [`Replay::first_frame`], if the recorder joined through a snapshot.
    #[must_use]
    pub fn snapshot(&self) -> Option<&[u8]> {
        self.snapshot.as_ref().map(|(_, state)| state.as_slice())
    }

    /// The length of the file up to the end of its last whole record, which is where recording can
    /// continue.
    #[doc(hidden)]
    #[must_use]
    pub fn whole_bytes(&self) -> usize {
        self.whole_bytes
    }

    fn new(first: Record<'_>) -> Result<Self, DecodeError> {
        let Record::Header { info, game_version } = first else {
            return Err(DecodeError::new("the first record is no header"));
        };
        info.rules.check()?;
        Ok(Self {
            info,
            game_version: game_version.into(),
            history: None,
            checkpoints: Vec::new(),
            snapshot: None,
            ended: false,
            whole_bytes: 0,
        })
    }

    fn add(&mut self, record: Record<'_>) -> Result<(), DecodeError> {
        self.ended = record == Record::End;
        match record {
            Record::Header { .. } => return Err(DecodeError::new("there is a second header")),
            Record::Inputs { excerpt } => {
                let part = History::from_excerpt(self.info.rules.players(), excerpt.0)?;
                match &mut self.history {
                    Some(history) => history.extend(&part).map_err(DecodeError::new)?,
                    None => self.history = Some(part),
                }
            }
            Record::Checksum { checkpoint } => self.checkpoints.push(checkpoint),
            Record::Snapshot { frame, state } => {
                let state = decompress(state.0, self.info.rules.max_snapshot_bytes as usize)?;
                self.snapshot = Some((frame, state));
            }
            Record::End => {}
        }
        Ok(())
    }

    /// Sorts the checksums by frame. Of two for one frame, the one written later is kept.
    fn finish(mut self, whole_bytes: usize) -> Self {
        self.checkpoints.reverse();
        self.checkpoints.sort_by_key(|checkpoint| checkpoint.frame);
        self.checkpoints.dedup_by_key(|checkpoint| checkpoint.frame);
        Self { whole_bytes, ..self }
    }
}

/// The next record's body, or `None` at the file's end or at a cut.
fn take_record<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, DecodeError> {
    let Some((header, tail)) = rest.split_first_chunk::<RECORD_HEADER_BYTES>() else {
        return Ok(None);
    };
    let [len, complement, expected] =
        core::array::from_fn(|at| u32::from_le_bytes(header.as_chunks().0[at]));
    // After a power cut, a file can be longer than what reached the disk, and end in zeros.
    let damaged_unless_blank_from = |at: usize, cause| {
        if rest[at..].iter().all(|&byte| byte == 0) {
            Ok(None)
        } else {
            Err(DecodeError::new(cause))
        }
    };
    if len != !complement {
        return damaged_unless_blank_from(LENGTHS_BYTES - 1, "a record's length is wrong");
    }
    let Some((body, tail)) = tail.split_at_checked(len as usize) else { return Ok(None) };
    if hash(body) != expected {
        let last = RECORD_HEADER_BYTES + body.len() - 1;
        return damaged_unless_blank_from(last, "a record does not match its hash");
    }
    *rest = tail;
    Ok(Some(body))
}

fn hash(body: &[u8]) -> u32 {
    Checksum::of(body).0 as u32
}
