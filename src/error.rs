//! Errors that carry more than a message: a stable code, and what to do next.

use std::{fmt, io};

use serde::Serialize;

/// Why a command failed. Scripts match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Failed,
    Usage,
    InvalidConfiguration,
    Preflight,
    /// The node already belongs to a cluster that differs from the one asked for.
    NodeInUse,
    Locked,
    Declined,
    Timeout,
    Discovery,
    KubeletFailed,
    ComponentFailed,
    /// Hand edits to a manifest cannot be carried into the new one.
    Conflict,
    RolledBack,
    RollbackFailed,
    /// A check that changes nothing has found a problem.
    Unhealthy,
}

impl Code {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Preflight | Self::NodeInUse | Self::Conflict => 2,
            Self::Usage | Self::InvalidConfiguration => 3,
            _ => 1,
        }
    }
}

/// The root of an error chain, where a code or a next step is known.
#[derive(Debug)]
pub struct Failure {
    code: Code,
    message: String,
    next_step: Option<String>,
}

impl Failure {
    pub fn new(code: Code, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string(), next_step: None }
    }

    pub fn next_step(mut self, step: impl fmt::Display) -> Self {
        self.next_step = Some(step.to_string());
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// An error as the user sees it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
}

impl From<&anyhow::Error> for Report {
    fn from(error: &anyhow::Error) -> Self {
        let failure = error.downcast_ref::<Failure>();
        Self {
            code: failure.map_or(Code::Failed, |failure| failure.code),
            message: describe(error.as_ref()),
            next_step: failure.map_or_else(|| step_for_disk(error), |it| it.next_step.clone()),
        }
    }
}

fn step_for_disk(error: &anyhow::Error) -> Option<String> {
    let mend = match error.downcast_ref::<io::Error>()?.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space there",
        io::ErrorKind::ReadOnlyFilesystem => "mount it writable (`dmesg` may say why it is not)",
        _ => return None,
    };
    Some(format!("{mend}, and run this command again"))
}

/// An error and its causes on one line. Many libraries repeat their cause in their own message.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_next_step_survive_added_context() {
        let failure = Failure::new(Code::Preflight, "port in use").next_step("stop it");
        let report = Report::from(&anyhow::Error::new(failure).context("phase preflight"));
        assert_eq!(report.code.exit_status(), 2);
        assert_eq!(report.message, "phase preflight: port in use");
        assert_eq!(report.next_step.as_deref(), Some("stop it"));
    }

    #[test]
    fn a_cause_is_said_once() {
        let error = anyhow::anyhow!("refused").context("connect: refused").context("get node");
        assert_eq!(describe(error.as_ref()), "get node: connect: refused");
    }
}
