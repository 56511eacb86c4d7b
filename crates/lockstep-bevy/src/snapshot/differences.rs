//! Names the entity, the component and the field in which two written states differ.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use lockstep_client::{Difference, State};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bytes::{Written, decode, decode_rows};
use super::column::{Differences, bytes_of};
use crate::entities::Number;

/// As many as [`State::differences`] may give.
const MAX_DIFFERENCES: usize = 32;

/// By game and name. Two states are compared without a world, so this holds what any app in the process
/// has registered.
static COLUMNS: Mutex<BTreeMap<(TypeId, String), Differences>> = Mutex::new(BTreeMap::new());

pub(super) fn remember<G: 'static>(name: &str, differences: Differences) {
    let mut columns = COLUMNS.lock().unwrap_or_else(PoisonError::into_inner);
    columns.insert((TypeId::of::<G>(), name.into()), differences);
}

/// Takes from each type in turn, so that one which differs everywhere does not hide the others.
pub(crate) fn differences<G: 'static>(left: &[u8], right: &[u8]) -> Vec<Difference> {
    let (Ok(left), Ok(right)) = (Written::parse(left), Written::parse(right)) else {
        return of_bytes("the state", left, right);
    };
    let mut lists = vec![of_entities(&left, &right).into_iter()];
    for name in BTreeSet::from_iter(left.columns.keys().chain(right.columns.keys())) {
        let columns = COLUMNS.lock().unwrap_or_else(PoisonError::into_inner);
        let compare = columns.get(&(TypeId::of::<G>(), name.clone())).copied().unwrap_or(of_bytes);
        drop(columns);
        let name_as_text = name.escape_debug().to_string();
        lists.push(compare(&name_as_text, left.column(name), right.column(name)).into_iter());
    }
    let turns = (0..MAX_DIFFERENCES)
        .flat_map(|_| Vec::from_iter(lists.iter_mut().flat_map(Iterator::next)));
    turns.take(MAX_DIFFERENCES).collect()
}

fn of_entities(left: &Written, right: &Written) -> Vec<Difference> {
    let numbers = BTreeSet::from_iter(left.entities.keys().chain(right.entities.keys()));
    let show = |side: &Written, number: &Number| {
        side.entities.get(number).map_or("absent".into(), |born| format!("spawned on frame {born}"))
    };
    let differing =
        numbers.into_iter().filter(|it| left.entities.get(it) != right.entities.get(it));
    let named =
        |it: &Number| Difference::new(format!("entity {}", it.0), show(left, it), show(right, it));
    let count = (left.last_number != right.last_number)
        .then(|| Difference::new("entities spawned", left.last_number, right.last_number));
    differing.map(named).chain(count).take(MAX_DIFFERENCES).collect()
}

/// For a column that has a `T` for each of some entities.
pub(super) fn of_rows<T: Serialize + DeserializeOwned>(
    name: &str,
    left: &[u8],
    right: &[u8],
) -> Vec<Difference> {
    let (Ok(lefts), Ok(rights)) = (decode_rows::<T>(left), decode_rows::<T>(right)) else {
        return of_bytes(name, left, right);
    };
    let numbers = BTreeSet::from_iter(lefts.keys().chain(rights.keys())).into_iter();
    let found = numbers.flat_map(|it| {
        of_values(&format!("entity {}, {name}", it.0), lefts.get(it), rights.get(it))
    });
    or_else_bytes(found.take(MAX_DIFFERENCES).collect(), name, left, right)
}

pub(super) fn of_resource<T: Serialize + DeserializeOwned>(
    name: &str,
    left: &[u8],
    right: &[u8],
) -> Vec<Difference> {
    let found = match (decode::<Option<T>>(left), decode::<Option<T>>(right)) {
        (Ok(left), Ok(right)) => of_values(name, left.as_ref(), right.as_ref()),
        _ => Vec::new(),
    };
    or_else_bytes(found, name, left, right)
}

fn of_values<T: State>(name: &str, left: Option<&T>, right: Option<&T>) -> Vec<Difference> {
    match (left, right) {
        (Some(left), Some(right)) => {
            let mut found = T::differences(&bytes_of(left), &bytes_of(right));
            for Difference { path, .. } in &mut found {
                let is_field = path.starts_with(|it: char| it.is_alphanumeric() || it == '_');
                *path = format!("{name}{}{path}", if is_field { "." } else { "" });
            }
            found
        }
        (Some(_), None) => vec![Difference::new(name, "present", "absent")],
        (None, Some(_)) => vec![Difference::new(name, "absent", "present")],
        (None, None) => Vec::new(),
    }
}

fn or_else_bytes(found: Vec<Difference>, name: &str, left: &[u8], right: &[u8]) -> Vec<Difference> {
    if found.is_empty() { of_bytes(name, left, right) } else { found }
}

fn of_bytes(name: &str, left: &[u8], right: &[u8]) -> Vec<Difference> {
    let show = |bytes| {
        format!(
            "{} bytes with checksum {}",
            <[u8]>::len(bytes),
            lockstep_client::Checksum::of(bytes)
        )
    };
    Vec::from_iter((left != right).then(|| Difference::new(name, show(left), show(right))))
}
