//! The phases that start the kubelet and see it through its TLS bootstrap.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::input::Settings;
use super::{Join, control_plane, name, preflight};
use crate::cluster::{kubelets, nodes};
use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::io::host::{FileMode, paths};
use crate::io::wait::{PollResult, Wait};
use crate::node;
use crate::node::health::KubeletWatch;
use crate::node::record::Record;
use crate::phases::Setup;
use crate::workflow::Context;

/// A kubelet that has failed to register for this long pauses longer than a restart takes.
const LATE_CERTIFICATE: Duration = Duration::from_millis(2500);

pub async fn start(context: &Context<Join>) -> Result<()> {
    let (host, Join { config, patches, .. }) = (&context.host, &context.input);
    let (access, registration) = (context.access().await?, &config.node_registration);
    node::enable_units(host, &registration.cri_socket).await?;
    if context.keeps_what_exists().await? && host.exists(paths::KUBELET_CONFIG) {
        // A kubelet registers only when it starts, so one whose Node was deleted needs a restart.
        return match access.cluster.get::<Node>("", context.node_name()).await? {
            Some(_) => kubelet::start_if_stopped(host).await,
            None => kubelet::restart(host).await,
        };
    }
    let Settings { cluster, kubelet: document } = context.settings().await?;
    let ca = context.cluster_ca().await?;
    if !context.selection.runs("preflight") {
        preflight::guard_membership(context).await?;
    }
    for path in [&config.ca_cert_path, kubelet::client_ca_file(document)] {
        host.write(path, &ca, FileMode::Public)?;
    }
    let baseline = match context.input.setup {
        Setup::Finished => Some(
            Record::load(host)?
                .kubelet_baseline(kubelets::earlier_settings(&access.cluster).await?),
        ),
        _ => None,
    };
    let replaced_claim = name::replaceable_claim(context).await?;
    context.save_state(|record| {
        record.replaced_claim = replaced_claim.or(record.replaced_claim.take())
    })?;
    if !access.is_member {
        // The kubelet bootstraps only if it finds no credentials of its own.
        host.stop_service(kubelet::UNIT).await?;
        host.remove(paths::KUBELET_KUBECONFIG)?;
        host.remove(kubelet::client_certificate_path(&registration.kubelet_extra_args))?;
        let mut bootstrap = access.kubeconfig.clone();
        if context.kubelet_stays_local().await? {
            bootstrap.set_server(&context.local_endpoint()?.endpoint().url());
        }
        host.write(paths::BOOTSTRAP_KUBECONFIG, bootstrap.to_yaml()?, FileMode::Private)?;
    }
    host.create_directory(paths::MANIFESTS, FileMode::Private)?;
    let is_worker = !context.is_control_plane();
    let registration =
        node::with_node_ip(host, registration, cluster, context.cluster_side().await?).await?;
    let written = kubelet::write_files(
        host,
        document,
        cluster,
        &registration,
        is_worker,
        patches,
        baseline.as_ref(),
    )
    .await?;
    context.save_state(|record| record.manifests.extend(written.rendered))?;
    kubelet::restart(host).await
}

pub async fn await_bootstrap(context: &Context<Join>) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let mut started = Instant::now();
    if context.kubelet_stays_local().await? {
        control_plane::await_health(context, &[Component::Etcd, Component::ApiServer]).await?;
        // Its requests have failed so far, and by now it pauses for up to half a minute between them.
        if context.own_kubeconfig().is_none() {
            host.restart_service(kubelet::UNIT).await?;
            started = Instant::now();
        }
    }
    let mut watch = KubeletWatch::new(host);
    let issued = Wait::new(&context.events, "the kubelet's certificate", config.timeouts.tls_bootstrap)
        .next_step("see `journalctl -u kubelet` here, and `kubectl get csr`: the controller manager has to approve and sign the request. With an external CA it cannot, and the node must bring its own kubelet.conf")
        .until(async || {
            watch.check().await?;
            Ok(context.own_kubeconfig().map_or(PollResult::pending("it has not been issued"), PollResult::Ready))
        })
        .await;
    // It holds the token, which has no business on this node however the wait ended.
    host.remove(paths::BOOTSTRAP_KUBECONFIG)?;
    let cluster = host.connect(&issued?, config.timeouts.kubernetes_api_call).await?;
    context.events.step("the kubelet has its certificate");
    if started.elapsed() > LATE_CERTIFICATE
        && cluster.get::<Node>("", context.node_name()).await.is_ok_and(|it| it.is_none())
    {
        host.restart_service(kubelet::UNIT).await?;
    }

    watch.until_healthy(config.timeouts.kubelet_health_check).await?;
    let limit = config.timeouts.kubernetes_api_call;
    nodes::await_registration(host, &cluster, context.node_name(), limit).await?;
    name::claim(context, &cluster).await?;
    let settings = context.settings().await?;
    kubelets::record_cri_socket(&cluster, &settings.cluster, &config.node_registration).await?;
    context.events.step("the kubelet has registered its Node");
    kubelets::warn_of_approval(host, context.node_name())
}
