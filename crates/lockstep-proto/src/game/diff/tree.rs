//! A written state as a tree of values, in the order of its bytes.
//!
//! The bytes stay where they are. Beside them is a flat list of tokens, which says what each piece of
//! them is.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use serde::Deserialize;

use crate::codec;

/// The end of a container with no more tokens than this is found by going through them.
pub(super) const SHORT_TOKENS: usize = 64;

/// The type of a value that has no parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scalar {
    /// `()` or `None`.
    Nothing,
    Bool,
    Char,
    U8,
    I8,
    /// Any wider unsigned integer. They are all written alike.
    Unsigned,
    Signed,
    F32,
    F64,
}

/// One piece of the bytes. A `u8` is its width, which for a container is that of its length or tag.
/// A `u16` is an index into [`Tree::names`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    Scalar(Scalar, u8),
    Text,
    Bytes,
    // Each of these is followed by its parts, and then by `End`.
    Some,
    Tuple,
    List(u8),
    Map(u8),
    Struct(u16),
    Variant(u8, u16),
    End,
}

pub(super) struct Tree<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) tokens: Vec<Token>,
    /// The token and the byte after each longer container, by its first token.
    pub(super) ends: BTreeMap<usize, (usize, usize)>,
    /// The fields of each struct, and the variants of each enum.
    pub(super) names: Vec<Vec<&'static str>>,
}

impl Tree<'_> {
    pub(super) fn root(&self) -> Option<Node<'_>> {
        self.values_from(Place { token: 0, byte: 0 }).next()
    }

    fn values_from(&self, place: Place) -> Values<'_> {
        Values { tree: self, token: place.token as usize, byte: place.byte as usize, raw_bytes: 0 }
    }
}

/// Where a value starts. It is small, for a list of millions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    token: u32,
    byte: u32,
}

/// One value with all its parts.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    tree: &'a Tree<'a>,
    pub(super) token: Token,
    pub(super) place: Place,
    pub(super) bytes: &'a [u8],
}

impl<'a> Node<'a> {
    /// The parts, where a map's keys and values take turns. None for a scalar or a string.
    pub(super) fn parts(self) -> Values<'a> {
        let mut parts = self.tree.values_from(self.place);
        match self.token {
            Token::Scalar(..) | Token::Text => parts.token = usize::MAX,
            Token::Bytes => {
                parts.raw_bytes = self.content().len();
                parts.byte += self.bytes.len() - parts.raw_bytes;
                parts.token = usize::MAX;
            }
            token => {
                parts.token += 1;
                parts.byte += width(token, self.bytes);
            }
        }
        parts
    }

    /// The part at `place` and those after it, or nothing if there is no place.
    pub(super) fn values_at(self, place: Option<Place>) -> Values<'a> {
        self.tree.values_from(place.unwrap_or(Place { token: u32::MAX, byte: 0 }))
    }

    /// The value itself, or what it holds if it is a `Some`.
    pub(super) fn inside_some(self) -> Self {
        if self.token == Token::Some { self.parts().next().unwrap_or(self) } else { self }
    }

    /// A struct's field names, or a variant's own name.
    pub(super) fn names(self) -> &'a [&'static str] {
        match self.token {
            Token::Struct(names) => &self.tree.names[usize::from(names)],
            Token::Variant(_, names) => {
                let index = self.read::<u32>() as usize;
                self.tree.names[usize::from(names)].get(index..=index).unwrap_or_default()
            }
            _ => &[],
        }
    }

    /// The value as a number, if it is one. It looks through `Some`.
    pub(super) fn number(self) -> Option<f64> {
        let node = self.inside_some();
        let Token::Scalar(scalar, _) = node.token else { return None };
        Some(match scalar {
            Scalar::U8 => node.bytes[0].into(),
            Scalar::I8 => node.read::<i8>().into(),
            Scalar::Unsigned => node.read::<u128>() as f64,
            Scalar::Signed => node.read::<i128>() as f64,
            Scalar::F32 => node.read::<f32>().into(),
            Scalar::F64 => node.read(),
            Scalar::Nothing | Scalar::Bool | Scalar::Char => return None,
        })
    }

    /// What a string or a byte string holds.
    pub(super) fn content(self) -> &'a [u8] {
        &self.bytes[self.bytes.len() - self.read::<usize>()..]
    }

    /// The scalar, length or tag that the value starts with.
    pub(super) fn read<T: Deserialize<'a> + Default>(mut self) -> T {
        codec::take(&mut self.bytes).unwrap_or_default()
    }
}

/// The values of one container.
pub(super) struct Values<'a> {
    tree: &'a Tree<'a>,
    token: usize,
    byte: usize,
    /// What is left of a byte string, whose parts have no tokens.
    raw_bytes: usize,
}

impl<'a> Iterator for Values<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let Tree { bytes, tokens, ends, .. } = self.tree;
        let (start, place) =
            (self.byte, Place { token: self.token as u32, byte: self.byte as u32 });
        let token = if self.raw_bytes > 0 {
            self.raw_bytes -= 1;
            self.byte += 1;
            Token::Scalar(Scalar::U8, 1)
        } else {
            let first = *tokens.get(self.token).filter(|&&token| token != Token::End)?;
            let mut depth = 0;
            for &token in tokens[self.token..].iter().take(SHORT_TOKENS) {
                self.token += 1;
                self.byte += width(token, &bytes[self.byte..]);
                match token {
                    Token::Scalar(..) | Token::Text | Token::Bytes => {}
                    Token::End => depth -= 1,
                    _ => depth += 1,
                }
                if depth == 0 {
                    break;
                }
            }
            if depth > 0 {
                (self.token, self.byte) = ends[&(place.token as usize)];
            }
            first
        };
        Some(Node { tree: self.tree, token, place, bytes: &bytes[start..self.byte] })
    }
}

/// How many of `bytes` the token at their front stands for.
#[inline]
fn width(token: Token, bytes: &[u8]) -> usize {
    match token {
        Token::Scalar(_, width) | Token::List(width) | Token::Map(width) => width.into(),
        Token::Variant(width, _) => width.into(),
        Token::Some => 1,
        Token::Tuple | Token::Struct(_) | Token::End => 0,
        Token::Text | Token::Bytes => {
            let mut rest = bytes;
            let len = codec::take::<usize>(&mut rest).unwrap_or_default();
            bytes.len() - rest.len() + len
        }
    }
}
