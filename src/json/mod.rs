//! Decodes what others send us, with errors that name the field and never quote its value.

mod fields;

use serde::de::DeserializeOwned;

use crate::error::{Error, invalid};
pub use fields::{Field, Label, ReturnUrl, Text, optional, word};

/// An empty or `null` body counts as an empty object.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let text = str::from_utf8(body).map_err(|_| invalid("the body must be UTF-8"))?;
    let text = match text.trim_start_matches('\u{feff}').trim_ascii() {
        "" | "null" => "{}",
        object if object.starts_with('{') => object,
        _ => return Err(invalid("the body must be a JSON object")),
    };
    serde_json::from_str(text).map_err(|error| {
        if !error.is_data() {
            return invalid(format!("the body is not valid JSON: {error}"));
        }
        // Tracking the path costs time, so we do it only after a body has failed to parse.
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let field = tracked.err().map(|error| error.path().to_string()).unwrap_or_default();
        let cause = error.to_string();
        explain(&field, cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause))
    })
}

/// Rewords serde's message about a field for the caller.
pub fn explain(field: &str, cause: &str) -> Error {
    match cause.strip_prefix("missing field ") {
        Some(missing) => invalid(format!("{} is required", missing.trim_matches('`'))),
        None if cause.starts_with("must ") => invalid(format!("{field} {cause}")),
        None if cause.contains(" field `") => invalid(cause),
        None => invalid(format!("{field}: {cause}")),
    }
}
