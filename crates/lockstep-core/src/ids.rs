//! The types that identify frames, slots, commands and states.

use core::fmt;
use core::ops::{Add, AddAssign, BitAnd, BitOr, Sub};

/// The most slots that a match can have.
pub const MAX_SLOTS: usize = 128;

/// A number was outside the range that its type allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{what} must be from {min} to {max}, not {value}")]
pub struct OutOfRange {
    pub(crate) what: &'static str,
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) value: u32,
}

/// A step of the simulation, counted from 0. The state *at* frame N is the one after N steps.
///
/// Arithmetic saturates, so a frame number never wraps. The numbers last for 207 days at the
/// highest rate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Frame(pub u32);

impl Frame {
    /// The first frame of a match.
    pub const ZERO: Self = Self(0);
    /// Later than any frame of a match.
    pub const MAX: Self = Self(u32::MAX);

    /// The frames from `earlier` to this one, or 0 if `earlier` is later.
    #[must_use]
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.saturating_sub(earlier.0)
    }

    /// Every frame from this one up to, but not including, `end`.
    pub fn until(self, end: Self) -> impl Iterator<Item = Self> {
        (self.0..end.0).map(Self)
    }
}

impl Add<u32> for Frame {
    type Output = Self;
    fn add(self, frames: u32) -> Self {
        Self(self.0.saturating_add(frames))
    }
}

impl AddAssign<u32> for Frame {
    fn add_assign(&mut self, frames: u32) {
        *self = *self + frames;
    }
}

impl Sub<u32> for Frame {
    type Output = Self;
    fn sub(self, frames: u32) -> Self {
        Self(self.0.saturating_sub(frames))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A player's place in a match, counted from 0 and always below [`MAX_SLOTS`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "u8", into = "u8"))]
pub struct Slot(u8);

impl Slot {
    /// The slot with this index.
    ///
    /// # Panics
    /// If `index` is not below [`MAX_SLOTS`]. Use `try_from` for a number from outside.
    #[must_use]
    pub const fn new(index: usize) -> Self {
        assert!(index < MAX_SLOTS, "a slot's index must be below 128");
        Self(index as u8)
    }

    /// The slot as an index into a list of players.
    #[must_use]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The slots of a match of `players`, in order.
    pub fn all(players: usize) -> impl Iterator<Item = Self> + Clone {
        (0..players.min(MAX_SLOTS)).map(Self::new)
    }
}

impl TryFrom<u8> for Slot {
    type Error = OutOfRange;
    fn try_from(index: u8) -> Result<Self, OutOfRange> {
        if usize::from(index) < MAX_SLOTS {
            Ok(Self(index))
        } else {
            Err(OutOfRange { what: "a slot", min: 0, max: 127, value: index.into() })
        }
    }
}

impl From<Slot> for u8 {
    fn from(slot: Slot) -> u8 {
        slot.0
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of slots. `|`, `&` and `-` give the union, intersection and difference.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SlotSet(u128);

impl SlotSet {
    /// The set without any slot.
    pub const EMPTY: Self = Self(0);

    /// Whether `slot` is in the set.
    #[must_use]
    pub const fn contains(self, slot: Slot) -> bool {
        self.0 >> slot.0 & 1 == 1
    }

    /// How many slots the set has.
    #[must_use]
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether the set has no slot.
    #[must_use]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The lowest slot.
    #[must_use]
    pub fn first(self) -> Option<Slot> {
        (self.0 != 0).then(|| Slot(self.0.trailing_zeros() as u8))
    }

    /// The slots, lowest first.
    #[must_use]
    pub fn iter(self) -> SlotSetIter {
        SlotSetIter(self)
    }
}

/// The slots of a [`SlotSet`], lowest first.
#[derive(Debug, Clone)]
pub struct SlotSetIter(SlotSet);

impl Iterator for SlotSetIter {
    type Item = Slot;

    #[inline]
    fn next(&mut self) -> Option<Slot> {
        let slot = self.0.first()?;
        self.0.0 &= self.0.0 - 1;
        Some(slot)
    }
}

impl IntoIterator for SlotSet {
    type Item = Slot;
    type IntoIter = SlotSetIter;

    fn into_iter(self) -> SlotSetIter {
        self.iter()
    }
}

impl From<Slot> for SlotSet {
    fn from(slot: Slot) -> Self {
        Self(1 << slot.0)
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        slots.into_iter().fold(Self::EMPTY, |set, slot| set | slot.into())
    }
}

impl BitOr for SlotSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SlotSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for SlotSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(Slot::index)).finish()
    }
}

/// A command's number, counted for each sender. It wraps around, so IDs cannot be sorted; use
/// [`CommandId::since`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct CommandId(pub u32);

impl CommandId {
    /// How many commands come from `earlier` up to this one.
    #[must_use]
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }
}

impl Add<u32> for CommandId {
    type Output = Self;
    fn add(self, commands: u32) -> Self {
        Self(self.0.wrapping_add(commands))
    }
}

/// The 64-bit XXH3 hash of a serialized state. It prints as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Checksum(pub u64);

impl Checksum {
    /// The checksum of a serialized state.
    #[must_use]
    pub fn of(state: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(state))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
