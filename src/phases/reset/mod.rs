//! `reset`: takes Kubernetes off this node.
//!
//! Whatever says where something is goes after that thing, so a killed reset can be run again.

mod cleanup_node;
mod disposable;
mod leftovers;
mod membership;
mod pods;
mod remove_etcd_member;
pub mod stored_settings;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::config::ResetConfiguration;
use crate::etcd::Leaving;
use crate::io::kube::Cluster;
use crate::node::preflight::Checks;
use crate::node::record::{InProgress, Record, ResetProgress, Transaction};
use crate::report::error::{Code, Failure, Report};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

const REMOVE_ETCD_MEMBER: &str = "remove-etcd-member";
const CLEANUP_NODE: &str = "cleanup-node";
/// A node is often reset because its cluster is broken, so the cluster is not waited for.
const LONGEST_API_CALL: Duration = Duration::from_secs(2);

pub struct Reset {
    pub config: ResetConfiguration,
    /// Leads to the cluster's stored configuration, if the cluster still answers.
    kubeconfig: PathBuf,
    allows_quorum_loss: bool,
    pub removes_network_rules: bool,
    /// What an interrupted reset or restore knew.
    earlier: ResetProgress,
    etcd_directory: OnceCell<Option<PathBuf>>,
    /// What could not be done, each with the step that does it.
    left: RefCell<Vec<(String, String)>>,
}

impl Reset {
    pub fn new(
        config: ResetConfiguration,
        kubeconfig: PathBuf,
        allows_quorum_loss: bool,
        unfinished: Option<&InProgress>,
    ) -> Self {
        let swap = unfinished.and_then(InProgress::transaction).and_then(Transaction::data_swap);
        let earlier = match unfinished {
            Some(InProgress::Reset(progress)) => progress.clone(),
            _ => ResetProgress {
                data_directory: swap.map(|(it, _)| it.clone()),
                was_only_voter: false,
            },
        };
        Self {
            config,
            kubeconfig,
            allows_quorum_loss,
            removes_network_rules: false,
            earlier,
            etcd_directory: OnceCell::new(),
            left: RefCell::default(),
        }
    }
}

type Context = crate::workflow::Context<Reset>;

impl Context {
    /// A full disk must not stop the command that frees it.
    fn note_progress(&self, progress: Option<ResetProgress>) {
        let noted = Record::update(&self.host, |record| {
            record.in_progress = progress.map(InProgress::Reset)
        });
        noted.unwrap_or_else(|error| self.events.detail(format!("{error:#}")));
    }

    /// The rest of the reset goes on, and fails in the end.
    fn fail_later(&self, what: String, next_step: String) {
        self.input.left.borrow_mut().push((what, next_step));
    }

    fn confirm_unless_forced(&self, question: &str) -> Result<()> {
        Ok(self.confirm(question, "--force", self.input.config.force)?)
    }

    async fn api(&self) -> Option<Cluster> {
        let kubeconfig = self.host.kubeconfig(&self.input.kubeconfig).ok()??;
        let limit = self.input.config.timeouts.kubernetes_api_call.to_std().min(LONGEST_API_CALL);
        self.host.connect(&kubeconfig, limit).await.ok()
    }
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResetResult {
    /// What is left for the operator to remove.
    leftovers: Option<Vec<leftovers::Leftover>>,
}

impl CommandResult for ResetResult {}

impl CommandInput for Reset {
    type Result = ResetResult;

    /// Adds the failures that were postponed.
    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        let (mut left, mut steps): (Vec<_>, Vec<_>) = context.input.left.take().into_iter().unzip();
        if left.is_empty() {
            return outcome;
        }
        if let Err(error) = outcome {
            let Report { message, next_step, .. } = Report::from(&error);
            left.push(message);
            steps.extend(next_step);
        }
        bail!(Failure::new(Code::Failed, left.join("\n")).next_step(steps.join("\n")))
    }
}

pub fn workflow() -> Workflow<Reset> {
    Workflow::new(vec![
        Phase::new("preflight", "Check for root, and ask for confirmation", preflight),
        Phase::new(
            REMOVE_ETCD_MEMBER,
            "Take this node's member out of etcd, and delete its data",
            remove_etcd_member::run,
        ),
        Phase::new(
            CLEANUP_NODE,
            "Stop the kubelet, and remove its Pods, mounts and files",
            cleanup_node::run,
        ),
    ])
}

/// The last moment at which nothing has been touched.
async fn preflight(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let mut checks = Checks::new(host, &config.ignore_preflight_errors);
    checks.root();
    checks.finish()?;

    // Whatever a later phase would refuse is refused now, before the first one deletes anything.
    if context.selection.runs(CLEANUP_NODE) {
        cleanup_node::directories_to_empty(context)?;
    }
    let mut question = format!("Take Kubernetes off {}", host.hostname());
    if context.selection.runs(REMOVE_ETCD_MEMBER)
        && let Some(directory) = remove_etcd_member::data_directory(context).await?
        && remove_etcd_member::is_in_use(host, &directory)
    {
        question += &match membership::decide(context, &directory).await?.leaving {
            Leaving::RemoveMember(_) | Leaving::DeleteData => {
                format!(" and delete its etcd data in {}", directory.display())
            }
            Leaving::KeepData(_) | Leaving::StaysListed(_) => ", keeping any etcd data".to_owned(),
            Leaving::Refused(_) => ", although etcd may lose its quorum for good".to_owned(),
        };
    }
    context.confirm_unless_forced(&question)
}
