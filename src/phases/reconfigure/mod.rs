//! `reconfigure`: other settings for this node and, given a file, for the cluster.

mod addons;
mod full_etcd;
mod node_changes;
mod preflight;
mod prepare;
mod rules;
mod store;
mod this_node;

use std::rc::Rc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::OnceCell;

pub use node_changes::NodeChanges;
pub use prepare::{Request, prepare};
pub use rules::is_fixed;
pub use store::view;

use crate::cluster::addons::Source;
use crate::components::patches::Patches;
use crate::config::InitConfig;
use crate::config::Role;
use crate::io::kube::{Cluster, Kubeconfig};
use crate::report::difference::Difference;
use crate::report::result::CommandResult;
use crate::rollout::Rollout;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Reconfigure {
    /// What the cluster has stored, with this node's facts.
    pub stored: InitConfig,
    /// The file over that. Without a file, the stored configuration is the aim, and stays.
    pub wanted: Option<InitConfig>,
    /// Those for which the file names manifests or a chart.
    pub addons: Vec<Source>,
    pub deletes_addon_data: bool,
    pub patches: Patches,
    pub is_control_plane: bool,
    pub is_confirmed: bool,
    pub fails_on_drift: bool,
    pub ignored_checks: Vec<String>,
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    pub rollout: Rc<Rollout>,
    pub plan: OnceCell<Plan>,
    /// An earlier run was interrupted, perhaps after it had stored the configuration.
    pub is_resumed: bool,
}

/// What preflight has found to do.
pub struct Plan {
    settings: Vec<Difference>,
    node: NodeChanges,
    addons: addons::Changes,
    etcd_is_full: bool,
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
}

pub fn workflow() -> Workflow<Reconfigure> {
    let on_a_worker =
        |context: &Context| (!context.input.is_control_plane).then_some("this node is a worker");
    let without_file =
        |context: &Context| context.input.wanted.is_none().then_some("there is no --config");
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Show the difference, refuse what is unsafe, and ask for confirmation",
            preflight::run,
        ),
        Phase::new(
            "backup",
            "Acquire the cluster's Lease, and save what will change",
            this_node::back_up,
        ),
        Phase::new(
            "kubelet",
            "Rewrite the kubelet's configuration and restart it",
            this_node::kubelet,
        ),
        Phase::new(
            "certificates",
            "Reissue the certificates whose names change",
            this_node::certificates,
        )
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
        Phase::new(
            "addons",
            "Install and change addons, wait until they are ready, and only then prune and remove",
            addons::apply,
        )
        .unless(without_file),
    ])
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReconfigureResult {
    node: String,
    role: Role,
    /// The directory with the previous files, or null if nothing was replaced.
    backup: Option<String>,
    /// What differs in the cluster, as lines for people.
    cluster_changes: Option<Vec<String>>,
    /// What differs on this node, as lines for people.
    node_changes: Option<Vec<String>>,
    /// Where the command has to be run next.
    other_nodes: Vec<String>,
    #[serde(skip)]
    is_finished: bool,
}

impl CommandResult for ReconfigureResult {
    fn text(&self) -> Option<String> {
        let mut text = format!("{} is in line with the stored configuration.", self.node);
        if !self.other_nodes.is_empty() {
            text += "\nNext, run `kubestrap reconfigure` on each of these, one at a time: ";
            text += &self.other_nodes.join(", ");
        }
        self.is_finished.then_some(text)
    }
}

impl CommandInput for Reconfigure {
    type Result = ReconfigureResult;

    fn begin(context: &Context) -> Result<()> {
        context.result().node = context.node_name().to_owned();
        context.result().role = Role::of(context.input.is_control_plane);
        Ok(())
    }

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        outcome?;
        if context.host.is_dry_run() {
            return Ok(());
        }
        context.result().backup = context.input.rollout.saved_backup();
        context.result().is_finished = true;
        let other_nodes = store::nodes_to_follow(context).await?;
        context.result().other_nodes = other_nodes;
        Ok(())
    }
}
