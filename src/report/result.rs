//! What a command returns. Its text, its JSON and its published schema all come from one type.

use schemars::JsonSchema;
use serde::Serialize;
use smart_default::SmartDefault;

use super::error::Report;

pub trait CommandResult: Serialize + JsonSchema {
    /// For a text that is of no use without its secrets. docs/security.md lists each.
    const SHOWS_SECRETS: bool = false;
    /// Whether the text is wrapped on a terminal. Tables, YAML and commands must not be.
    const IS_PROSE: bool = false;

    /// What standard output ends with.
    fn text(&self) -> Option<String> {
        None
    }
}

/// What `-o json` prints.
#[derive(Serialize, JsonSchema, SmartDefault)]
#[serde(rename_all = "camelCase")]
pub struct ResultDocument<Fields> {
    /// Always 1.
    #[default(1)]
    pub format_version: u32,
    /// Such as `upgrade apply`.
    pub command: String,
    /// Whether the exit code is 0.
    pub ok: bool,
    /// Whether a file, a service, a container, an object or etcd was changed. False in a dry run.
    pub changed: bool,
    pub dry_run: bool,
    /// Where a dry run's files are.
    #[serde(rename = "dryRunFolder")]
    pub dry_run_directory: Option<String>,
    pub warnings: Vec<Warning>,
    /// The phases that finished.
    pub phases: Vec<PhaseTime>,
    /// What standard output would have held.
    pub text: String,
    /// Absent if the command failed before it could begin.
    #[serde(flatten)]
    pub fields: Option<Fields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<PhaseError>,
}

#[derive(Serialize, JsonSchema)]
pub struct Warning {
    /// A stable name. That of a preflight warning is its check's.
    pub code: String,
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct PhaseTime {
    pub name: String,
    pub seconds: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct PhaseError {
    #[serde(flatten)]
    pub report: Report,
    /// Null for a failure outside any phase.
    pub phase: Option<String>,
}
