//! Tells the names of fields and variants from their aliases.
//!
//! A type that is being read declares both in one list, so one `serde(alias)` would shift every name
//! after it. A type that is being written gives only the true names.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use serde::Serialize;
use serde::de::value::Error;
use serde::ser::{self, Serializer};

type Name = &'static str;

/// The names that the struct or enum `owner` accepts.
pub(super) struct Declared {
    pub(super) owner: Name,
    pub(super) names: &'static [Name],
}

/// Each name that a state wrote, with its owner and its index there. The key is their addresses,
/// which are quick to compare.
#[derive(Default)]
pub(super) struct Written(BTreeMap<[usize; 4], (Name, usize, Name)>);

impl Written {
    pub(super) fn by(state: &impl Serialize) -> Self {
        let mut written = Self::default();
        // After an error, the remaining names are taken as declared.
        let _ = state.serialize(&mut written);
        written
    }

    pub(super) fn without_aliases(&self, declared: &Declared) -> Vec<Name> {
        let Declared { owner, names } = *declared;
        let written: Vec<_> = self.0.values().filter(|written| written.0 == owner).collect();
        let name = |index: usize| {
            let was_written = |name: &&Name| written.contains(&&(owner, index, **name));
            *names[index..].iter().find(was_written).unwrap_or(&names[index])
        };
        (0..names.len()).map(name).collect()
    }

    fn note(&mut self, owner: Name, index: usize, name: Name) {
        let key = [name.as_ptr().addr(), name.len(), index, owner.as_ptr().addr()];
        self.0.entry(key).or_insert((owner, index, name));
    }

    fn parts(&mut self, owner: Name) -> Result<Parts<'_>, Error> {
        Ok(Parts { written: self, owner, index: 0 })
    }
}

macro_rules! nameless {
    ($($method:ident($($type:ty)?))*) => {$(
        fn $method(self $(, _: $type)?) -> Result<(), Error> {
            Ok(())
        }
    )*};
}

impl<'a> Serializer for &'a mut Written {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeTupleStruct = Parts<'a>;
    type SerializeTupleVariant = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeStructVariant = Parts<'a>;

    nameless! {
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u128(u128) serialize_i128(i128) serialize_f32(f32) serialize_f64(f64)
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(Name)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, owner: Name, index: u32, name: Name) -> Result<(), Error> {
        self.note(owner, index as usize, name);
        Ok(())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        owner: Name,
        index: u32,
        name: Name,
        value: &T,
    ) -> Result<(), Error> {
        self.note(owner, index as usize, name);
        value.serialize(self)
    }

    fn serialize_tuple_variant(
        self,
        owner: Name,
        index: u32,
        name: Name,
        _: usize,
    ) -> Result<Parts<'a>, Error> {
        self.note(owner, index as usize, name);
        self.parts(owner)
    }

    fn serialize_struct_variant(
        self,
        owner: Name,
        index: u32,
        name: Name,
        len: usize,
    ) -> Result<Parts<'a>, Error> {
        self.serialize_tuple_variant(owner, index, name, len)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Error> {
        self.parts("")
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>, Error> {
        self.parts("")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>, Error> {
        self.parts("")
    }

    fn serialize_tuple_struct(self, owner: Name, _: usize) -> Result<Parts<'a>, Error> {
        self.parts(owner)
    }

    fn serialize_struct(self, owner: Name, _: usize) -> Result<Parts<'a>, Error> {
        self.parts(owner)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The parts of one container.
pub(super) struct Parts<'a> {
    written: &'a mut Written,
    owner: Name,
    index: usize,
}

macro_rules! parts {
    ($($trait:ident: $($method:ident($($name:ident)?))+,)*) => {$(
        impl ser::$trait for Parts<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: Name,)?
                value: &T,
            ) -> Result<(), Error> {
                $(self.written.note(self.owner, self.index, $name);)?
                self.index += 1;
                value.serialize(&mut *self.written)
            })+

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element(),
    SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(),
    SerializeTupleVariant: serialize_field(),
    SerializeMap: serialize_key() serialize_value(),
    SerializeStruct: serialize_field(name),
    SerializeStructVariant: serialize_field(name),
}
