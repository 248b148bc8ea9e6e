//! `upgrade apply`, on the first control-plane node, and `upgrade node`, on each of the others.

mod cluster_wide;
mod control_plane;
mod input;
mod node;
pub mod plan;
mod preflight;

use anyhow::Result;
use serde_json::json;

pub use input::{Options, Upgrade};

use crate::workflow::Workflow;

type Context = crate::workflow::Context<Upgrade>;

pub fn apply_workflow() -> Workflow<Upgrade> {
    Workflow::new(vec![
        preflight::phase(),
        control_plane::phase(),
        cluster_wide::upload_config(),
        node::kubelet_config(),
        cluster_wide::bootstrap_token(),
        cluster_wide::addon(),
        node::post_upgrade(),
    ])
}

pub fn node_workflow() -> Workflow<Upgrade> {
    Workflow::new(vec![
        preflight::phase(),
        control_plane::phase(),
        node::kubelet_config(),
        cluster_wide::addon(),
        node::post_upgrade(),
    ])
}

pub async fn run(workflow: &Workflow<Upgrade>, context: &Context) -> Result<()> {
    let Upgrade { target, options, rollout, is_control_plane, .. } = &context.input;
    let (version, program) = (&target.cluster.kubernetes_version, options.program);
    context.events.facts(json!({
        "node": context.node_name(),
        "role": if *is_control_plane { "control-plane" } else { "worker" },
        "kubernetesVersion": version,
        "backup": null,
    }));
    workflow.run(context).await?;
    if !context.selection.is_whole() || context.host.is_dry_run() {
        return Ok(());
    }
    if let Some(backup) = rollout.backup().filter(|it| context.host.exists(it.directory())) {
        context.events.facts(json!({"backup": backup.directory().to_string_lossy()}));
    }
    context.events.output(if options.leads {
        // Scripts look for the word SUCCESS.
        format!(
            "SUCCESS! This control-plane node and the cluster's configuration are at {version}.\n\
             Next, run `{program} upgrade node` on each other node, control planes first, and upgrade the kubelets; \
             `{program} upgrade plan {version}` prints the commands."
        )
    } else {
        format!("This node was successfully upgraded to {version}. Next, upgrade its kubelet package and restart the kubelet.")
    });
    Ok(())
}
