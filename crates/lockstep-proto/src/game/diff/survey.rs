//! Sums up two trees by field, and picks the values to show.
//!
//! The fields of a struct take turns at every level. So a field with a thousand differences gets no
//! more of the first lines than its neighbour with one.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use lockstep_core::Checksum;

use super::ranking::{Largest, Ranking, Size};
use super::tree::{Node, Token};
use super::walk::{Change, Pair, Parts, Path, Step};
use super::{Difference, MAX_DIFFERENCES, text};

/// A collection of few and large entries, such as a match's levels, is summed up entry by entry.
const FEW_ENTRIES: usize = 8;
const LARGE_ENTRY_BYTES: usize = 1024;
/// A struct below this depth is summed up as a whole, which bounds the fields of a recursive type.
const MAX_FIELD_DEPTH: usize = 10;
/// So many odd entries share their collection's first turn, since they are the likeliest cause.
const ODD_IN_FIRST_TURN: usize = 5;

/// A field that differs.
pub(super) enum Field {
    Value(Difference),
    Collection(Collection),
}

pub(super) struct Collection {
    pub(super) path: String,
    pub(super) len: usize,
    pub(super) differing: usize,
    /// Both sides have the same entries.
    pub(super) is_shuffled: bool,
    /// The steps to the entries that differ in other fields than nearly all the rest.
    pub(super) odd: Vec<String>,
    /// The steps to the other entries that differ most.
    pub(super) largest: Vec<String>,
}

/// The first fields and values of a part of the state.
#[derive(Default)]
pub(super) struct Picks {
    pub(super) fields: Vec<Field>,
    /// The values of each turn.
    turns: Vec<Vec<Difference>>,
}

impl Picks {
    pub(super) fn values(&self) -> impl Iterator<Item = &Difference> {
        self.turns.iter().flatten().take(MAX_DIFFERENCES)
    }
}

/// What was found in all, shown or not.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) fields: usize,
    pub(super) values: usize,
    /// The first map whose keys are in another order. That does not count as a differing value.
    pub(super) key_order: Option<Difference>,
}

impl Survey {
    /// If no more than `few` values differ, the picks have them all, in the order of the state.
    pub(super) fn of(states: Pair<'_>, few: usize) -> (Self, Picks) {
        let mut survey = Self::default();
        let mut picks = survey.field(&Path::ROOT, 0, states);
        if survey.values <= few {
            picks.turns.clear();
            states.changes(&Path::ROOT, &mut |path, change| {
                if !matches!(change, Change::KeyOrder) {
                    picks.turns.push(vec![text::difference(&path.steps(), change)]);
                }
            });
        }
        (survey, picks)
    }

    fn field<'a>(&mut self, path: &Path<'_, 'a>, depth: usize, pair: Pair<'a>) -> Picks {
        let Some((left, right)) = pair.containers() else {
            self.fields += 1;
            self.values += 1;
            let difference = text::difference(&path.steps(), Change::Value(pair));
            return Picks {
                fields: vec![Field::Value(difference.clone())],
                turns: vec![vec![difference]],
            };
        };
        let parts = Parts::new(left, right);
        let order = parts.order();
        let is_shuffled = order.is_some_and(|change| self.count(path, change));
        if is_shuffled || depth == MAX_FIELD_DEPTH || !(has_fields(left) && has_fields(right)) {
            return self.collection(path, &parts, is_shuffled);
        }
        let (mut fields, mut turns) = (Vec::new(), Vec::new());
        parts.for_each_differing(|step, pair| {
            let picks = self.field(&path.then(step), depth + 1, pair);
            fields.push(picks.fields);
            turns.push(picks.turns);
        });
        // A collection's line says more than a single value's, so it has its turn first.
        fields.sort_by_key(|fields| matches!(fields.first(), Some(Field::Value(_))));
        Picks { fields: take_turns(fields), turns: take_turns(turns) }
    }

    fn collection<'a>(
        &mut self,
        path: &Path<'_, 'a>,
        parts: &Parts<'a>,
        is_shuffled: bool,
    ) -> Picks {
        let mut ranking = Ranking::new();
        let len = parts.for_each_differing(|step, pair| {
            let (before, entry) = (self.values, path.then(step));
            let (mut pattern, mut size) = (0_u64, Size::default());
            pair.changes(&entry, &mut |path, change| {
                if self.count(path, change)
                    && let Change::Value(pair) = change
                {
                    size += Size::of(pair);
                    if !pair.is_float() {
                        pattern = pattern.wrapping_add(hash_of_names(path, &entry));
                    }
                }
            });
            if self.values > before {
                ranking.add(pattern, size, (step, pair));
            }
        });
        let differing = ranking.count;
        if differing == 0 {
            return Picks::default();
        }
        self.fields += 1;

        let (odd, largest) = ranking.finish();
        let values = odd.iter().chain(&largest).map(|&(step, pair)| values(&path.then(step), pair));
        let order = is_shuffled.then(|| text::difference(&path.steps(), Change::Order));
        let mut values = order.into_iter().chain(take_turns(values.collect()));
        let first = values.by_ref().take(odd.len().clamp(1, ODD_IN_FIRST_TURN)).collect();
        let turns = [first].into_iter().chain(values.map(|value| vec![value])).collect();
        let [odd, largest] =
            [odd, largest].map(|entries| entries.into_iter().map(|it| text::step(it.0)).collect());
        let collection = Collection {
            path: text::path(&path.steps()),
            len,
            differing,
            is_shuffled,
            odd,
            largest,
        };
        Picks { fields: vec![Field::Collection(collection)], turns }
    }

    /// Notes a change, and says whether it counts as a differing value.
    fn count(&mut self, path: &Path<'_, '_>, change: Change<'_>) -> bool {
        if matches!(change, Change::KeyOrder) {
            self.key_order.get_or_insert_with(|| text::difference(&path.steps(), change));
            return false;
        }
        self.values += 1;
        true
    }
}

/// Whether each part of the container gets a line of its own.
fn has_fields(node: Node<'_>) -> bool {
    let len = match node.token {
        Token::Struct(_) | Token::Variant(..) => return true,
        Token::Tuple => node.parts().take(FEW_ENTRIES + 1).count(),
        _ => node.read(),
    };
    len <= FEW_ENTRIES && node.bytes.len() >= len.max(1) * LARGE_ENTRY_BYTES
}

/// The values in which one entry differs most.
fn values<'a>(path: &Path<'_, 'a>, entry: Pair<'a>) -> Vec<Difference> {
    let mut largest = Largest::default();
    entry.changes(path, &mut |path, change| {
        let size = match change {
            Change::Value(pair) => Size::of(pair),
            Change::Order => Size::LARGEST,
            Change::KeyOrder => return,
        };
        largest.add(size, || (path.steps(), change));
    });
    largest.into_items().map(|(steps, change)| text::difference(&steps, change)).collect()
}

/// A hash of the field names on the way from `entry` to `path`.
fn hash_of_names(mut path: &Path<'_, '_>, entry: &Path<'_, '_>) -> u64 {
    let mut hash = 1_u64;
    while let Some((parent, step)) = path.0.filter(|_| !core::ptr::addr_eq(path, entry)) {
        if let Step::Name(name) = step {
            hash = hash.rotate_left(1) ^ Checksum::of(name.as_bytes()).0;
        }
        path = parent;
    }
    hash
}

/// The first of each list, then the second of each, and so on.
fn take_turns<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut items: Vec<_> =
        lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    items.sort_by_key(|(turn, _)| *turn);
    items.into_iter().take(MAX_DIFFERENCES).map(|(_, item)| item).collect()
}
