//! What a check has to say.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::report::error::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warning,
    Failure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The name that `--ignore-preflight-errors` takes.
    pub check: String,
    pub severity: Severity,
    pub message: String,
    pub next_step: Option<String>,
}

impl Finding {
    pub fn failure(check: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            check: check.into(),
            severity: Severity::Failure,
            message: message.to_string(),
            next_step: None,
        }
    }

    pub fn warning(check: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { severity: Severity::Warning, ..Self::failure(check, message) }
    }

    pub fn of_error(check: impl Into<String>, error: &anyhow::Error) -> Self {
        let Report { message, next_step, .. } = Report::from(error);
        Self { next_step, ..Self::failure(check, message) }
    }

    pub fn next_step(self, step: impl fmt::Display) -> Self {
        Self { next_step: Some(step.to_string()), ..self }
    }

    /// A failure is only justified where the outcome is certain.
    pub fn fatal_if(self, certain: bool) -> Self {
        Self { severity: if certain { Severity::Failure } else { Severity::Warning }, ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "[{}] {}", self.check, self.message)?;
        self.next_step.iter().try_for_each(|step| write!(out, "; {step}"))
    }
}

/// A check's name for one path, such as `DirAvailable--var-lib-etcd`.
pub fn name_for_path(family: &str, path: &Path) -> String {
    format!("{family}-{}", path.to_string_lossy().replace('/', "-"))
}
