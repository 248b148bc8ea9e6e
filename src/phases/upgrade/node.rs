//! The phases that change the kubelet's files.

use anyhow::Result;

use super::{Context, Upgrade};
use crate::host::paths;
use crate::kubelet;
use crate::node::record::ChangeKind;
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
    context.remember_patches()?;
    let copies = backup.place_of(paths::KUBELET.as_ref());
    if kubelet::upgrade_files(host, cluster, &target.cluster, context.node_name(), patches, &copies)
        .await?
        && !host.is_dry_run()
    {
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
