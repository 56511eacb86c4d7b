//! The *board*: all that a session's members share apart from the inputs. The relay sends it whole
//! whenever it changes, and seals it, so that any player can hand it back to a restarted relay.

use alloc::vec::Vec;

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet};
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_FIRST_FRAME, SPEEDS_PERCENT};
use crate::wire::{compress, decompress};
use crate::{DecodeError, Marker, MarkerKind, MatchId, MatchInfo, Policy, codec};

/// The size of the seal that follows a packed board.
pub const SEAL_BYTES: usize = 32;
/// No relay makes a larger board.
const MAX_BYTES: usize = 128 << 10;

/// Tells apart the seats that hold one slot in turn. A later seat has a higher number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SeatId(pub u64);

/// One client's slots and data, when the match started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entrant {
    /// Its slots.
    pub slots: SlotSet,
    /// Its player data.
    pub data: Vec<u8>,
}

/// The part of a board that the game's first state depends on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// What the members may do.
    pub policy: Policy,
    /// The frame and the checksum of the save's state, if the match starts from one.
    pub origin: Option<Checkpoint>,
    /// Who started the match. It is empty in the lobby.
    pub lineup: Vec<Entrant>,
}

impl Setup {
    pub(crate) fn data_of(&self, slot: Slot) -> Option<&[u8]> {
        self.lineup.iter().find(|it| it.slots.contains(slot)).map(|it| it.data.as_slice())
    }
}

/// One seat.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The seat.
    pub id: SeatId,
    /// Its slots.
    pub slots: SlotSet,
    /// Its player data.
    pub data: Vec<u8>,
    /// Whether its player is ready for the match to start.
    pub is_ready: bool,
    /// Whether the relay has a link to its player.
    pub is_connected: bool,
    /// A swap that it has asked for, which waits for the other player: its own slot, and the other.
    pub swap: Option<(Slot, Slot)>,
    /// The seats that have voted to kick it, each by its lowest slot.
    pub kick_votes: SlotSet,
    /// How often it has paused this match.
    pub pauses: u32,
    /// The first frame that its player sends input for. None in the lobby, and for a newcomer who is
    /// still catching up.
    pub plays_from: Option<Frame>,
    /// Its player has reported an outcome, and is out of the match.
    pub has_finished: bool,
    /// A keyed hash of whom its join ticket named.
    pub identity: Option<u64>,
}

impl Entry {
    /// A seat that has just been taken.
    #[must_use]
    pub fn new(id: SeatId, slots: SlotSet, data: Vec<u8>) -> Self {
        Self {
            id,
            slots,
            data,
            is_ready: false,
            is_connected: false,
            swap: None,
            kick_votes: SlotSet::EMPTY,
            pauses: 0,
            plays_from: None,
            has_finished: false,
            identity: None,
        }
    }
}

/// A seat whose player was kicked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kick {
    /// The seat.
    pub seat: SeatId,
    /// The slots that it had.
    pub slots: SlotSet,
    /// The first frame without it.
    pub frame: Frame,
    /// A keyed hash of whom its join ticket named.
    pub identity: Option<u64>,
}

/// A pause that lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    /// The frame that every game stops at.
    pub frame: Frame,
    /// Who asked for it.
    pub by: Slot,
    /// When its time is up, on the clock of [`Board::issued_ms`].
    pub ends_ms: u64,
}

/// The speed of a match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Speed {
    /// In percent of its rate.
    pub percent: u32,
    /// The frame that the match had reached when that was set.
    pub frame: Frame,
}

impl Speed {
    /// The speed that a match starts with.
    pub const NORMAL: Self = Self { percent: 100, frame: Frame::ZERO };
}

/// Where a match is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It has not started.
    Lobby,
    /// It starts as soon as all who are there are ready.
    Starting,
    /// It is being played.
    Playing,
    /// It has ended.
    Over,
    /// It has ended, and the members go on to the next.
    Succeeded,
}

impl Stage {
    /// Whether the match has started, and perhaps ended.
    #[must_use]
    pub fn has_started(self) -> bool {
        !matches!(self, Self::Lobby | Self::Starting)
    }

    /// Whether the match has ended.
    #[must_use]
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Over | Self::Succeeded)
    }
}

/// All that the members of a session share apart from the inputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Board {
    /// The match.
    pub id: MatchId,
    /// When it was sent, in Unix time. A later board has a higher value.
    pub issued_ms: u64,
    /// The run of the relay that has sent it.
    pub boot: u64,
    /// Where the match is in its life.
    pub stage: Stage,
    /// Whether the session has had a match before this one.
    pub is_rematch: bool,
    /// What the game's first state depends on.
    pub setup: Setup,
    /// The settings, in place of those in the welcome.
    pub settings: Vec<u8>,
    /// Counts the changes to the settings.
    pub edition: u32,
    /// The seats, oldest first.
    pub seats: Vec<Entry>,
    /// The host's seat.
    pub host: Option<SeatId>,
    /// The slots of a save's players, each with the checksum of its player data.
    pub saved_slots: Vec<(Slot, Checksum)>,
    /// The latest kicks, oldest first.
    pub kicks: Vec<Kick>,
    /// The pause, while it lasts.
    pub pause: Option<Pause>,
    /// Who ended the last pause; none if its time was up.
    pub unpaused_by: Option<Slot>,
    /// The speed.
    pub speed: Speed,
    /// The frame and the outcome that most players have reported, once the match has ended.
    pub outcome: Option<(Frame, Vec<u8>)>,
}

impl Board {
    /// The board of a lobby that nobody has entered.
    #[must_use]
    pub fn new(info: &MatchInfo, policy: Policy, origin: Option<Checkpoint>) -> Self {
        Self {
            id: info.id,
            issued_ms: 0,
            boot: 0,
            stage: Stage::Lobby,
            is_rematch: false,
            setup: Setup { policy, origin, lineup: Vec::new() },
            settings: info.settings.clone(),
            edition: 0,
            seats: Vec::new(),
            host: None,
            saved_slots: Vec::new(),
            kicks: Vec::new(),
            pause: None,
            unpaused_by: None,
            speed: Speed::NORMAL,
            outcome: None,
        }
    }

    /// The board of the next match, `info`. It keeps the seats, the host and the kicks, and a custom
    /// map. A save from the middle of a match is left behind.
    #[must_use]
    pub fn for_rematch(&self, info: &MatchInfo) -> Self {
        let map = self.setup.origin.filter(|origin| origin.frame == Frame::ZERO);
        Self {
            is_rematch: true,
            seats: self
                .seats
                .iter()
                .map(|it| Entry {
                    identity: it.identity,
                    ..Entry::new(it.id, it.slots, it.data.clone())
                })
                .collect(),
            host: self.host,
            kicks: self.kicks.clone(),
            ..Self::new(info, self.setup.policy, map)
        }
    }

    /// What the board of a match that has started was like at its start.
    #[must_use]
    pub fn at_start(&self) -> Self {
        let seat = |it: &Entrant| Entry {
            is_ready: true,
            is_connected: true,
            ..Entry::new(SeatId(0), it.slots, it.data.clone())
        };
        Self {
            issued_ms: 0,
            stage: Stage::Playing,
            seats: self.setup.lineup.iter().map(seat).collect(),
            host: None,
            kicks: Vec::new(),
            pause: None,
            unpaused_by: None,
            speed: Speed::NORMAL,
            outcome: None,
            ..self.clone()
        }
    }

    /// The board as it travels, before its seal.
    #[must_use]
    pub fn pack(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        codec::put(self, &mut bytes);
        compress(&bytes)
    }

    /// Reads a packed board that is followed by a seal, and does not check the seal.
    ///
    /// # Errors
    /// If no relay could have sent it.
    pub fn unpack(sealed: &[u8]) -> Result<Self, DecodeError> {
        let packed = &sealed[..sealed.len().saturating_sub(SEAL_BYTES)];
        let board: Self = codec::whole(&decompress(packed, MAX_BYTES)?)?;
        let is_possible = SPEEDS_PERCENT.contains(&board.speed.percent)
            && board.setup.origin.is_none_or(|origin| origin.frame <= MAX_FIRST_FRAME);
        if is_possible { Ok(board) } else { Err(DecodeError::new("the board is impossible")) }
    }

    /// Brings `info` up to date with the board.
    pub fn describe(&self, info: &mut MatchInfo) {
        info.settings.clone_from(&self.settings);
        info.setup = Some(self.setup.clone());
    }

    /// The seat that has `slot`.
    #[must_use]
    pub fn seat_at(&self, slot: Slot) -> Option<&Entry> {
        self.seats.iter().find(|seat| seat.slots.contains(slot))
    }

    /// The seat that has `slot`.
    pub fn seat_at_mut(&mut self, slot: Slot) -> Option<&mut Entry> {
        self.seats.iter_mut().find(|seat| seat.slots.contains(slot))
    }

    /// The slots that have a seat.
    #[must_use]
    pub fn taken(&self) -> SlotSet {
        self.seats.iter().flat_map(|seat| seat.slots).collect()
    }

    /// Whether the host has `slot`.
    #[must_use]
    pub fn is_host(&self, slot: Slot) -> bool {
        self.seat_at(slot).is_some_and(|seat| Some(seat.id) == self.host)
    }

    /// Whether the match starts without the host's word, once every slot has a player who is ready.
    #[must_use]
    pub fn starts_when_full(&self) -> bool {
        self.is_rematch || !self.setup.policy.lobby
    }

    /// Replaces the settings. Whoever was ready has to say so again.
    pub fn set_settings(&mut self, settings: &[u8]) {
        (self.settings, self.stage) = (settings.into(), Stage::Lobby);
        self.edition = self.edition.wrapping_add(1);
        for seat in &mut self.seats {
            seat.is_ready = false;
        }
    }

    /// Starts the match at `first_frame`, with the seats that the board has.
    pub fn start(&mut self, first_frame: Frame) {
        let entrant = |seat: &Entry| Entrant { slots: seat.slots, data: seat.data.clone() };
        self.setup.lineup = self.seats.iter().map(entrant).collect();
        self.stage = Stage::Playing;
        self.saved_slots.clear();
        for seat in &mut self.seats {
            (seat.plays_from, seat.swap) = (Some(first_frame), None);
        }
    }

    /// Pauses at `frame` for the player of `by`, at the time `now_ms`.
    pub fn pause(&mut self, by: Slot, frame: Frame, now_ms: u64) {
        let ends_ms = now_ms + u64::from(self.setup.policy.max_pause_ms);
        self.pause = Some(Pause { frame, by, ends_ms });
        if let Some(seat) = self.seat_at_mut(by) {
            seat.pauses = seat.pauses.saturating_add(1);
        }
    }

    /// Changes the speed from `frame` on, unless it is that already.
    pub fn set_speed(&mut self, percent: u32, frame: Frame) {
        if percent != self.speed.percent {
            self.speed = Speed { percent, frame };
        }
    }

    /// Ends the pause.
    pub fn unpause(&mut self, by: Option<Slot>) {
        (self.pause, self.unpaused_by) = (None, by);
    }

    /// Ends a pause whose time is up at `now_ms`, and returns whether it has.
    pub fn expire_pause(&mut self, now_ms: u64) -> bool {
        let is_up = self.pause.is_some_and(|pause| now_ms >= pause.ends_ms);
        if is_up {
            self.unpause(None);
        }
        is_up
    }

    /// What has happened since `earlier`, which is a board of the same match.
    #[must_use]
    pub fn markers_since(&self, earlier: &Self) -> Vec<Marker> {
        let mut markers = Vec::new();
        let mut mark = |frame, kind| markers.push(Marker { frame, kind });
        if self.pause != earlier.pause {
            if let Some(Pause { frame, .. }) = earlier.pause {
                mark(frame, MarkerKind::Unpaused { by: self.unpaused_by });
            }
            if let Some(Pause { frame, by, .. }) = self.pause {
                mark(frame, MarkerKind::Paused { by });
            }
        }
        if self.speed != earlier.speed {
            mark(self.speed.frame, MarkerKind::SpeedChanged { percent: self.speed.percent });
        }
        for kick in self.kicks.iter().filter(|kick| !earlier.kicks.contains(kick)) {
            mark(kick.frame, MarkerKind::PlayerKicked { slots: kick.slots });
        }
        markers
    }
}
