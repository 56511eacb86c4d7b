//! Makes a [`Tree`] of a written state, by noting what its type asks for while it is read.
//!
//! The value that comes out of reading cannot stand in for the bytes: a `HashMap` in it has a new
//! order each time.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use serde::de::value::{Error, U32Deserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};
use serde::{Deserialize, Serialize};

use super::names::{Declared, Written};
use super::tree::{SHORT_TOKENS, Scalar, Token, Tree};
use crate::codec;

/// Bounds the stack that a recursive type can take.
const MAX_DEPTH: usize = 256;
/// Bounds the tokens of values that take no bytes, such as a `Vec<()>` with a false length.
const MAX_TOKENS_PER_BYTE: usize = 32;
const SPARE_TOKENS: usize = 1 << 20;

/// None if the bytes are not a `T`, or are beyond the limits above.
pub(super) fn read<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<Tree<'_>> {
    let len = u32::try_from(bytes.len()).ok()? as usize;
    let max_tokens = len.saturating_mul(MAX_TOKENS_PER_BYTE).saturating_add(SPARE_TOKENS);
    let mut reader = Reader {
        len,
        rest: bytes,
        max_tokens: max_tokens.min(i32::MAX as usize),
        ..Reader::default()
    };
    let state = T::deserialize(&mut reader).ok()?;
    codec::finish(reader.rest).ok()?;
    let written = Written::by(&state);
    let names = reader.declared.iter().map(|declared| written.without_aliases(declared)).collect();
    Some(Tree { bytes, tokens: reader.tokens, ends: reader.ends, names })
}

#[derive(Default)]
struct Reader<'de> {
    len: usize,
    rest: &'de [u8],
    tokens: Vec<Token>,
    ends: BTreeMap<usize, (usize, usize)>,
    max_tokens: usize,
    depth: usize,
    declared: Vec<Declared>,
    /// The index in `declared`, by the addresses of the names.
    known: BTreeMap<[usize; 3], u16>,
}

impl<'de> Reader<'de> {
    /// A scalar, length or tag, and its width.
    fn take<T: Deserialize<'de>>(&mut self) -> Result<(T, u8), Error> {
        let before = self.rest.len();
        let value = codec::take(&mut self.rest).map_err(Error::custom)?;
        Ok((value, (before - self.rest.len()) as u8))
    }

    fn string(&mut self, token: Token) -> Result<&'de [u8], Error> {
        let mut rest = self.rest;
        let content = codec::take(&mut rest).and_then(|len| codec::take_bytes(&mut rest, len));
        let content = content.map_err(Error::custom)?;
        self.rest = rest;
        self.tokens.push(token);
        Ok(content)
    }

    fn container<T>(
        &mut self,
        token: Token,
        parts: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let first = self.tokens.len();
        self.tokens.push(token);
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH { Err(too_large()) } else { parts(self) };
        self.depth -= 1;
        self.tokens.push(Token::End);
        if self.tokens.len() - first > SHORT_TOKENS {
            self.ends.insert(first, (self.tokens.len(), self.len - self.rest.len()));
        }
        value
    }

    fn sequence<V: Visitor<'de>>(
        &mut self,
        token: Token,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.container(token, |reader| visitor.visit_seq(Parts { reader, len }))
    }

    fn declare(&mut self, owner: &'static str, names: Names) -> Result<u16, Error> {
        let key = [names.as_ptr().addr(), names.len(), owner.as_ptr().addr()];
        if let Some(&index) = self.known.get(&key) {
            return Ok(index);
        }
        let index = u16::try_from(self.declared.len()).map_err(|_| too_large())?;
        self.declared.push(Declared { owner, names });
        self.known.insert(key, index);
        Ok(index)
    }
}

type Names = &'static [&'static str];

fn too_large() -> Error {
    Error::custom("the state is too large or too deep")
}

macro_rules! scalars {
    ($($method:ident $visit:ident $scalar:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let (value, width) = self.take()?;
            self.tokens.push(Token::Scalar(Scalar::$scalar, width));
            visitor.$visit(value)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    scalars! {
        deserialize_bool visit_bool Bool,
        deserialize_char visit_char Char,
        deserialize_u8 visit_u8 U8,
        deserialize_u16 visit_u16 Unsigned,
        deserialize_u32 visit_u32 Unsigned,
        deserialize_u64 visit_u64 Unsigned,
        deserialize_u128 visit_u128 Unsigned,
        deserialize_i8 visit_i8 I8,
        deserialize_i16 visit_i16 Signed,
        deserialize_i32 visit_i32 Signed,
        deserialize_i64 visit_i64 Signed,
        deserialize_i128 visit_i128 Signed,
        deserialize_f32 visit_f32 F32,
        deserialize_f64 visit_f64 F64,
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("a state's bytes do not say what they are"))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor
            .visit_borrowed_str(str::from_utf8(self.string(Token::Text)?).map_err(Error::custom)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = str::from_utf8(self.string(Token::Text)?).map_err(Error::custom)?;
        visitor.visit_string(text.into())
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.string(Token::Bytes)?)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_byte_buf(self.string(Token::Bytes)?.into())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (is_some, width) = self.take()?;
        if is_some {
            return self.container(Token::Some, |reader| visitor.visit_some(reader));
        }
        self.tokens.push(Token::Scalar(Scalar::Nothing, width));
        visitor.visit_none()
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.tokens.push(Token::Scalar(Scalar::Nothing, 0));
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (len, width) = self.take()?;
        self.sequence(Token::List(width), len, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.sequence(Token::Tuple, len, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.sequence(Token::Tuple, len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (len, width) = self.take()?;
        self.container(Token::Map(width), |reader| visitor.visit_map(Parts { reader, len }))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let token = Token::Struct(self.declare(name, fields)?);
        self.sequence(token, fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let names = self.declare(name, variants)?;
        let (index, width) = self.take()?;
        let token = Token::Variant(width, names);
        self.container(token, |reader| visitor.visit_enum(Variant { reader, name, index }))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The parts of a container, of which `len` are left.
struct Parts<'a, 'de> {
    reader: &'a mut Reader<'de>,
    len: usize,
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(len) = self.len.checked_sub(1) else { return Ok(None) };
        if self.reader.tokens.len() > self.reader.max_tokens {
            return Err(too_large());
        }
        self.len = len;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.len)
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.reader)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.len)
    }
}

/// The variant `index` of the enum `name`.
struct Variant<'a, 'de> {
    reader: &'a mut Reader<'de>,
    name: &'static str,
    index: u32,
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(U32Deserializer::new(self.index))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.reader)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.reader.sequence(Token::Tuple, len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        de::Deserializer::deserialize_struct(self.reader, self.name, fields, visitor)
    }
}
