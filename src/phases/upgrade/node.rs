//! The phases that change the kubelet's files.

use anyhow::Result;

use super::{Context, Upgrade};
use crate::cluster::kubelets;
use crate::components::kubelet::{self, FileUpgrade};
use crate::io::host::paths;
use crate::node::record::{ChangeKind, Record};
use crate::workflow::Phase;

pub fn kubelet_config() -> Phase<Upgrade> {
    Phase::new(
        "kubelet-config",
        "Rewrite this node's kubelet configuration from the cluster's",
        rewrite,
    )
}

pub fn post_upgrade() -> Phase<Upgrade> {
    Phase::new("post-upgrade", "Make the changes that only this release needs", tidy)
}

async fn rewrite(context: &Context) -> Result<()> {
    let (host, Upgrade { cluster, target, patches, rollout, .. }) = (&context.host, &context.input);
    let backup = rollout.begin_without_steps(ChangeKind::Upgrade)?;
    let baseline = context.kubelet_baseline().await?;
    let copies = backup.place_of(paths::KUBELET.as_ref());
    let files = FileUpgrade {
        target: &target.cluster,
        patches,
        baseline: &baseline,
        backup_directory: &copies,
    };
    let written = kubelets::upgrade_node(host, cluster, context.node_name(), &files).await?;
    // Only once they have worked: patches that were rolled back must not return by themselves.
    Record::update(host, |record| {
        record.patches = patches.clone();
        record.manifests.extend(written.rendered);
    })?;
    if written.has_changed && !host.is_dry_run() {
        backup.complete(host)?;
    }
    Ok(())
}

async fn tidy(context: &Context) -> Result<()> {
    let Upgrade { target, is_control_plane, .. } = &context.input;
    if *is_control_plane {
        kubelet::point_at_local_api_server(
            &context.host,
            &target.cluster,
            &target.init.local_api_endpoint,
        )?;
    }
    Ok(())
}
