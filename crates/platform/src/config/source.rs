//! From TOML text and environment variables to a checked [`Config`].

use std::collections::BTreeMap;
use std::path::Path;

use figment::providers::Env;
use toml::de::DeTable;
use toml::{Table, Value};

use super::problems::is_within;
use super::{Config, Problems, Purpose, rules, shape};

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

pub fn read(
    text: &str,
    folder: &Path,
    overrides: &[Override],
    purpose: Purpose,
) -> Result<Config, Problems> {
    let mut table: Table = text.parse().map_err(|first| syntax_problems(text, first))?;
    // So that a missing table is reported as the key that it must hold.
    for required in ["admin", "database"] {
        table.entry(required).or_insert(Table::new().into());
    }
    let mut tree = Value::Table(table);
    anchor_paths(&mut tree, folder);

    let mut problems = Problems::default();
    let mut overridden = Vec::new();
    for (name, value) in overrides {
        let variable = format!("{PREFIX}{name}");
        match set(&mut tree, name, value) {
            Ok(key) => overridden.push((key, variable)),
            Err(cause) => problems.add(&variable, cause),
        }
    }

    if let Some(config) = shape::extract(tree, &mut problems) {
        rules::check(&config, purpose, &mut problems);
        if problems.found.is_empty() {
            return Ok(config);
        }
    }
    problems.found.sort_by(|a, b| a.key.cmp(&b.key));
    for problem in &mut problems.found {
        if let Some((_, variable)) = overridden.iter().find(|(key, _)| is_within(key, &problem.key))
        {
            problem.key = format!("{} (see {variable})", problem.key);
        }
    }
    Err(problems)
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

/// One problem for each broken line. The parser's report quotes the line, which may hold a secret.
fn syntax_problems(text: &str, first: toml::de::Error) -> Problems {
    let mut lines = BTreeMap::new();
    for error in [first].into_iter().chain(DeTable::parse_recoverable(text).1) {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        lines.entry(line).or_insert(error);
    }
    let mut problems = Problems::default();
    for (line, error) in lines {
        let mut cause = format!("not valid TOML: {}", error.message());
        // These come with text pasted from a web page or a word processor, and are hard to see.
        let is_lookalike = |c: &char| !c.is_ascii() && (c.is_whitespace() || "“”‘’".contains(*c));
        if let Some(sign) = text.lines().nth(line - 1).and_then(|it| it.chars().find(is_lookalike))
        {
            cause += &format!("; write U+{:04X} as a plain space or quote", u32::from(sign));
        }
        problems.add(&format!("line {line}"), cause);
    }
    problems
}
