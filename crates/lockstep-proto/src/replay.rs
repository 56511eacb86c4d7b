//! The replay file: a versioned header, then records that are only ever appended.
//!
//! A record is its length, the bitwise complement of that length, a hash of its body, and the body.
//! Without the complement, a damaged length would look like a file that was cut short.

use alloc::string::String;
use alloc::vec::Vec;

use lockstep_core::{Checkpoint, Checksum, Frame};

use crate::history::History;
use crate::limits::MAX_FIRST_FRAME;
use crate::session::Setup;
use crate::wire::{Rest, decompress, messages};
use crate::{DecodeError, Marker, MatchInfo, Outcome, codec};

const MAGIC: &[u8; 8] = b"LKSTPRPL";
/// The newest version of the format. This release writes it for a session with a roster. Any other
/// match is written in version 1, which every release plays.
pub const FORMAT_VERSION: u16 = 2;
const PLAIN_VERSION: u16 = 1;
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
        /// In version 2, it follows the header.
        6 => Setup {
            /// The policy, the first players and the save's checksum.
            setup: Setup,
        },
        /// The state of the save that the match starts from.
        7 => Origin {
            /// The [`compress`](crate::wire::compress)ed state.
            state: Rest<'a>,
        },
        /// Something that has no effect on the game.
        8 => Marker {
            /// An encoded [`Marker`]. One of an unknown kind is skipped.
            marker: Rest<'a>,
        },
        /// How the match came out.
        9 => Outcome {
            /// The outcome, and who agreed.
            outcome: Outcome,
        },
    }
}

impl Record<'_> {
    /// Appends the record as a file holds it. A header is preceded by the file's magic bytes and
    /// format version, and followed by the match's setup if it has one.
    pub fn append_to(&self, file: &mut Vec<u8>) {
        let Self::Header { info, .. } = self else { return self.append_alone(file) };
        let version = if info.setup.is_some() { FORMAT_VERSION } else { PLAIN_VERSION };
        file.extend_from_slice(MAGIC);
        file.extend_from_slice(&version.to_le_bytes());
        self.append_alone(file);
        if let Some(setup) = info.setup.clone() {
            Self::Setup { setup }.append_alone(file);
        }
    }

    /// Appends the record of a marker.
    pub fn append_marker(marker: &Marker, file: &mut Vec<u8>) {
        let mut bytes = Vec::new();
        codec::put(marker, &mut bytes);
        Record::Marker { marker: Rest(&bytes) }.append_alone(file);
    }

    fn append_alone(&self, file: &mut Vec<u8>) {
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
    origin: Option<Vec<u8>>,
    markers: Vec<Marker>,
    outcome: Option<Outcome>,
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
                let is_whole = |it: &Self| version == PLAIN_VERSION || it.info.setup.is_some();
                let replay = replay.filter(is_whole).ok_or(ReplayError::NoHeader)?;
                return Ok(replay.finish(offset));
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

    /// The frame that the recording starts at: the match's first, unless the recorder joined late.
    #[must_use]
    pub fn first_frame(&self) -> Frame {
        let inputs = self.history.as_ref().map_or(self.info.first_frame(), History::start);
        self.snapshot.as_ref().map_or(inputs, |(frame, _)| *frame)
    }

    /// The frame that playback ends at.
    #[must_use]
    pub fn end_frame(&self) -> Frame {
        let inputs = self.history.as_ref().map_or(Frame::ZERO, History::complete);
        // Players send inputs ahead, so a match has some for frames after its outcome.
        let upheld = self
            .outcome
            .as_ref()
            .filter(|it| it.disputed.is_empty() || it.agreed.len() > it.disputed.len());
        upheld.map_or(inputs, |outcome| outcome.frame.min(inputs)).max(self.first_frame())
    }

    /// How the match came out, if the game declared that. A client's own replay has only its own word, and a
    /// spectator's lists nobody as agreed.
    #[must_use]
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    /// The pauses, changes of speed, kicks and messages to all, in the order in which they happened.
    #[must_use]
    pub fn markers(&self) -> &[Marker] {
        &self.markers
    }

    /// The state of the save that the match starts from, if the recording has it.
    #[doc(hidden)]
    #[must_use]
    pub fn origin(&self) -> Option<&[u8]> {
        self.origin.as_deref()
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
            origin: None,
            markers: Vec::new(),
            outcome: None,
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
            Record::Setup { setup } => {
                if setup.origin.is_some_and(|origin| origin.frame > MAX_FIRST_FRAME) {
                    return Err(DecodeError::new("the match starts too late"));
                }
                self.info.setup = Some(setup);
            }
            Record::Origin { state } => {
                self.origin =
                    Some(decompress(state.0, self.info.rules.max_snapshot_bytes as usize)?);
            }
            Record::Marker { marker } => self.markers.extend(codec::whole(marker.0).ok()),
            Record::Outcome { outcome } => self.outcome = Some(outcome),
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
