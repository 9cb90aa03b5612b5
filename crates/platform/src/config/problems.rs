//! Everything that is wrong with one configuration.

use std::fmt;

/// What is wrong, and where. Never holds a value that may be a secret.
#[derive(Debug, PartialEq)]
pub struct Problem {
    pub key: String,
    pub cause: String,
}

#[derive(Debug, Default)]
pub struct Problems {
    pub found: Vec<Problem>,
    /// Keys whose values could not be read. Problems with their stand-ins are not reported.
    replaced: Vec<String>,
}

impl Problems {
    pub fn add(&mut self, key: &str, cause: impl Into<String>) {
        let problem = Problem { key: key.into(), cause: cause.into() };
        if self.is_as_written(key) && !self.found.contains(&problem) {
            self.found.push(problem);
        }
    }

    pub fn require(&mut self, holds: bool, key: &str, expected: &str) {
        if !holds {
            self.add(key, format!("expected {expected}"));
        }
    }

    pub fn note_replaced(&mut self, key: String) {
        self.replaced.push(key);
    }

    /// False if `key` holds a stand-in. A rule that compares two keys checks this first.
    pub fn is_as_written(&self, key: &str) -> bool {
        !self.replaced.iter().any(|replaced| is_within(key, replaced))
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [Problem { key, cause }] = &self.found[..] {
            return write!(f, "{key}: {cause}");
        }
        write!(f, "{} mistakes", self.found.len())?;
        self.found.iter().try_for_each(|Problem { key, cause }| write!(f, "\n  {key}: {cause}"))
    }
}

impl std::error::Error for Problems {}

/// Whether `key` is `outer`, or a key inside it.
pub fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
