//! Values as CBOR. A struct is a map from field numbers, and an enum is its variant's number.

use std::convert::Infallible;
use std::sync::Arc;

use minicbor::data::Type;
use minicbor::{Decoder, Encoder};
use uuid::Uuid;

use super::{FORMAT, Unreadable};
use crate::{OrderId, Time};

pub(super) trait Stored: Sized {
    fn write(&self, to: &mut Writer) -> Written;
    fn read(from: &mut Reader) -> Result<Self, Unreadable>;
}

pub(super) type Written = Result<(), minicbor::encode::Error<Infallible>>;

pub(super) struct Writer {
    pub cbor: Encoder<Vec<u8>>,
    epoch: Time,
}

pub(super) struct Reader<'a> {
    pub cbor: Decoder<'a>,
    epoch: Time,
    /// A record leaves it out, since its row has it.
    pub order_id: &'a OrderId,
}

/// Times are stored as their distance from `epoch`, which takes a third of the bytes if it is near.
pub(super) fn encode(value: &impl Stored, epoch: Time) -> Vec<u8> {
    let mut record = Vec::with_capacity(256);
    record.push(FORMAT);
    let mut writer = Writer { cbor: Encoder::new(record), epoch };
    value.write(&mut writer).expect("a vector takes any bytes");
    writer.cbor.into_writer()
}

pub(super) fn decode<T: Stored>(
    record: &[u8],
    epoch: Time,
    order_id: &OrderId,
) -> Result<T, Unreadable> {
    let cbor = match record {
        [FORMAT, cbor @ ..] => cbor,
        [format, ..] if super::NEWER_FORMATS.contains(format) => return Err(Unreadable::Newer),
        _ => return Err(Unreadable::Damaged),
    };
    let mut reader = Reader { cbor: Decoder::new(cbor), epoch, order_id };
    let value = T::read(&mut reader)?;
    if reader.cbor.position() == cbor.len() { Ok(value) } else { Err(Unreadable::Damaged) }
}

/// The decoder's error is dropped, since its text could quote a token.
impl From<minicbor::decode::Error> for Unreadable {
    fn from(_: minicbor::decode::Error) -> Self {
        Self::Damaged
    }
}

/// Numbers a struct's fields. Those after `optional` are left out while they have their default.
/// Those after `beside` are not stored, and reading gives them the value shown.
macro_rules! stored_structs {
    ($($type:ident {
        $($number:literal $field:ident),* $(,)?
        $(; optional $($optional_number:literal $optional:ident),* $(,)?)?
    } $(+ beside($reader:pat_param) { $($beside:ident: $value:expr),* $(,)? })?)*) => {$(
        impl Stored for $type {
            fn write(&self, to: &mut Writer) -> Written {
                // Naming every field makes a new one a compile error until it has its number.
                let Self { $($field,)* $($($optional,)*)? $($($beside: _,)*)? } = self;
                let required: &[u8] = &[$($number),*];
                to.cbor.map(required.len() as u64 $($(+ u64::from(!is_default($optional)))*)?)?;
                $(
                    to.cbor.u8($number)?;
                    $field.write(to)?;
                )*
                $($(if !is_default($optional) {
                    to.cbor.u8($optional_number)?;
                    $optional.write(to)?;
                })*)?
                Ok(())
            }

            fn read(from: &mut Reader) -> Result<Self, Unreadable> {
                $(let mut $field = None;)*
                $($(let mut $optional = None;)*)?
                for _ in 0..from.cbor.map()?.ok_or(Unreadable::Damaged)? {
                    match from.cbor.u8()? {
                        $($number => $field = Some(Stored::read(from)?),)*
                        $($($optional_number => $optional = Some(Stored::read(from)?),)*)?
                        _ => return Err(Unreadable::Damaged),
                    }
                }
                $(let $reader = &*from;)?
                Ok(Self {
                    $($field: $field.ok_or(Unreadable::Damaged)?,)*
                    $($($optional: $optional.unwrap_or_default(),)*)?
                    $($($beside: $value,)*)?
                })
            }
        }
    )*};
}

/// Numbers an enum's variants. One with fields is an array of its number and those.
macro_rules! stored_enums {
    ($($type:ident {
        $($number:literal $variant:ident $(($inner:ident))? $({ $($field:ident),* })?),* $(,)?
    })*) => {$(
        impl Stored for $type {
            fn write(&self, to: &mut Writer) -> Written {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => {
                        $(to.cbor.array(1 + [stringify!($inner)].len() as u64)?;)?
                        $(to.cbor.array(1 + [$(stringify!($field)),*].len() as u64)?;)?
                        to.cbor.u8($number)?;
                        $($inner.write(to)?;)?
                        $($($field.write(to)?;)*)?
                    }
                )*}
                Ok(())
            }

            fn read(from: &mut Reader) -> Result<Self, Unreadable> {
                match from.variant()? {
                    $($number => {
                        $(let $inner = Stored::read(from)?;)?
                        $($(let $field = Stored::read(from)?;)*)?
                        Ok(Self::$variant $(($inner))? $({ $($field),* })?)
                    })*
                    _ => Err(Unreadable::Damaged),
                }
            }
        }
    )*};
}

/// For a type that wraps one value.
macro_rules! stored_as_inner {
    ($($type:ident),*) => {$(
        impl Stored for $type {
            fn write(&self, to: &mut Writer) -> Written {
                self.0.write(to)
            }

            fn read(from: &mut Reader) -> Result<Self, Unreadable> {
                Stored::read(from).map(Self)
            }
        }
    )*};
}

pub(super) use {stored_as_inner, stored_enums, stored_structs};

impl Reader<'_> {
    pub fn variant(&mut self) -> Result<u8, Unreadable> {
        if self.cbor.datatype()? == Type::Array {
            self.cbor.array()?;
        }
        Ok(self.cbor.u8()?)
    }
}

macro_rules! stored_as_is {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            fn write(&self, to: &mut Writer) -> Written {
                to.cbor.encode(self).map(drop)
            }

            fn read(from: &mut Reader) -> Result<Self, Unreadable> {
                Ok(from.cbor.decode()?)
            }
        }
    )*};
}

stored_as_is!(bool, u32, u64, usize, i32, i64);

impl Stored for Time {
    fn write(&self, to: &mut Writer) -> Written {
        self.0.wrapping_sub(to.epoch.0).write(to)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        Ok(Self(from.cbor.i64()?.wrapping_add(from.epoch.0)))
    }
}

impl Stored for Arc<str> {
    fn write(&self, to: &mut Writer) -> Written {
        to.cbor.str(self).map(drop)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        Ok(from.cbor.str()?.into())
    }
}

impl<const N: usize> Stored for [u8; N] {
    fn write(&self, to: &mut Writer) -> Written {
        to.cbor.bytes(self).map(drop)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        from.cbor.bytes()?.try_into().map_err(|_| Unreadable::Damaged)
    }
}

impl Stored for Uuid {
    fn write(&self, to: &mut Writer) -> Written {
        self.as_bytes().write(to)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        Stored::read(from).map(Self::from_bytes)
    }
}

impl<T: Stored> Stored for Box<T> {
    fn write(&self, to: &mut Writer) -> Written {
        T::write(self, to)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        T::read(from).map(Self::new)
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, to: &mut Writer) -> Written {
        match self {
            Some(value) => value.write(to),
            None => to.cbor.null().map(drop),
        }
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        if from.cbor.datatype()? == Type::Null {
            return Ok(from.cbor.null().map(|()| None)?);
        }
        T::read(from).map(Some)
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, to: &mut Writer) -> Written {
        to.cbor.array(self.len() as u64)?;
        self.iter().try_for_each(|item| item.write(to))
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        (0..from.cbor.array()?.ok_or(Unreadable::Damaged)?).map(|_| T::read(from)).collect()
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, to: &mut Writer) -> Written {
        to.cbor.array(2)?;
        self.0.write(to)?;
        self.1.write(to)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        from.cbor.array()?;
        Ok((A::read(from)?, B::read(from)?))
    }
}
