//! Names the places where two serialized states differ.
//!
//! `reader` makes a `tree` of each state, `walk` pairs their values, `survey` sums them up by field,
//! and `comparison` prints that. The crates that compare trees need std, and take tens of bytes for
//! each value of a state.

mod comparison;
mod names;
mod ranking;
mod reader;
mod survey;
mod text;
mod tree;
mod walk;

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

pub use comparison::Comparison;
use serde::Serialize;
use serde::de::DeserializeOwned;
use survey::{Picks, Survey};
use walk::Pair;

const MAX_DIFFERENCES: usize = 32;

/// One place where two states differ. It prints like `units[3].hp: 40 vs 41`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The path of the field, or `byte N` if no field can be named. If a serde state has equal
    /// fields but different bytes, it has a map or set whose order is not fixed.
    pub path: String,
    /// The value in the first state.
    pub left: String,
    /// The value in the second state.
    pub right: String,
}

impl Difference {
    /// A difference at `path`.
    pub fn new(path: impl fmt::Display, left: impl fmt::Display, right: impl fmt::Display) -> Self {
        Self { path: path.to_string(), left: left.to_string(), right: right.to_string() }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} vs {}", self.path, self.left, self.right)
    }
}

pub(super) fn first_byte(left: &[u8], right: &[u8]) -> Option<Difference> {
    let offset = (0..left.len().max(right.len())).find(|&at| left.get(at) != right.get(at))?;
    let show =
        |bytes: &[u8]| bytes.get(offset).map_or("the end".into(), |byte| format!("{byte:#04x}"));
    Some(Difference::new(format!("byte {offset}"), show(left), show(right)))
}

/// Some values in which two written `T`s differ. A map's order is named only if all values are equal.
pub(super) fn differences<T: Serialize + DeserializeOwned>(
    left: &[u8],
    right: &[u8],
) -> Vec<Difference> {
    match survey::<T>(left, right, MAX_DIFFERENCES) {
        Some((Survey { values: 0, key_order, .. }, _)) => key_order.into_iter().collect(),
        Some((_, picks)) => picks.values().cloned().collect(),
        None => first_byte(left, right).into_iter().collect(),
    }
}

pub(super) fn compare<T: Serialize + DeserializeOwned>(left: &[u8], right: &[u8]) -> Comparison {
    match survey::<T>(left, right, comparison::FEW_VALUES) {
        Some((survey, picks)) => Comparison::of_survey(&survey, &picks),
        None => Comparison::of_list(first_byte(left, right).as_slice()),
    }
}

/// None if no field can be named: the states are equal, or one of them is not a `T`.
fn survey<T: Serialize + DeserializeOwned>(
    left: &[u8],
    right: &[u8],
    few: usize,
) -> Option<(Survey, Picks)> {
    if left == right {
        return None;
    }
    let (left, right) = (reader::read::<T>(left)?, reader::read::<T>(right)?);
    let (survey, picks) = Survey::of(Pair { left: left.root(), right: right.root() }, few);
    (survey.values > 0 || survey.key_order.is_some()).then_some((survey, picks))
}
