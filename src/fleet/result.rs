//! What `apply` returns.

use schemars::JsonSchema;
use serde::Serialize;

use crate::report::error::Report;
use crate::report::result::CommandResult;

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplyResult {
    /// What there was to do, in order. Empty if nothing differed.
    pub plan: Option<Vec<PlannedStep>>,
    /// The changes to the cluster's configuration, as lines for people.
    pub cluster_changes: Vec<String>,
    /// The Pods that lose data in a drain, as lines for people.
    pub losses: Vec<String>,
    /// Why nothing was done, as lines for people.
    pub refusals: Vec<String>,
    pub failed_hosts: Vec<FailedHost>,
    /// Where the admin kubeconfig was written.
    pub kubeconfig: Option<String>,
    #[serde(skip)]
    pub is_finished: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct PlannedStep {
    pub phase: &'static str,
    /// Its `address` in the file.
    pub host: String,
    /// In words for people.
    pub step: String,
}

#[derive(Serialize, JsonSchema)]
pub struct FailedHost {
    pub host: String,
    pub error: Report,
}

impl CommandResult for ApplyResult {
    fn text(&self) -> Option<String> {
        let text = match self.plan.as_ref()?.is_empty() {
            true => "Nothing to do: the cluster is as the file says.",
            false => "The cluster is as the file says.",
        };
        self.is_finished.then(|| text.to_owned())
    }
}
