//! From TOML text and environment variables to a checked [`Config`].

use std::path::Path;

use figment::Figment;
use figment::error::Kind;
use figment::providers::{Env, Serialized};
use toml::{Table, Value};

use super::{Config, Problem, rules};

const PREFIX: &str = "PAYONCE_";
const SEPARATOR: &str = "__";

/// A variable's name without the prefix, and its value.
pub type Override = (String, String);

/// Names without the separator are not ours: Kubernetes sets `PAYONCE_PORT` for a service of
/// that name, and `{ env = "PAYONCE_TOKEN" }` is a natural thing to write.
pub fn environment() -> Vec<Override> {
    let variables = Env::prefixed(PREFIX).lowercase(false);
    let mut overrides: Vec<Override> = variables
        .iter()
        .map(|(name, value)| (name.to_string(), value))
        .filter(|(name, _)| name.contains(SEPARATOR))
        .collect();
    overrides.sort();
    overrides
}

pub fn read(text: &str, folder: &Path, overrides: &[Override]) -> Result<Config, Problem> {
    let mut table: Table = text.parse().map_err(|error| syntax_problem(text, &error))?;
    // So that a missing table is reported as the key that it must hold.
    for required in ["admin", "database"] {
        table.entry(required).or_insert(Table::new().into());
    }
    let mut tree = Value::Table(table);
    anchor_paths(&mut tree, folder);

    let mut overridden = Vec::new();
    for (name, value) in overrides {
        let variable = format!("{PREFIX}{name}");
        let key = set(&mut tree, name, value).map_err(|cause| Problem::new(&variable, cause))?;
        overridden.push((key, variable));
    }

    // Lossy: the environment's strings become numbers only where a number is expected.
    let config = Figment::from(Serialized::defaults(tree)).extract_lossy().map_err(value_problem);
    config.and_then(|config| rules::check(&config).map(|()| config)).map_err(|mut problem| {
        let within = |key: &str| format!("{key}.").starts_with(&format!("{}.", problem.key));
        if let Some((_, variable)) = overridden.iter().find(|(key, _)| within(key)) {
            problem.key = format!("{} (see {variable})", problem.key);
        }
        problem
    })
}

/// Makes paths relative to the file that names them, wherever the process was started.
fn anchor_paths(value: &mut Value, folder: &Path) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| anchor_paths(item, folder)),
        Value::Table(table) => {
            for (key, value) in table {
                match (key.as_str(), value) {
                    ("file" | "ca_file", Value::String(path)) => {
                        *path = folder.join(&path).to_string_lossy().into_owned();
                    }
                    (_, value) => anchor_paths(value, folder),
                }
            }
        }
        _ => {}
    }
}

/// Sets the value that `name` leads to, and returns its dotted key.
fn set(node: &mut Value, name: &str, text: &str) -> Result<String, String> {
    let first = name.split(SEPARATOR).next().unwrap_or(name);
    let (key, length, child) = match node {
        Value::Table(table) => {
            let key = match existing_key(table, name)? {
                Some(key) => key,
                None if first.contains(char::is_lowercase) => first.to_owned(),
                None => first.to_ascii_lowercase(),
            };
            (key.clone(), key.len(), table.entry(key).or_insert(Table::new().into()))
        }
        Value::Array(items) => {
            let item = first.parse().ok().and_then(|index: usize| items.get_mut(index));
            let expected = || format!("{first} is no position in that list, counting from 0");
            (first.to_owned(), first.len(), item.ok_or_else(expected)?)
        }
        _ => return Err(format!("the value before {first} is not a table")),
    };
    match name[length..].strip_prefix(SEPARATOR) {
        Some(rest) => Ok(format!("{key}.{}", set(child, rest, text)?)),
        None => {
            // Anything but a list or a table stays text, so that "007" is still a secret.
            let structured =
                text.trim().parse().ok().filter(|v: &Value| v.is_array() || v.is_table());
            *child = structured.unwrap_or_else(|| text.trim().into());
            Ok(key)
        }
    }
}

/// The key that `name` starts with. A shell cannot spell `My-Shop`, so `MY_SHOP` finds it too.
fn existing_key(table: &Table, name: &str) -> Result<Option<String>, String> {
    let spell = |text: &str| format!("{text}{SEPARATOR}").to_ascii_uppercase().replace('-', "_");
    let matching: Vec<&String> =
        table.keys().filter(|key| spell(name).starts_with(&spell(key))).collect();
    match matching[..] {
        [one, another, ..] => Err(format!("could mean {one} or {another}; rename one of them")),
        _ => Ok(matching.first().map(|key| key.to_string())),
    }
}

/// The parser's own report quotes the line, which may hold a secret.
fn syntax_problem(text: &str, error: &toml::de::Error) -> Problem {
    let offset = error.span().map_or(0, |span| span.start);
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    Problem::new(format!("line {line}"), format!("not valid TOML: {}", error.message()))
}

/// Likewise leaves out the value that was found.
fn value_problem(error: figment::Error) -> Problem {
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
    Problem::new(path.join("."), cause)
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
