//! Which phases of a workflow one run takes.

use anyhow::Result;

use super::{CommandInput, Workflow};
use crate::config::nearest;
use crate::report::error::{Code, Failure};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    only: Option<String>,
    skipped: Vec<String>,
}

impl Selection {
    /// Whether the whole workflow was asked for, not `<command> phase ...`.
    pub fn is_whole(&self) -> bool {
        self.only.is_none()
    }

    /// Whether exactly this phase was asked for.
    pub fn names(&self, path: &str) -> bool {
        self.only.as_deref() == Some(path)
    }

    pub fn skips(&self, path: &str) -> bool {
        self.skipped.iter().any(|skipped| is_within(path, skipped))
    }

    pub fn runs(&self, path: &str) -> bool {
        self.covers(path) && !self.skips(path)
    }

    pub(super) fn covers(&self, path: &str) -> bool {
        self.only.as_ref().is_none_or(|only| is_within(path, only))
    }
}

fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl<Input: CommandInput> Workflow<Input> {
    /// Selects the phase or group `only`, or else all but `skipped`. Naming a phase outranks a
    /// file's `skipPhases`: that is how a phase left out of the first run is made up for later.
    pub fn select(&self, only: Option<&str>, skipped: &[String]) -> Result<Selection> {
        let paths: Vec<String> = self.tree().into_iter().map(|(path, _)| path).collect();
        let known = |typed: &String| {
            let path = typed.trim().trim_end_matches("/all");
            if paths.iter().any(|known| known == path) {
                Ok(path.to_owned())
            } else {
                Err(unknown(path, &paths))
            }
        };
        let skipped: Vec<String> = skipped.iter().map(known).collect::<Result<_, _>>()?;
        Ok(match only {
            Some(only) => Selection { only: Some(only.to_owned()), skipped: Vec::new() },
            None => Selection { only: None, skipped },
        })
    }
}

fn unknown(typed: &str, paths: &[String]) -> Failure {
    let names = paths.iter().map(String::as_str);
    let same_leaf = names.clone().find(|path| path.ends_with(&format!("/{typed}")));
    let hint = same_leaf.or_else(|| nearest(typed, names));
    let hint = hint.map(|path| format!("; did you mean {path}?")).unwrap_or_default();
    Failure::new(Code::Usage, format!("there is no phase {typed:?} to skip{hint}"))
        .next_step("--help lists the phases")
}
