//! JSON that is kept as text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::values::{Invalid, require};

/// JSON text that is kept, compared and sent byte for byte. It is no `RawValue`, since making one
/// parses the text again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// For our own types, which have only string keys and so always serialize.
    pub fn of(value: &impl Serialize) -> Self {
        // Room for a payment or a problem, which would otherwise grow twice.
        let mut text = Vec::with_capacity(512);
        serde_json::to_writer(&mut text, value).expect("our own types serialize");
        Self(String::from_utf8(text).expect("JSON is UTF-8"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.into_bytes()
    }
}

impl AsRef<[u8]> for Json {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|json| Self(Box::<str>::from(json).into()))
    }
}

/// A merchant's JSON object, with its keys sorted so that equal meanings are equal bytes.
/// Numbers keep their digits. The default is the empty object.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Metadata(Option<Arc<RawValue>>);

impl Metadata {
    const MAX_BYTES: usize = 16 * 1024;
    const MAX_DEPTH: u32 = 32;

    pub fn parse(json: &RawValue) -> Result<Self, Invalid> {
        require(json.get().starts_with('{'), "must be a JSON object")?;
        let mut canonical = String::with_capacity(json.get().len());
        write_canonical(json.get(), Self::MAX_DEPTH, &mut canonical)?;
        require(canonical.len() <= Self::MAX_BYTES, "must be at most 16 KiB")?;
        let canonical: &RawValue = read(&canonical)?;
        Ok(Self((canonical.get() != "{}").then(|| canonical.to_owned().into())))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_ref().map_or("{}", |json| json.get())
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Metadata {}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(json) => json.serialize(serializer),
            None => BTreeMap::<&str, ()>::new().serialize(serializer),
        }
    }
}

/// Borrowed from the JSON unless it has an escape.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn write_canonical(json: &str, depth_left: u32, out: &mut String) -> Result<(), Invalid> {
    let inner = |value: &RawValue, out: &mut String| {
        require(depth_left > 0, "must be nested at most 32 levels deep")?;
        write_canonical(value.get(), depth_left - 1, out)
    };
    let comma_before = |place: usize| if place > 0 { "," } else { "" };
    match json.as_bytes().first() {
        Some(b'{') => {
            out.push('{');
            for (place, (name, value)) in read::<BTreeMap<Text, _>>(json)?.into_iter().enumerate() {
                out.push_str(comma_before(place));
                write_text(name, out);
                out.push(':');
                inner(value, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (place, item) in read::<Vec<_>>(json)?.into_iter().enumerate() {
                out.push_str(comma_before(place));
                inner(item, out)?;
            }
            out.push(']');
        }
        Some(b'"') if json.contains('\\') => write_text(read(json)?, out),
        _ => out.push_str(json),
    }
    Ok(())
}

fn write_text(Text(text): Text, out: &mut String) {
    match text {
        Cow::Borrowed(plain) => out.extend(["\"", plain, "\""]),
        Cow::Owned(unescaped) => out.push_str(Json::of(&unescaped).as_str()),
    }
}

fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Invalid> {
    serde_json::from_str(json).map_err(|_| Invalid("must hold only valid Unicode text"))
}
