//! What is wrong with a configuration, and where.

use std::fmt;
use std::sync::Arc;

use crate::report::events::Events;

/// Nobody reads more than this many, and placing or explaining each one takes a search.
const MOST_SHOWN: usize = 100;

/// Where a value was written.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub origin: Arc<str>,
    pub line: Option<u32>,
}

impl Place {
    pub fn whole(origin: &str) -> Self {
        Self { origin: origin.into(), line: None }
    }

    pub fn on_line(&self, line: usize) -> Self {
        Self { origin: self.origin.clone(), line: line.try_into().ok() }
    }

    pub fn problem(&self, field: &str, message: impl fmt::Display) -> Problem {
        Problem {
            origin: self.origin.to_string(),
            line: self.line.map(|line| line as usize),
            field: fit_to_show(field),
            message: fit_to_show(&message.to_string()),
        }
    }
}

/// Messages quote what was typed, and a slip can put a token or key into any field or name.
fn fit_to_show(text: &str) -> String {
    const LONGEST: usize = 1000;
    let mut shown = String::new();
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let id = shown
            .strip_suffix('.')
            .and_then(|before| before.rsplit(|c: char| !c.is_ascii_alphanumeric()).next());
        let token_secret = word.len() == 16 && id.is_some_and(|id| id.len() == 6);
        let key = word.len() >= 64;
        shown.push_str(if token_secret || key { "<hidden>" } else { word });
        shown.push_str(&piece[word.len()..].replace(char::is_control, " "));
        if shown.len() > LONGEST {
            return shown + "...";
        }
    }
    shown
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
pub struct Problem {
    /// The file, flag or stored object that the value came from.
    pub origin: String,
    /// Counted from 1; null if the value is from no file.
    pub line: Option<usize>,
    /// The field's path within its document; empty for the document or file as a whole.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.field.is_empty() {
            write!(f, ": {}", self.field)?;
        }
        write!(f, ": {}", self.message)
    }
}

/// Every error found, so that one run is enough to fix a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn shown(&self) -> &[Problem] {
        &self.0[..self.0.len().min(MOST_SHOWN)]
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.0[..] {
            return only.fmt(f);
        }
        let count = if self.0.len() < MOST_SHOWN {
            self.0.len().to_string()
        } else {
            format!("{MOST_SHOWN} or more")
        };
        write!(f, "the configuration has {count} problems:")?;
        self.shown().iter().try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}

impl std::error::Error for Problems {}

/// A usable configuration, and what the user should still hear about it.
#[derive(Clone, Debug)]
pub struct Loaded<T> {
    pub value: T,
    pub warnings: Vec<Problem>,
}

impl<T> Loaded<T> {
    /// The value, once the warnings have been shown.
    pub fn accept(self, events: &Events) -> T {
        self.warnings.iter().for_each(|warning| events.warn("configuration", warning));
        self.value
    }
}

/// The problems found so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Report {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// Whether further problems would go unseen.
pub(super) fn is_full(problems: &[Problem]) -> bool {
    problems.len() >= MOST_SHOWN
}

impl Report {
    /// `value` is absent only after an error.
    pub fn finish<T>(mut self, value: Option<T>) -> Result<Loaded<T>, Problems> {
        for problems in [&mut self.errors, &mut self.warnings] {
            problems.sort_by_key(|problem| problem.line);
        }
        match value {
            Some(value) if self.errors.is_empty() => Ok(Loaded { value, warnings: self.warnings }),
            _ => Err(Problems(self.errors)),
        }
    }
}
