//! What messages are made of, and the macro that gives each its ID and codec.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{DecodeError, codec};

pub(crate) trait Field<'a>: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(bytes: &mut &'a [u8]) -> Result<Self, DecodeError>;
}

impl<'a, T: Serialize + Deserialize<'a>> Field<'a> for T {
    fn put(&self, out: &mut Vec<u8>) {
        codec::put(self, out);
    }

    fn take(bytes: &mut &'a [u8]) -> Result<Self, DecodeError> {
        codec::take(bytes)
    }
}

/// The bytes from here to the message's end, which need no length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rest<'a>(pub &'a [u8]);

impl<'a> Field<'a> for Rest<'a> {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }

    fn take(bytes: &mut &'a [u8]) -> Result<Self, DecodeError> {
        Ok(Self(core::mem::take(bytes)))
    }
}

/// Bytes that `Debug` does not show: a token or a ticket.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret<'a>(pub &'a [u8]);

impl fmt::Debug for Secret<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({} bytes)", self.0.len())
    }
}

/// At most 128 values that stay encoded until they are iterated, so decoding allocates nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct List<'a, T> {
    bytes: &'a [u8],
    item: PhantomData<T>,
}

/// The longest list has one value for each slot.
const MAX_LIST_ITEMS: usize = lockstep_core::MAX_SLOTS;

impl<'a, T: Serialize + DeserializeOwned> List<'a, T> {
    /// Encodes the first 128 of `items` in `buffer`.
    pub fn new(items: impl IntoIterator<Item = T>, buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        items.into_iter().take(MAX_LIST_ITEMS).for_each(|item| codec::put(&item, buffer));
        Self { bytes: buffer, item: PhantomData }
    }

    /// The values.
    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut rest = self.bytes;
        core::iter::from_fn(
            move || if rest.is_empty() { None } else { codec::take(&mut rest).ok() },
        )
    }
}

impl<'a, T: DeserializeOwned> Field<'a> for List<'a, T> {
    fn put(&self, out: &mut Vec<u8>) {
        codec::put(self.bytes, out);
    }

    fn take(bytes: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let list: &[u8] = codec::take(bytes)?;
        let mut rest = list;
        for _ in 0..MAX_LIST_ITEMS {
            if !rest.is_empty() {
                codec::take::<T>(&mut rest)?;
            }
        }
        codec::finish(rest).map(|()| Self { bytes: list, item: PhantomData })
    }
}

/// Declares a set of messages. Each is its one-byte ID, then its fields in order.
macro_rules! messages {
    (
        $(#[$meta:meta])*
        pub enum $name:ident<'a> {
            $(
                $(#[$variant_meta:meta])*
                $id:literal => $variant:ident $({ $($(#[$field_meta:meta])* $field:ident: $type:ty,)+ })?,
            )+
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name<'a> {
            $($(#[$variant_meta])* $variant $({ $($(#[$field_meta])* $field: $type,)+ })?,)+
        }

        impl<'a> $name<'a> {
            /// Appends the encoded message to `out`.
            pub fn encode(&self, out: &mut alloc::vec::Vec<u8>) {
                match self {
                    $(Self::$variant $({ $($field,)+ })? => {
                        out.push($id);
                        $($($crate::wire::Field::put($field, out);)+)?
                    })+
                }
            }

            /// The encoded message.
            #[must_use]
            pub fn to_vec(&self) -> alloc::vec::Vec<u8> {
                let mut out = alloc::vec::Vec::new();
                self.encode(&mut out);
                out
            }

            /// Decodes one whole message. An unknown ID gives `None`: the message is from a later
            /// release, and is skipped.
            ///
            /// # Errors
            /// If a known message is damaged, or has bytes left over.
            pub fn decode(mut bytes: &'a [u8]) -> Result<Option<Self>, $crate::DecodeError> {
                let message = match $crate::codec::take_bytes(&mut bytes, 1)?[0] {
                    $($id => Self::$variant $({ $($field: $crate::wire::Field::take(&mut bytes)?,)+ })?,)+
                    _ => return Ok(None),
                };
                $crate::codec::finish(bytes).map(|()| Some(message))
            }
        }
    };
}

pub(crate) use messages;
