//! The only module that knows bincode: little-endian, with variable-length integers.
//!
//! Through serde, bincode's limit does not bound the length of a sequence. So no message has one:
//! they borrow bytes and strings, and carry lists as bytes.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use bincode::config::{self, Config};
use bincode::error::EncodeError;
use serde::{Deserialize, Serialize};

/// Bytes are not what they should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(String);

impl DecodeError {
    #[cold]
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Bounds what a string in a message, an input or a command may claim. It counts decoded width,
/// so it leaves room for a message of the largest size, or a command of one-byte `u64`s.
const VALUE_LIMIT_BYTES: usize = 2 << 20;
const STATE_LIMIT_BYTES: usize = 1 << 30;

struct Append<'a>(&'a mut Vec<u8>);

impl bincode::enc::write::Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Appends `value`. It panics on a type that bincode cannot write, which no input can cause.
pub(crate) fn put<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    if let Err(error) = bincode::serde::encode_into_writer(value, Append(out), config::standard()) {
        let name = core::any::type_name::<T>();
        panic!("{name} cannot be serialized ({error}); `serde(flatten)` is a usual cause");
    }
}

/// Reads a value off the front of `bytes`.
pub(crate) fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T, DecodeError> {
    take_with(bytes, config::standard().with_limit::<VALUE_LIMIT_BYTES>())
}

/// Reads a value that is the whole of `bytes`.
pub(crate) fn whole<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Result<T, DecodeError> {
    let value = take(&mut bytes)?;
    finish(bytes).map(|()| value)
}

/// Reads a game's state, which may be much larger than any message.
pub(crate) fn whole_state<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Result<T, DecodeError> {
    let value = take_with(&mut bytes, config::standard().with_limit::<STATE_LIMIT_BYTES>())?;
    finish(bytes).map(|()| value)
}

/// Splits `len` bytes off the front.
pub(crate) fn take_bytes<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8], DecodeError> {
    bytes.split_off(..len).ok_or_else(|| DecodeError::new("the data ends early"))
}

pub(crate) fn finish(rest: &[u8]) -> Result<(), DecodeError> {
    if rest.is_empty() { Ok(()) } else { Err(DecodeError::new("bytes are left over")) }
}

fn take_with<'a, T: Deserialize<'a>>(
    bytes: &mut &'a [u8],
    config: impl Config,
) -> Result<T, DecodeError> {
    let (value, len) =
        bincode::serde::borrow_decode_from_slice(bytes, config).map_err(DecodeError::new)?;
    *bytes = &bytes[len..];
    Ok(value)
}
