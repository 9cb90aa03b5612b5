use std::{env, fmt, fs};

use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::placeholder::is_placeholder;
use crate::signing::{InvalidKey, SigningKey};

const EXPECTED: &str =
    r#"expected a quoted string, { env = "NAME" }, { file = "PATH" }, or a list of those"#;

/// One secret, or several while it is rotated. Never empty.
#[derive(Clone)]
pub struct Secrets(Vec<SecretString>);

impl Secrets {
    /// The one to send.
    pub fn current(&self) -> &str {
        self.0[0].expose_secret()
    }

    /// All that are accepted.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(ExposeSecret::expose_secret)
    }

    pub fn signing_keys(&self) -> Result<Vec<SigningKey>, InvalidKey> {
        self.iter().map(str::parse).collect()
    }
}

impl From<&str> for Secrets {
    fn from(secret: &str) -> Self {
        Self(vec![secret.into()])
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let sources = match Value::deserialize(from)? {
            Value::Array(none) if none.is_empty() => {
                return Err(Error::custom("expected at least one secret"));
            }
            Value::Array(several) => several,
            one => vec![one],
        };
        let (mut secrets, mut causes) = (Vec::new(), Vec::new());
        for source in &sources {
            match fetch(source) {
                Ok(secret) => secrets.push(secret),
                Err(cause) => causes.push(cause),
            }
        }
        causes.dedup();
        if causes.is_empty() { Ok(Self(secrets)) } else { Err(Error::custom(causes.join("; "))) }
    }
}

pub(super) fn signing_keys<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<SigningKey>, D::Error> {
    Secrets::deserialize(from)?.signing_keys().map_err(Error::custom)
}

fn fetch(source: &Value) -> Result<SecretString, String> {
    let only = |key| source.as_table().filter(|table| table.len() == 1)?.get(key)?.as_str();
    let (place, text) = if let Some(text) = source.as_str() {
        ("the secret".to_owned(), Ok(text.to_owned()))
    } else if let Some(name) = only("env") {
        // `VarError` would print a value that is not UTF-8.
        let text = env::var(name).map_err(|_| "is not set, or is not UTF-8".to_owned());
        (format!("the environment variable {}", redact_if_secret(name)), text)
    } else if let Some(path) = only("file") {
        let text = fs::read_to_string(path).map_err(|error| format!("cannot be read: {error}"));
        (format!("the file {}", redact_if_secret(path)), text)
    } else {
        return Err(EXPECTED.into());
    };

    let text = text.map_err(|cause| format!("{place} {cause}"))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{place} is empty")),
        secret if secret.contains(char::is_control) => {
            Err(format!("{place} has several lines or a control character; expected one line"))
        }
        secret if is_placeholder(secret) => Err(format!(
            "{place} holds a placeholder that nothing filled in; expected the secret itself. \
             To read a variable, write {{ env = \"NAME\" }}"
        )),
        secret => Ok(secret.into()),
    }
}

/// A template that fills in `{ env = "$TOKEN" }` leaves the secret where its name belongs.
fn redact_if_secret(name: &str) -> &str {
    let is_random = |run: &str| run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit());
    let looks_secret = name.contains(['=', '@'])
        || name.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random);
    if looks_secret { "(not shown, since its name looks like a secret)" } else { name }
}
