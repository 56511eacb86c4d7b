//! Names the places where two serialized states differ.
//!
//! Both states are turned into trees of CBOR values, which are then walked together. JSON values
//! would not allow every kind of map key, and the existing crates that compare trees need std.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use ciborium::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;

const MAX_DIFFERENCES: usize = 32;
const MAX_SHOWN_CHARS: usize = 80;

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

/// The fields in which two serialized states differ. None if either is not a `T`.
pub(super) fn fields<T: Serialize + DeserializeOwned>(
    left: &[u8],
    right: &[u8],
) -> Option<Vec<Difference>> {
    let tree = |bytes| Value::serialized(&codec::whole_state::<T>(bytes).ok()?).ok();
    let mut found = Found::default();
    walk(&format_args!(""), Some(&tree(left)?), Some(&tree(right)?), &mut found);
    Some(if found.values.is_empty() { found.order.into_iter().collect() } else { found.values })
}

#[derive(Default)]
struct Found {
    values: Vec<Difference>,
    /// The first map whose keys are in a different order on the two sides. It is reported only if
    /// every value is equal.
    order: Option<Difference>,
}

fn walk(path: &dyn fmt::Display, left: Option<&Value>, right: Option<&Value>, found: &mut Found) {
    if found.values.len() == MAX_DIFFERENCES {
        return;
    }
    match (left, right) {
        (Some(Value::Array(left)), Some(Value::Array(right))) => {
            for index in 0..left.len().max(right.len()) {
                walk(&format_args!("{path}[{index}]"), left.get(index), right.get(index), found);
            }
        }
        (Some(Value::Map(left)), Some(Value::Map(right))) => {
            let by_key = |entries: &'_ [(Value, Value)]| -> BTreeMap<String, usize> {
                entries.iter().enumerate().map(|(index, (key, _))| (step(key), index)).collect()
            };
            let (in_left, in_right) = (by_key(left), by_key(right));
            if found.order.is_none() && in_left != in_right {
                found.order = Some(Difference::new(name(path), "one key order", "another"));
            }
            for (key, value) in left {
                let step = step(key);
                let other = in_right.get(&step).map(|&index| &right[index].1);
                walk(&format_args!("{path}{step}"), Some(value), other, found);
            }
            for (step, &index) in in_right.iter().filter(|(step, _)| !in_left.contains_key(*step)) {
                walk(&format_args!("{path}{step}"), None, Some(&right[index].1), found);
            }
        }
        (Some(Value::Float(left)), Some(Value::Float(right)))
            if left.to_bits() == right.to_bits() => {}
        (Some(left), Some(right)) if left == right && !left.is_float() => {}
        _ => {
            let show = |value: Option<&Value>| -> String {
                value.map_or("nothing".into(), |value| {
                    text(value).chars().take(MAX_SHOWN_CHARS).collect()
                })
            };
            found.values.push(Difference::new(name(path), show(left), show(right)));
        }
    }
}

fn name(path: &dyn fmt::Display) -> String {
    let path = path.to_string();
    if path.is_empty() { "state" } else { path.trim_start_matches('.') }.into()
}

/// The piece of a path that selects the entry under `key`: `.name` or `[key]`.
fn step(key: &Value) -> String {
    match key {
        Value::Text(name) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
            format!(".{name}")
        }
        key => format!("[{}]", text(key)),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Integer(number) => i128::from(*number).to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Bool(flag) => flag.to_string(),
        Value::Text(text) => format!("{text:?}"),
        Value::Null => "None".into(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(", "))
        }
        Value::Map(entries) => {
            let entry = |(key, value): &(Value, Value)| {
                format!("{}: {}", step(key).trim_start_matches('.'), text(value))
            };
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => format!("{other:?}"),
    }
}
