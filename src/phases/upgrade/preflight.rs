//! The `preflight` phase: everything that can be known before the first change.

use anyhow::Result;

use super::{Context, Upgrade};
use crate::cluster::kubelets;
use crate::cluster::versions::{Survey, skew};
use crate::components::kubelet::SettingsChange;
use crate::components::static_pods;
use crate::node::preflight::{self, Checks};
use crate::pki::Renewable;
use crate::report::error::Failure;
use crate::workflow::Phase;

pub fn phase() -> Phase<Upgrade> {
    Phase::new("preflight", "Check versions, health and hand edits, and pull the images", run)
}

async fn run(context: &Context) -> Result<()> {
    let Upgrade { target, options, cluster, is_control_plane, patches, .. } = &context.input;
    let host = &context.host;
    let node = &target.init.node_registration;
    let version = &target.cluster.kubernetes_version;
    // They take a while, which the checks, the question and the images can hide.
    if *is_control_plane && options.renew_certificates {
        context.input.keys.prepare(Renewable::ALL.len());
    }
    let mut checks = Checks::new(host, &options.ignored_checks);
    // Before any API call, since etcd may stop at its next write.
    if let Some(etcd) = target.cluster.etcd.local().filter(|_| *is_control_plane) {
        checks.disk_space(&etcd.data_dir);
        checks.finish()?;
    }
    let document = kubelets::download(cluster).await?;
    let baseline = context.kubelet_baseline().await?;
    let settings =
        SettingsChange::plan(host, &document, &target.cluster, patches, &baseline).await?;
    if !context.selection.skips("kubelet-config") {
        settings.edits.refuse_conflicts()?;
    }
    checks.upgrading(node, &target.cluster, &settings.next, *is_control_plane).await;
    if !is_control_plane {
        return checks.finish();
    }
    let survey = Survey::take(cluster).await?;
    skew::check(&survey, version, options.allowed, &context.events)?;
    let not_ready = survey.control_planes_not_ready();
    if !not_ready.is_empty() {
        let message = format!("these control-plane nodes are not Ready: {}", not_ready.join(", "));
        checks.fail("ControlPlaneNodesReady", message, "fix them first");
    }
    checks.finish()?;

    let mut images = target.cluster.images();
    images.retain(|image| *image != target.cluster.etcd_image());
    for change in context.changes().await?.iter().filter(|change| change.is_needed()) {
        let image = static_pods::image(&change.next);
        images.extend(image.map(str::to_owned).filter(|image| !images.contains(image)));
    }
    confirm(context)?;
    preflight::pull_images(
        host,
        &node.cri_socket,
        &images,
        options.pull_policy,
        options.pull_serially,
        &options.ignored_checks,
    )
    .await
}

fn confirm(context: &Context) -> Result<(), Failure> {
    let Upgrade { target, options, .. } = &context.input;
    let question = format!(
        "Upgrade the cluster to {}, starting with {}",
        target.cluster.kubernetes_version,
        context.node_name()
    );
    context.confirm(question, "--yes", !options.asks_first)
}
