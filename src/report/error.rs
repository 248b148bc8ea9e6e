//! Errors that carry more than a message: a stable code, and what to do next.

use std::{fmt, io};

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a command failed. Scripts match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// By SIGINT or SIGTERM.
    Interrupted,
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

/// What a failed command has left behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Unchanged,
    RolledBack,
    HalfDone,
}

/// The root of an error chain, where a code or a next step is known.
#[derive(Debug, Display)]
#[display("{message}")]
pub struct Failure {
    code: Code,
    cause: Code,
    /// Set by the code that has dealt with the cause, and so knows.
    outcome: Option<Outcome>,
    message: String,
    next_step: Option<String>,
}

impl Failure {
    pub fn new(code: Code, message: impl fmt::Display) -> Self {
        Self { code, cause: code, outcome: None, message: message.to_string(), next_step: None }
    }

    /// `cause`, with a line on what was done about it.
    pub fn after(cause: &Report, code: Code, outcome: Outcome, line: impl fmt::Display) -> Self {
        Self {
            code,
            cause: cause.cause,
            outcome: Some(outcome),
            message: format!("{}\n{line}", cause.message),
            next_step: cause.next_step.clone(),
        }
    }

    pub fn next_step(mut self, step: impl fmt::Display) -> Self {
        self.next_step = Some(step.to_string());
        self
    }

    /// For a caller that knows a likelier cause.
    pub fn try_first(&mut self, step: impl fmt::Display) {
        let otherwise = self.next_step.take().map(|it| format!("\nOtherwise, {it}"));
        self.next_step = Some(format!("{step}{}", otherwise.unwrap_or_default()));
    }
}

impl std::error::Error for Failure {}

/// An error as the user sees it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub code: Code,
    /// Differs from `code` where that tells of the outcome.
    pub cause: Code,
    pub outcome: Outcome,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
}

impl Report {
    /// For the end of a command, when it is known whether anything was changed.
    pub fn at_exit(error: &anyhow::Error, is_work_begun: bool) -> Self {
        let mut report = Self::from(error);
        let is_stated = error.downcast_ref::<Failure>().is_some_and(|it| it.outcome.is_some());
        if is_work_begun && !is_stated {
            report.outcome = Outcome::HalfDone;
        }
        // Exit status 2 promises that nothing was changed.
        if report.outcome != Outcome::Unchanged && report.code.exit_status() == 2 {
            report.code = Code::Failed;
        }
        if report.cause == Code::Interrupted && report.next_step.is_none() {
            report.next_step = Some("run this command again".to_owned());
        }
        report
    }

    /// As one entry in a list of refusals.
    pub fn with_next_step(&self) -> String {
        format!("{}; {}", self.message, self.next_step.as_deref().unwrap_or("fix that"))
    }

    /// The outcome for people. A plain refusal needs none.
    pub fn outcome_text(&self) -> Option<&'static str> {
        match self.outcome {
            Outcome::Unchanged => (self.cause == Code::Interrupted).then_some("nothing changed"),
            Outcome::RolledBack => Some("rolled back"),
            Outcome::HalfDone => Some("half done"),
        }
    }
}

impl From<&anyhow::Error> for Report {
    fn from(error: &anyhow::Error) -> Self {
        let failure = error.downcast_ref::<Failure>();
        Self {
            code: failure.map_or(Code::Failed, |failure| failure.code),
            cause: failure.map_or(Code::Failed, |failure| failure.cause),
            outcome: failure.and_then(|failure| failure.outcome).unwrap_or(Outcome::Unchanged),
            message: describe(error.as_ref()),
            next_step: failure.map_or_else(|| step_for_disk(error), |it| it.next_step.clone()),
        }
    }
}

fn step_for_disk(error: &anyhow::Error) -> Option<String> {
    let fix = match error.downcast_ref::<io::Error>()?.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space there",
        io::ErrorKind::ReadOnlyFilesystem => "mount it writable (`dmesg` may say why it is not)",
        _ => return None,
    };
    Some(format!("{fix}, and run this command again"))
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
    fn exit_status_two_is_only_for_a_refusal_before_any_change() {
        let refusal = anyhow::Error::new(Failure::new(Code::NodeInUse, "taken"));
        let fields = |report: Report| (report.code.exit_status(), report.cause, report.outcome);
        assert_eq!(
            fields(Report::at_exit(&refusal, false)),
            (2, Code::NodeInUse, Outcome::Unchanged)
        );
        assert_eq!(
            fields(Report::at_exit(&refusal, true)),
            (1, Code::NodeInUse, Outcome::HalfDone)
        );
        let undone =
            Failure::after(&Report::from(&refusal), Code::RolledBack, Outcome::RolledBack, "back");
        let report = Report::at_exit(&undone.into(), true);
        assert_eq!(fields(report), (1, Code::NodeInUse, Outcome::RolledBack));
    }

    #[test]
    fn a_cause_is_said_once() {
        let error = anyhow::anyhow!("refused").context("connect: refused").context("get node");
        assert_eq!(describe(error.as_ref()), "get node: connect: refused");
    }
}
