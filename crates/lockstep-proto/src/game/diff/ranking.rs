//! Chooses which of a collection's differing entries to name.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::AddAssign;

use super::MAX_DIFFERENCES;
use super::walk::Pair;

const MAX_ODD: usize = 12;
/// Entries are odd if no more than one in this many differ in other fields than the rest.
const ODD_ONE_IN: usize = 8;
/// Bounds the memory. Entries with any further pattern are never odd.
const MAX_PATTERNS: usize = 64;

/// How large a difference is. Floats decide first, because beside them integers are mostly indices,
/// whose distance means little.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Size {
    floats: f64,
    others: f64,
}

impl Size {
    /// A value that only one side has is further off than any number, and so is a NaN.
    pub(super) const LARGEST: Self = Self { floats: f64::INFINITY, others: 0.0 };

    /// Numbers give their distance, and other values count as 1.
    pub(super) fn of(pair: Pair<'_>) -> Self {
        let (Some(left), Some(right)) = (pair.left, pair.right) else { return Self::LARGEST };
        let numbers = left.number().zip(right.number());
        match numbers.map_or(1.0, |(left, right)| (left - right).abs()) {
            distance if distance.is_nan() => Self::LARGEST,
            floats if pair.is_float() => Self { floats, others: 0.0 },
            others => Self { floats: 0.0, others },
        }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.floats += other.floats;
        self.others += other.others;
    }
}

/// The few items of the largest size, largest first. Of equal ones, the earlier comes first.
pub(super) struct Largest<T>(Vec<(Size, T)>);

impl<T> Default for Largest<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Largest<T> {
    /// Calls `item` only if the item is among the largest so far.
    pub(super) fn add(&mut self, size: Size, item: impl FnOnce() -> T) {
        if self.0.get(MAX_DIFFERENCES - 1).is_none_or(|(smallest, _)| size > *smallest) {
            self.0.truncate(MAX_DIFFERENCES - 1);
            self.0.insert(self.0.partition_point(|(other, _)| *other >= size), (size, item()));
        }
    }

    pub(super) fn into_items(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map(|(_, item)| item)
    }
}

/// The differing entries of one collection, grouped by pattern. A pattern is a hash of the fields in
/// which an entry differs. Floats are left out, because rounding decides which of
/// those differ.
///
/// Size alone can mislead. A fault that wakes a pile of bodies changes them all by about as much, but
/// the body that it struck differs in other fields than those that it woke.
pub(super) struct Ranking<T> {
    /// How many entries have each pattern, and the largest of them.
    patterns: BTreeMap<u64, (usize, Largest<T>)>,
    largest: Largest<T>,
    pub(super) count: usize,
}

impl<T: Copy> Ranking<T> {
    pub(super) fn new() -> Self {
        Self { patterns: BTreeMap::new(), largest: Largest::default(), count: 0 }
    }

    pub(super) fn add(&mut self, pattern: u64, size: Size, entry: T) {
        self.count += 1;
        self.largest.add(size, || entry);
        if self.patterns.len() < MAX_PATTERNS || self.patterns.contains_key(&pattern) {
            let (count, largest) = self.patterns.entry(pattern).or_default();
            *count += 1;
            largest.add(size, || entry);
        }
    }

    /// The odd entries, and then the largest of the rest.
    pub(super) fn finish(mut self) -> (Vec<T>, Vec<T>) {
        let is_usual = |count: usize| (self.count - count) * ODD_ONE_IN <= self.count;
        let usual = self.patterns.iter().find(|(_, (count, _))| is_usual(*count));
        let usual = usual.map(|(&pattern, _)| pattern);
        let Some((_, rest)) = usual.and_then(|pattern| self.patterns.remove(&pattern)) else {
            return (Vec::new(), self.largest.into_items().collect());
        };
        let mut odd = Largest::default();
        for (size, entry) in self.patterns.into_values().flat_map(|(_, largest)| largest.0) {
            odd.add(size, || entry);
        }
        let odd: Vec<_> = odd.into_items().take(MAX_ODD).collect();
        let rest = rest.into_items().take(MAX_DIFFERENCES - odd.len()).collect();
        (odd, rest)
    }
}
