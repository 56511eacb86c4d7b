//! Writes paths and values as text of a bounded length, without control characters.

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display, Write};

use super::Difference;
use super::tree::{Node, Scalar, Token};
use super::walk::{Change, Step};

const MAX_VALUE_CHARS: usize = 80;
const MAX_KEY_CHARS: usize = 40;
const MAX_PATH_CHARS: usize = 120;
/// How much of two long strings is shown before the place where they part.
const LEAD_BYTES: usize = 20;

pub(super) fn difference(steps: &[Step<'_>], change: Change<'_>) -> Difference {
    let (left, right) = match change {
        Change::Order => ("one order".into(), "another".into()),
        Change::KeyOrder => ("one key order".into(), "another".into()),
        Change::Value(pair) => (value(pair.left, pair.right), value(pair.right, pair.left)),
    };
    Difference { path: path(steps), left, right }
}

/// A difference from a game's own code, held to the same bounds.
pub(super) fn bounded(difference: &Difference) -> Difference {
    Difference {
        path: clip(&difference.path, MAX_PATH_CHARS),
        left: clip(&difference.left, MAX_VALUE_CHARS),
        right: clip(&difference.right, MAX_VALUE_CHARS),
    }
}

/// A long path loses its middle.
pub(super) fn path(steps: &[Step<'_>]) -> String {
    let whole: String = steps.iter().copied().map(step).collect();
    let whole = if whole.is_empty() { "state" } else { whole.trim_start_matches('.') };
    let len = whole.chars().count();
    if len <= MAX_PATH_CHARS {
        return whole.into();
    }
    let half = MAX_PATH_CHARS / 2;
    whole.chars().take(half - 1).chain(['…']).chain(whole.chars().skip(len - half)).collect()
}

/// `.name`, `[index]` or `[key]`.
pub(super) fn step(step: Step<'_>) -> String {
    let name = match step {
        Step::Index(index) => return format!("[{index}]"),
        Step::Name(name) => name,
        Step::Key(key) => match string(key).filter(|name| is_word(name)) {
            Some(name) => name,
            None => return format!("[{}]", clip(key, MAX_KEY_CHARS)),
        },
    };
    clip(format_args!(".{name}"), MAX_PATH_CHARS)
}

fn is_word(text: &str) -> bool {
    (1..=MAX_KEY_CHARS).contains(&text.len())
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn string(node: Node<'_>) -> Option<&str> {
    let node = node.inside_some();
    if node.token == Token::Text { str::from_utf8(node.content()).ok() } else { None }
}

fn value(node: Option<Node<'_>>, other: Option<Node<'_>>) -> String {
    let Some(node) = node else { return "nothing".into() };
    if let (Some(ours), Some(theirs)) = (string(node), other.and_then(string)) {
        let same = ours.bytes().zip(theirs.bytes()).take_while(|(a, b)| a == b).count();
        if same > 2 * LEAD_BYTES {
            let rest = &ours[ours.floor_char_boundary(same - LEAD_BYTES)..];
            return clip(format_args!("…{rest:?}"), MAX_VALUE_CHARS);
        }
    }
    clip(node, MAX_VALUE_CHARS)
}

/// At most `max_chars` of the text, of which the last is `…` if there was more.
fn clip(text: impl Display, max_chars: usize) -> String {
    let mut clipped = Clipped { text: String::new(), room: max_chars };
    if write!(clipped, "{text}").is_err() {
        clipped.text.pop();
        clipped.text.push('…');
    }
    clipped.text
}

/// Fails once it is full, so that the rest of a large value is never formatted.
struct Clipped {
    text: String,
    room: usize,
}

impl Write for Clipped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| self.write_char(c))
    }

    fn write_char(&mut self, c: char) -> fmt::Result {
        if c.is_control() {
            return write!(self, "{}", c.escape_debug());
        }
        self.room = self.room.checked_sub(1).ok_or(fmt::Error)?;
        self.text.push(c);
        Ok(())
    }
}

impl Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = self.parts();
        match self.token {
            Token::Scalar(scalar, _) => write_scalar(f, *self, scalar),
            Token::Text => write!(f, "{:?}", string(*self).unwrap_or_default()),
            Token::Some => match parts.next() {
                Some(inner) if !matches!(inner.token, Token::Scalar(Scalar::Nothing, _)) => {
                    inner.fmt(f)
                }
                inner => write_list(f, "Some(", inner, ")"),
            },
            Token::Variant(..) => {
                f.write_str(self.names().first().unwrap_or(&"?"))?;
                match parts.next() {
                    None => Ok(()),
                    Some(inner) if inner.token == Token::Tuple => {
                        write_list(f, "(", inner.parts(), ")")
                    }
                    inner => write_list(f, "(", inner, ")"),
                }
            }
            Token::Struct(_) => {
                write_list(f, "{", self.names().iter().zip(parts).map(labelled), "}")
            }
            Token::Map(_) => {
                let entries = core::iter::from_fn(|| Some((parts.next()?, parts.next()?)));
                write_list(f, "{", entries.map(labelled), "}")
            }
            Token::Bytes | Token::Tuple | Token::List(_) | Token::End => {
                write_list(f, "[", parts, "]")
            }
        }
    }
}

fn labelled((label, value): (impl Display, Node<'_>)) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{label}: {value}"))
}

fn write_list(
    f: &mut fmt::Formatter<'_>,
    open: &str,
    items: impl IntoIterator<Item: Display>,
    close: &str,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.into_iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str(close)
}

fn write_scalar(f: &mut fmt::Formatter<'_>, node: Node<'_>, scalar: Scalar) -> fmt::Result {
    match scalar {
        Scalar::Nothing => f.write_str(if node.bytes.is_empty() { "()" } else { "None" }),
        Scalar::Bool => write!(f, "{}", node.read::<bool>()),
        Scalar::Char => write!(f, "{:?}", node.read::<char>()),
        Scalar::U8 => write!(f, "{}", node.read::<u8>()),
        Scalar::I8 => write!(f, "{}", node.read::<i8>()),
        Scalar::Unsigned => write!(f, "{}", node.read::<u128>()),
        Scalar::Signed => write!(f, "{}", node.read::<i128>()),
        Scalar::F32 => match node.read::<f32>() {
            nan if nan.is_nan() => write!(f, "NaN({:#010x})", nan.to_bits()),
            number => write!(f, "{number:?}"),
        },
        Scalar::F64 => match node.read::<f64>() {
            nan if nan.is_nan() => write!(f, "NaN({:#018x})", nan.to_bits()),
            number => write!(f, "{number:?}"),
        },
    }
}
