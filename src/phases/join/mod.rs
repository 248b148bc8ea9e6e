//! `join`: one more node for a cluster.

mod certificates;
mod control_plane;
mod etcd;
mod input;
mod kubelet;
mod name;
mod preflight;
pub mod prepare;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

pub use input::Join;

use super::Setup;
use crate::components::static_pods::Component;
use crate::config::Role;
use crate::node::record::Record;
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Context, Phase, Workflow};

const WAIT_BOOTSTRAP: &str = "kubelet-wait-bootstrap";
const MARK: &str = "control-plane-join/mark-control-plane";

pub fn workflow() -> Workflow<Join> {
    let prepare = vec![
        Phase::new("download-certs", "Fetch the uploaded CAs and keys", certificates::download)
            .unless(without_key),
        Phase::new("certs", "Issue this node's certificates", certificates::issue),
        Phase::new(
            "kubeconfig",
            "Make this node's kubeconfig files",
            certificates::write_kubeconfigs,
        ),
        Phase::new(
            "control-plane",
            "Write this node's static Pod manifests",
            control_plane::write_manifests,
        ),
    ];
    let enter = vec![
        Phase::new(
            "etcd",
            "Add this node to etcd, unless etcd-join has done so",
            async |context: &Context<Join>| join_etcd(context, false).await,
        ),
        Phase::new("mark-control-plane", "Label and taint the Node", control_plane::mark),
    ];
    Workflow::new(vec![
        Phase::new("preflight", "Check this host, find the cluster and verify it", preflight::run),
        Phase::group("control-plane-prepare", "Write a control-plane node's files", prepare)
            .unless(on_a_worker),
        Phase::new("check-etcd", "Check that etcd can take a member", etcd::check)
            .unless(on_a_worker),
        Phase::new(
            "kubelet-start",
            "Write the kubelet's configuration and restart it",
            kubelet::start,
        ),
        Phase::new(
            "etcd-join",
            "Add this node to etcd, in versions whose kubelet uses its own node's API server",
            async |context: &Context<Join>| join_etcd(context, true).await,
        )
        .unless(on_a_worker),
        Phase::new(
            WAIT_BOOTSTRAP,
            "Wait until the kubelet has its certificate and its Node",
            kubelet::await_bootstrap,
        )
        .unless_dry_run(),
        Phase::group(
            "control-plane-join",
            "Add this node to etcd, and mark it as a control-plane node",
            enter,
        )
        .unless(on_a_worker),
        Phase::new(
            "wait-control-plane",
            "Wait until this node's components are healthy",
            async |context: &Context<Join>| {
                control_plane::await_health(context, &Component::ALL).await?;
                context.events.step("this node's control plane is healthy");
                Ok(())
            },
        )
        .unless(on_a_worker)
        .unless_dry_run(),
        Phase::new(
            "virtual-ip",
            "Start keepalived, if the cluster lists the addon virtual-ip",
            control_plane::start_keepalived,
        )
        .unless(on_a_worker),
        Phase::new(
            "snapshot-timer",
            "Start the timer, if the cluster has `snapshots`",
            control_plane::schedule_snapshots,
        )
        .unless(on_a_worker),
    ])
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinResult {
    node: String,
    role: Role,
    #[serde(skip)]
    has_joined: bool,
}

impl CommandResult for JoinResult {
    fn text(&self) -> Option<String> {
        let role = input::role_in_words(self.role);
        // Scripts look for the first words of this line.
        self.has_joined
            .then(|| format!("This node has joined the cluster as {role} {}.", self.node))
    }
}

impl CommandInput for Join {
    type Result = JoinResult;

    fn begin(context: &Context<Self>) -> Result<()> {
        context.result().node = context.node_name().to_owned();
        context.result().role = Role::of(context.is_control_plane());
        Ok(())
    }

    async fn end(context: &Context<Self>, outcome: Result<()>) -> Result<()> {
        outcome?;
        let selection = &context.selection;
        let last_phase =
            if context.is_control_plane() && !selection.is_whole() { MARK } else { WAIT_BOOTSTRAP };
        if !selection.runs(last_phase) {
            return Ok(());
        }
        if context.input.setup != Setup::Finished {
            Record::update(&context.host, |record| record.in_progress = None)?;
        }
        context.note_done(|result| result.has_joined = true);
        Ok(())
    }
}

/// A whole join takes the one of the two phases that kubeadm of the cluster's version would, so
/// that skipping it means the same. Alone, either does the work.
async fn join_etcd(context: &Context<Join>, before_bootstrap: bool) -> Result<()> {
    if context.selection.is_whole() && context.kubelet_stays_local().await? != before_bootstrap {
        return Ok(());
    }
    etcd::join(context).await
}

fn on_a_worker(context: &Context<Join>) -> Option<&'static str> {
    (!context.is_control_plane()).then_some("only with --control-plane")
}

fn without_key(context: &Context<Join>) -> Option<&'static str> {
    let role = context.input.config.control_plane.as_ref()?;
    role.certificate_key.is_none().then_some("there is no --certificate-key")
}
