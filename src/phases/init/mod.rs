//! `init`: the first control-plane node of a cluster.

mod addon;
mod bootstrap_token;
mod certs;
mod input;
mod kubelet;
mod manifests;
pub mod objects;
mod preflight;
mod show_join_command;
mod upload_certs;
mod upload_config;

use anyhow::Result;
use serde_json::json;

pub use input::{ConfigSource, Init, Options};

use crate::cluster::encryption;
use crate::cluster::nodes;
use crate::node::record::Record;
use crate::workflow::{Context, Phase, Workflow};

pub fn workflow() -> Workflow<Init> {
    Workflow::new(vec![
        preflight::phase(),
        certs::certificates(),
        certs::kubeconfigs(),
        manifests::etcd(),
        manifests::control_plane(),
        kubelet::start(),
        manifests::wait(),
        upload_config::phase(),
        upload_certs::phase(),
        Phase::new("mark-control-plane", "Label and taint this node as a control-plane node", mark),
        bootstrap_token::phase(),
        kubelet::finalize(),
        addon::phase(),
        show_join_command::phase(),
    ])
}

pub async fn run(context: &Context<Init>) -> Result<()> {
    context.try_patches()?;
    let (selection, version) =
        (&context.selection, &context.input.config.cluster.kubernetes_version);
    context.events.facts(
        json!({"node": context.node_name(), "role": "control-plane", "kubernetesVersion": version}),
    );
    workflow().run(context).await?;
    if selection.is_whole()
        && selection.runs("bootstrap-token")
        && !selection.runs("show-join-command")
    {
        show_join_command::report(context)?;
    }
    if selection.is_whole() && !context.input.is_finished() {
        Record::update(&context.host, Record::end_whole_init)?;
    }
    Ok(())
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
    if recorded.is_some() && context.input.is_finished() && !context.selection.is_whole() {
        context.save_state(|_| ())?;
    }
    Ok(())
}
