//! The `preflight` phase.

use std::path::Path;

use anyhow::Result;

use super::{Init, certs};
use crate::components::{kubelet, static_pods};
use crate::config::InitConfig;
use crate::node::preflight::{self, Checks};
use crate::node::virtual_ip::{self, VirtualIp};
use crate::pki::KubeconfigFile;
use crate::workflow::Context;

pub async fn run(context: &Context<Init>) -> Result<()> {
    let (host, InitConfig { init, cluster, .. }) = (&context.host, &context.input.config);
    certs::prepare_keys(context);
    // Learning that nobody answers takes a while, so the other checks run meanwhile.
    let (is_free, is_fit) = tokio::join!(require_free_virtual_ip(context), check_host(context));
    is_fit.and(is_free)?;
    context.events.step("checked this host");

    if context.keeps_what_exists() {
        return Ok(());
    }
    preflight::pull_for_node(host, &init.node_registration, &cluster.images()).await
}

async fn require_free_virtual_ip(context: &Context<Init>) -> Result<()> {
    let (host, endpoint) = (&context.host, context.input.config.cluster.virtual_ip());
    let own = virtual_ip::configured(host).map(|it| it.ip());
    match endpoint.filter(|it| own != Some(it.ip())) {
        Some(endpoint) => Ok(virtual_ip::require_free(host, endpoint).await?),
        None => Ok(()),
    }
}

async fn check_host(context: &Context<Init>) -> Result<()> {
    let Init { config, patches, setup, options, .. } = &context.input;
    let InitConfig { init, cluster, .. } = config;
    let host = &context.host;
    let node = &init.node_registration;
    let expected_state = setup.expected_state();

    let mut checks = Checks::new(host, &node.ignore_preflight_errors);
    checks.node(node, expected_state).await;
    checks
        .kubelet(node, cluster, &kubelet::patched(kubelet::cluster_configuration(config), patches)?)
        .await;
    checks.control_plane(node, cluster, &init.local_api_endpoint, expected_state).await;
    checks.external_etcd(cluster).await;
    if !context.keeps_what_exists() {
        checks.external_ca(
            &context
                .pki()
                .missing_external_files(&KubeconfigFile::ALL, &options.kubeconfig_directory),
        );
        let (local, read) = (&init.local_api_endpoint, |path: &Path| host.read(path).ok()?);
        checks.external_faults(context.pki().external_faults(
            &options.kubeconfig_directory,
            &node.name,
            local,
            read,
        )?);
        checks.ranges(&cluster.networking);
        checks.addresses(node, cluster, Some(local.advertise_address)).await;
        for (_, manifest) in static_pods::render_all(cluster, &context.node_facts(), patches)? {
            checks.flags(&manifest);
        }
    }
    if !context.selection.skips("bootstrap-token") {
        checks.tokens(&init.bootstrap_tokens);
    }
    checks.certificate_key(init.certificate_key.as_ref().filter(|_| options.upload_certs));
    checks.finish()?;
    if let Some(endpoint) = cluster.virtual_ip() {
        VirtualIp::plan(host, endpoint, &init.local_api_endpoint)?;
    }
    crate::node::snapshot_timer::check(host, cluster.snapshots.as_ref()).await
}
