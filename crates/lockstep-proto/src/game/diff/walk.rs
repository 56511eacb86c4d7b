//! Walks two trees together, down to the values that differ.

use alloc::vec::Vec;
use core::cmp::Ordering;

use lockstep_core::Checksum;

use super::tree::{Node, Place, Scalar, Token};

/// One step of a path.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// A field or a variant.
    Name(&'static str),
    Index(usize),
    Key(Node<'a>),
}

/// The steps from the root to a value, linked on the stack so that none is written unless it is shown.
#[derive(Clone, Copy)]
pub(super) struct Path<'p, 'a>(pub(super) Option<(&'p Path<'p, 'a>, Step<'a>)>);

impl<'p, 'a> Path<'p, 'a> {
    pub(super) const ROOT: Self = Self(None);

    pub(super) fn then(&'p self, step: Step<'a>) -> Self {
        Self(Some((self, step)))
    }

    pub(super) fn steps(&self) -> Vec<Step<'a>> {
        let links = core::iter::successors(self.0, |(parent, _)| parent.0);
        let mut steps: Vec<_> = links.map(|(_, step)| step).collect();
        steps.reverse();
        steps
    }
}

/// The values at one path. Either side may lack it.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) left: Option<Node<'a>>,
    pub(super) right: Option<Node<'a>>,
}

/// What differs at one path.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Value(Pair<'a>),
    /// A list or a set has the same entries in another order.
    Order,
    /// A map has the same keys in another order.
    KeyOrder,
}

impl<'a> Pair<'a> {
    fn is_equal(self) -> bool {
        self.left.map(|node| node.bytes) == self.right.map(|node| node.bytes)
    }

    /// Both values, if they are containers whose parts can be paired. It looks through `Some`.
    pub(super) fn containers(self) -> Option<(Node<'a>, Node<'a>)> {
        let (left, right) = (self.left?, self.right?);
        let is_alike = match (left.token, right.token) {
            (Token::Some, Token::Some) => {
                return Self { left: left.parts().next(), right: right.parts().next() }
                    .containers();
            }
            (Token::List(_), Token::List(_)) | (Token::Map(_), Token::Map(_)) => true,
            (Token::Tuple, Token::Tuple) | (Token::Bytes, Token::Bytes) => true,
            (Token::Struct(_), Token::Struct(_)) | (Token::Variant(..), Token::Variant(..)) => {
                left.names() == right.names()
            }
            _ => false,
        };
        is_alike.then_some((left, right))
    }

    /// Calls `visit` with everything that differs in the pair, in the order of the left side.
    pub(super) fn changes(
        self,
        path: &Path<'_, 'a>,
        visit: &mut impl FnMut(&Path<'_, 'a>, Change<'a>),
    ) {
        let Some((left, right)) = self.containers() else {
            return visit(path, Change::Value(self));
        };
        let parts = Parts::new(left, right);
        if let Some(change) = parts.order() {
            visit(path, change);
        }
        parts.for_each_differing(|step, pair| pair.changes(&path.then(step), visit));
    }

    pub(super) fn is_float(self) -> bool {
        let token = self.left.map(|node| node.inside_some().token);
        matches!(token, Some(Token::Scalar(Scalar::F32 | Scalar::F64, _)))
    }
}

/// The parts of two containers, paired by position or by key.
pub(super) struct Parts<'a> {
    left: Node<'a>,
    right: Node<'a>,
    /// For maps whose keys do not line up: where each key is on either side.
    keys: Option<Vec<[Option<Place>; 2]>>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(left: Node<'a>, right: Node<'a>) -> Self {
        let key_bytes = |map| keys(map).map(|key| key.bytes);
        let is_shuffled =
            matches!(left.token, Token::Map(_)) && key_bytes(left).ne(key_bytes(right));
        Self { left, right, keys: is_shuffled.then(|| match_keys(left, right)) }
    }

    /// The change of order, if both sides have the same entries or the same keys.
    pub(super) fn order(&self) -> Option<Change<'a>> {
        if let Some(keys) = &self.keys {
            return keys.as_flattened().iter().all(Option::is_some).then_some(Change::KeyOrder);
        }
        let sum = |list: Node<'_>| list.parts().map(hash).fold(0, u64::wrapping_add);
        let is_shuffled = matches!(self.left.token, Token::List(_))
            && self.left.bytes.len() == self.right.bytes.len()
            && sum(self.left) == sum(self.right);
        is_shuffled.then_some(Change::Order)
    }

    /// Calls `visit` with each pair of parts whose bytes differ. Returns the number of all pairs.
    pub(super) fn for_each_differing(&self, mut visit: impl FnMut(Step<'a>, Pair<'a>)) -> usize {
        let (mut lefts, mut rights) = (self.left.parts(), self.right.parts());
        let names = self.left.names();
        let mut index = 0;
        loop {
            if let Some(keys) = &self.keys {
                let Some([left, right]) = keys.get(index) else { return index };
                lefts = self.left.values_at(*left);
                rights = self.right.values_at(*right);
            }
            let key = match self.left.token {
                Token::Map(_) => lefts.next().or(rights.next()),
                _ => None,
            };
            let pair = Pair { left: lefts.next(), right: rights.next() };
            if pair.left.is_none() && pair.right.is_none() {
                return index;
            }
            if !pair.is_equal() {
                let name = names.get(index).copied().map(Step::Name);
                visit(key.map(Step::Key).or(name).unwrap_or(Step::Index(index)), pair);
            }
            index += 1;
        }
    }
}

fn keys(map: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    map.parts().step_by(2)
}

fn hash(node: Node<'_>) -> u64 {
    Checksum::of(node.bytes).0
}

/// Pairs the keys of two maps: those of the left one in its order, and then those that it lacks.
fn match_keys(left: Node<'_>, right: Node<'_>) -> Vec<[Option<Place>; 2]> {
    let by_hash = |map| {
        let mut keys: Vec<_> = keys(map).map(|key| (hash(key), key.place)).collect();
        keys.sort_unstable();
        keys.into_iter().peekable()
    };
    let (mut lefts, mut rights) = (by_hash(left), by_hash(right));
    let mut pairs = Vec::with_capacity(lefts.len());
    loop {
        let order = match (lefts.peek(), rights.peek()) {
            (Some(left), Some(right)) => left.0.cmp(&right.0),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => break,
        };
        let pair = [lefts.next_if(|_| order.is_le()), rights.next_if(|_| order.is_ge())];
        pairs.push(pair.map(|key| key.map(|(_, place)| place)));
    }
    pairs.sort_unstable_by_key(|&[left, right]| (left.is_none(), left.or(right)));
    pairs
}
