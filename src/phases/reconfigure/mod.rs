//! `reconfigure`: other settings for this node and, given a file, for the cluster.

mod addons;
mod node_changes;
mod preflight;
mod rules;
mod store;
mod this_node;

use std::cell::Cell;

use anyhow::Result;
use serde_json::json;
use tokio::sync::OnceCell;

pub use node_changes::NodeChanges;
pub use store::view;

use super::Rollout;
use crate::addons::manifests::Manifests;
use crate::cluster::{Cluster, Kubeconfig};
use crate::config::InitConfig;
use crate::difference::Difference;
use crate::error::{Code, Report};
use crate::patches::Patches;
use crate::upgrade::{Backup, Swapper};
use crate::workflow::{Operation, Phase, Record, Workflow};

pub struct Reconfigure {
    /// What the cluster has stored, with this node's facts.
    pub stored: InitConfig,
    /// The file over that. Without a file, the stored configuration is the aim, and stays.
    pub wanted: Option<InitConfig>,
    /// The objects of each addon for which the file names manifests.
    pub manifests: Vec<Manifests>,
    pub patches: Patches,
    pub is_control_plane: bool,
    pub is_confirmed: bool,
    pub ignored_checks: Vec<String>,
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    pub backup: Backup,
    pub plan: OnceCell<Plan>,
    /// This run has got past its confirmation.
    pub has_begun: Cell<bool>,
}

/// What preflight has found to do.
pub struct Plan {
    settings: Vec<Difference>,
    node: NodeChanges,
    addons: addons::Changes,
}

type Context = crate::workflow::Context<Reconfigure>;

impl Context {
    fn target(&self) -> &InitConfig {
        self.input.wanted.as_ref().unwrap_or(&self.input.stored)
    }

    fn node_name(&self) -> &str {
        &self.target().init.node_registration.name
    }

    async fn plan(&self) -> Result<&Plan> {
        self.input.plan.get_or_try_init(|| preflight::plan(self)).await
    }

    fn rollout(&self) -> Rollout<'_> {
        let init = &self.target().init;
        let swapper = Swapper {
            host: &self.host,
            socket: &init.node_registration.cri_socket,
            admin: &self.input.kubeconfig,
            limit: init.timeouts.upgrade_manifests.into(),
        };
        Rollout { operation: Operation::Reconfigure, swapper, backup: &self.input.backup }
    }
}

pub fn workflow() -> Workflow<Reconfigure> {
    let on_a_worker =
        |context: &Context| (!context.input.is_control_plane).then_some("this node is a worker");
    let without_file =
        |context: &Context| context.input.wanted.is_none().then_some("there is no --config");
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Show the difference, refuse what is unsafe, and ask",
            preflight::run,
        ),
        Phase::new(
            "backup",
            "Take the cluster's turn, and save what will change",
            this_node::back_up,
        ),
        Phase::new(
            "kubelet",
            "Rewrite the kubelet's configuration and restart it",
            this_node::kubelet,
        ),
        Phase::new("certificates", "Reissue those whose names change", this_node::certificates)
            .unless(on_a_worker),
        Phase::new("control-plane", "Replace the components that change", this_node::control_plane)
            .unless(on_a_worker),
        Phase::new(
            "commit",
            "Keep this node's changes; a failure before it rolls them back",
            this_node::commit,
        ),
        Phase::new("upload-config", "Store the configuration in the cluster", store::upload)
            .unless(without_file),
        Phase::new("addons", "Install, change and remove addons", addons::apply)
            .unless(without_file),
    ])
}

pub async fn run(context: &Context) -> Result<()> {
    let Reconfigure { cluster, backup, is_control_plane, .. } = &context.input;
    let role = if *is_control_plane { "control-plane" } else { "worker" };
    context.events.facts(
        json!({"node": context.node_name(), "role": role, "backup": null, "otherNodes": []}),
    );
    let outcome = match workflow().run(context).await {
        Err(error) if context.input.has_begun.get() && this_node::is_uncommitted(context)? => {
            Err(context.rollout().roll_back(error).await)
        }
        outcome => outcome,
    };
    if *is_control_plane && context.input.has_begun.get() {
        cluster.end_turn_or_warn(context.node_name()).await;
    }
    if outcome.as_ref().err().is_none_or(|error| Report::from(error).code == Code::RolledBack) {
        Record::finish(&context.host, Operation::Reconfigure)?;
    }
    if outcome.is_err() || context.host.is_dry_run() {
        return outcome;
    }
    if context.host.exists(backup.folder()) {
        context.events.facts(json!({"backup": backup.folder().to_string_lossy()}));
    }
    context
        .events
        .output(format!("{} is in line with the stored configuration.", context.node_name()));
    store::name_the_other_nodes(context).await
}
