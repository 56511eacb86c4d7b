//! Puts a stream together from parts that come in any order, and may overlap.

use std::collections::BTreeMap;

#[derive(Debug)]
pub(crate) struct Reassembly {
    /// The stream from `start` on, with zeros in its gaps.
    pub(crate) bytes: Vec<u8>,
    start: u64,
    /// Everything before this offset has arrived.
    pub(crate) received: u64,
    /// The start and end of each run of bytes behind a gap.
    early: BTreeMap<u64, u64>,
    max_gaps: usize,
}

impl Reassembly {
    pub(crate) fn new(start: u64, max_gaps: usize) -> Self {
        Self { bytes: Vec::new(), start, received: start, early: BTreeMap::new(), max_gaps }
    }

    /// The bytes before the first gap.
    pub(crate) fn whole(&self) -> &[u8] {
        &self.bytes[..(self.received - self.start) as usize]
    }

    pub(crate) fn has_gap(&self) -> bool {
        !self.early.is_empty()
    }

    /// Drops the first `len` of the whole bytes.
    pub(crate) fn discard(&mut self, len: usize) {
        self.bytes.drain(..len);
        self.start += len as u64;
    }

    /// Returns false if the part was not kept, because it would make too many gaps. The caller must
    /// bound `offset`, since the buffer grows to reach it.
    pub(crate) fn insert(&mut self, offset: u64, part: &[u8]) -> bool {
        let (mut from, mut end) = (offset.max(self.received), offset + part.len() as u64);
        if from >= end {
            return true;
        }
        let before = self.early.range(..=from).next_back().filter(|(_, until)| **until >= from);
        if from > self.received && before.is_none() && self.early.len() >= self.max_gaps {
            return false;
        }
        let place = (from - self.start) as usize..(end - self.start) as usize;
        self.bytes.resize(self.bytes.len().max(place.end), 0);
        self.bytes[place].copy_from_slice(&part[(from - offset) as usize..]);

        from = before.map_or(from, |(start, _)| *start);
        while let Some((&start, &until)) = self.early.range(from..=end).next() {
            self.early.remove(&start);
            end = end.max(until);
        }
        if from == self.received {
            self.received = end;
        } else {
            self.early.insert(from, end);
        }
        true
    }
}
