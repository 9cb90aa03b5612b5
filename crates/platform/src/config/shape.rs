//! From a tree of values to a [`Config`]. serde stops at the first value that it cannot read, so
//! each such value is reported and replaced, and the tree is read again.

use figment::Figment;
use figment::error::Kind;
use figment::providers::Serialized;
use toml::{Table, Value};

use super::{Config, Problems};

/// Bounds the work on a file that is not a configuration at all.
const MAX_REPAIRS: usize = 200;

/// If this adds a problem, the result holds stand-ins: use it only to find more problems.
pub fn extract(mut tree: Value, problems: &mut Problems) -> Option<Config> {
    for _ in 0..MAX_REPAIRS {
        // Lossy: the environment's strings become numbers only where a number is expected.
        let (mut path, cause) = match Figment::from(Serialized::defaults(&tree)).extract_lossy() {
            Ok(config) => return Some(config),
            Err(error) => describe(error),
        };
        problems.add(&path.join("."), cause);
        while repair(&mut tree, &path, problems).is_none() {
            path.pop()?;
        }
    }
    None
}

/// Puts a stand-in at `path`, or else removes the value there. `None` if neither changes anything.
fn repair(tree: &mut Value, path: &[String], problems: &mut Problems) -> Option<()> {
    let (name, parents) = path.split_last()?;
    let parent = parents.iter().try_fold(tree, |node, name| child(node, name))?;
    let key = path.join(".");
    let stand_in = stand_in(&path.iter().map(String::as_str).collect::<Vec<_>>());

    match (child(parent, name), stand_in) {
        // A table that only lacks keys keeps the others, which may hold mistakes of their own.
        (Some(Value::Table(written)), Some(Value::Table(needed)))
            if needed.keys().any(|name| !written.contains_key(name)) =>
        {
            for (name, value) in needed {
                if !written.contains_key(&name) {
                    problems.note_replaced(format!("{key}.{name}"));
                    written.insert(name, value);
                }
            }
            return Some(());
        }
        (Some(written), Some(stand_in)) if *written == stand_in => return None,
        (Some(written), Some(stand_in)) => *written = stand_in,
        (None, Some(stand_in)) => drop(parent.as_table_mut()?.insert(name.clone(), stand_in)),
        (_, None) => drop(parent.as_table_mut()?.remove(name)?),
    }
    problems.note_replaced(key);
    Some(())
}

fn child<'a>(node: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    match node {
        Value::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
        other => other.get_mut(name),
    }
}

/// A valid value for each required key, since removing such a key would cause another error.
fn stand_in(path: &[&str]) -> Option<Value> {
    const TEXT: &str = "stand-in";
    const URL: &str = "http://stand-in.invalid";
    const SIGNING_SECRET: &str = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    let table = |pairs: &[(&str, &str)]| {
        Value::Table(pairs.iter().map(|&(name, text)| (name.into(), text.into())).collect())
    };
    Some(match path {
        ["admin" | "database" | "kafka" | "merchants"]
        | ["merchants", _]
        | ["merchants", _, "webhooks", _] => Table::new().into(),
        ["admin", "token"]
        | ["database", "url"]
        | ["kafka", "sasl", "username" | "password"]
        | ["merchants", _, "secret_keys" | "providers"]
        | ["merchants", _, "steps", _, "name" | "topic"] => TEXT.into(),
        ["kafka", "sasl", "mechanism"] => "PLAIN".into(),
        ["providers", _] => table(&[("url", URL)]),
        // A kind that needs no url.
        ["providers", _, "kind"] => "stripe".into(),
        ["providers", _, "url"] | ["merchants", _, "steps" | "webhooks", _, "url"] => URL.into(),
        ["merchants", _, "steps", _] => table(&[("url", URL), ("secret", SIGNING_SECRET)]),
        ["merchants", _, "steps", _, "phase"] => "before_capture".into(),
        ["merchants", _, "steps" | "webhooks", _, "secret"] => SIGNING_SECRET.into(),
        _ => return None,
    })
}

/// The key's path and the cause, without the value that was found, which may be a secret.
fn describe(error: figment::Error) -> (Vec<String>, String) {
    let mut path = error.path;
    let cause = match error.kind {
        Kind::InvalidType(_, expected) | Kind::InvalidValue(_, expected) => {
            format!("expected {}", plain_words(&expected))
        }
        Kind::UnknownVariant(_, known) => format!("expected one of {}", known.join(", ")),
        Kind::UnknownField(_, known) => format!("unknown key; expected {}", known.join(", ")),
        Kind::MissingField(key) => {
            path.push(key.into_owned());
            "missing, and it has no default".to_owned()
        }
        other => other.to_string(),
    };
    (path, cause)
}

fn plain_words(rust_type: &str) -> &str {
    match rust_type {
        "usize" | "u32" => "a whole number that is not negative",
        "a nonzero u32" => "a whole number from 1",
        "a sequence" => "a list of tables, each under a [[double-bracketed]] heading",
        "a map" => "a table",
        other => other,
    }
}
