//! `init`: the first control-plane node of a cluster.

mod addon;
mod advice;
mod bootstrap_token;
mod certs;
mod input;
mod kubelet;
mod manifests;
pub mod objects;
mod preflight;
mod prepare;
mod repeat;
mod result;
mod show_join_command;
pub mod stored_settings;
mod upload_certs;
mod upload_config;

use anyhow::Result;

pub use input::{ConfigSource, Init, Options};
pub use prepare::prepare;
pub use result::InitResult;

use crate::cluster::encryption;
use crate::cluster::nodes;
use crate::config::Role;
use crate::node::record::Record;
use crate::node::snapshot_timer;
use crate::workflow::{CommandInput, Context, Phase, Workflow};

pub fn workflow() -> Workflow<Init> {
    Workflow::new(vec![
        Phase::new("preflight", "Check this host, and pull the images", preflight::run),
        certs::certificates(),
        certs::kubeconfigs(),
        manifests::etcd(),
        manifests::control_plane(),
        Phase::new(
            "kubelet-start",
            "Write the kubelet's configuration and restart it",
            kubelet::write_and_restart,
        ),
        Phase::new(
            "wait-control-plane",
            "Wait until the kubelet and every component are healthy",
            manifests::await_health,
        )
        .unless_dry_run(),
        upload_config::phase(),
        upload_certs::phase(),
        Phase::new("mark-control-plane", "Label and taint this node as a control-plane node", mark),
        Phase::new(
            "bootstrap-token",
            "Create the bootstrap tokens, and the permissions that nodes need to join",
            bootstrap_token::run,
        ),
        kubelet::finalize(),
        addon::phase(),
        Phase::new("snapshot-timer", "Start the timer for `snapshots`", schedule_snapshots).unless(
            |context| {
                context.input.config.cluster.snapshots.is_none().then_some("`snapshots` is not set")
            },
        ),
        Phase::new(
            "show-join-command",
            "Print how to use the cluster and how to join nodes to it",
            show_join_command::run,
        ),
    ])
}

impl CommandInput for Init {
    type Result = InitResult;

    fn begin(context: &Context<Self>) -> Result<()> {
        context.try_patches()?;
        let mut result = context.result();
        result.node = context.node_name().to_owned();
        result.role = Role::ControlPlane;
        result.kubernetes_version = Some(context.input.config.cluster.kubernetes_version.clone());
        Ok(())
    }

    async fn end(context: &Context<Self>, outcome: Result<()>) -> Result<()> {
        outcome?;
        let selection = &context.selection;
        if !selection.is_whole() {
            return Ok(());
        }
        if selection.runs("bootstrap-token") && !selection.runs("show-join-command") {
            show_join_command::report(context)?;
        }
        if !context.input.is_finished() {
            Record::update(&context.host, Record::end_whole_init)?;
        }
        Ok(())
    }
}

async fn schedule_snapshots(context: &Context<Init>) -> Result<()> {
    snapshot_timer::bring_in_line(&context.host, context.input.config.cluster.snapshots.as_ref())
        .await
}

async fn mark(context: &Context<Init>) -> Result<()> {
    let node = context.registered_node().await?;
    // The operator may have lifted the taint since, to run workloads here.
    if context.keeps_what_exists() && nodes::is_marked(&node) {
        return Ok(());
    }
    let registration = &context.input.config.init.node_registration;
    let is_this_node = context.input.options.kubeconfig.is_none();
    if is_this_node && !context.input.is_finished() {
        encryption::announce_first_keys(&context.host).await?;
    }
    let recorded = Record::load(&context.host)?.registration().filter(|_| is_this_node);
    let earlier = recorded.as_ref().map(nodes::control_plane_taints).unwrap_or_default();
    nodes::mark_control_plane(context.cluster().await?, registration, &earlier).await?;
    // A repeated init compares its taints with the recorded ones.
    let has_new_taints = recorded.is_some_and(|it| it.taints != registration.taints);
    if has_new_taints && context.input.is_finished() && !context.selection.is_whole() {
        context.save_state(|_| ())?;
    }
    Ok(())
}
