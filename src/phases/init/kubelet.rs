//! The `kubelet-start` and `kubelet-finalize` phases.

use anyhow::Result;

use super::Init;
use crate::cluster::kubelets;
use crate::components::kubelet;
use crate::io::host::{FileMode, paths};
use crate::io::kube::Credentials;
use crate::node;
use crate::node::record::Record;
use crate::pki::KubeconfigFile;
use crate::workflow::{Context, Phase};

pub fn finalize() -> Phase<Init> {
    let about = "Point kubelet.conf at the certificate that the kubelet renews";
    let rotation = Phase::new("enable-client-cert-rotation", about, follow_rotation);
    Phase::group(
        "kubelet-finalize",
        "Let the kubelet renew its own client certificate",
        vec![rotation],
    )
}

pub async fn write_and_restart(context: &Context<Init>) -> Result<()> {
    let (host, Init { config, patches, .. }) = (&context.host, &context.input);
    node::enable_units(host, &config.init.node_registration.cri_socket).await?;
    if context.keeps_what_exists() && host.exists(paths::KUBELET_CONFIG) {
        return kubelet::start_if_stopped(host).await;
    }
    let baseline = context.input.is_finished().then(|| Record::load(host)).transpose()?;
    let baseline = baseline.map(|record| record.kubelet_baseline(Vec::new()));
    if !context.input.is_finished() {
        context.save_state(|_| ())?;
        // The shared endpoint may not be up before the cluster is, and init waits for the Node.
        let (usual, local) = servers(context);
        repoint(context, &usual, &local)?;
    }
    // The kubelet prefers its own copy to kubelet.conf, even one made under a name since corrected.
    let own_copy =
        kubelet::client_certificate_path(&config.init.node_registration.kubelet_extra_args);
    let holder = host.read(&own_copy)?.and_then(|pem| node::name_in(&pem));
    let is_misnamed = holder.is_some_and(|holder| holder != context.node_name());
    if is_misnamed && !context.input.is_finished() {
        host.stop_service(kubelet::UNIT).await?;
        host.remove(&own_copy)?;
    }
    let document = kubelet::cluster_configuration(config);
    let address = config.init.local_api_endpoint.advertise_address;
    let node =
        node::with_node_ip(host, &config.init.node_registration, &config.cluster, Some(address))
            .await?;
    let written = kubelet::write_files(
        host,
        &document,
        &config.cluster,
        &node,
        false,
        patches,
        baseline.as_ref(),
    )
    .await?;
    context.save_state(|record| record.manifests.extend(written.rendered))?;
    kubelets::warn_of_approval(host, context.node_name())?;
    // On an unfinished node a restart also ends the back-off of containers that crashed.
    if written.has_changed || !context.input.is_finished() {
        kubelet::restart(host).await
    } else {
        context.events.step("the kubelet's files are already right");
        kubelet::start_if_stopped(host).await
    }
}

/// Where kubelet.conf is to point in the end, and this node's own API server.
fn servers(context: &Context<Init>) -> (String, String) {
    let cluster = &context.input.config.cluster;
    let local = &context.input.config.init.local_api_endpoint;
    (KubeconfigFile::Kubelet.server(cluster, local), local.endpoint().url())
}

fn repoint(context: &Context<Init>, from: &str, to: &str) -> Result<()> {
    let kubeconfig = context.host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG)?;
    if let Some(mut kubeconfig) =
        kubeconfig.filter(|it| from != to && it.server().ok() == Some(from))
    {
        kubeconfig.set_server(to);
        context.host.write(paths::KUBELET_KUBECONFIG, kubeconfig.to_yaml()?, FileMode::Private)?;
        context.events.step(format!("kubelet.conf points at {to}"));
    }
    Ok(())
}

/// The running kubelet uses its own copy already, so this needs no restart. It matters in a year,
/// when the certificate embedded in kubelet.conf has expired.
async fn follow_rotation(context: &Context<Init>) -> Result<()> {
    let (host, registration) = (&context.host, &context.input.config.init.node_registration);
    if !context.keeps_what_exists() {
        let (usual, local) = servers(context);
        repoint(context, &local, &usual)?;
    }
    let current = kubelet::client_certificate_path(&registration.kubelet_extra_args);
    let Some(mut kubeconfig) = host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG)? else {
        anyhow::bail!("{} does not exist", paths::KUBELET_KUBECONFIG);
    };
    if kubeconfig.client_certificate_file() == Some(&current) {
        return Ok(());
    }
    if !host.exists(&current) {
        context.events.step(format!(
            "there is no {}, so kubelet.conf keeps its certificate",
            current.display()
        ));
        return Ok(());
    }
    kubeconfig.set_credentials(Credentials::CertificateFile(current));
    host.write(paths::KUBELET_KUBECONFIG, kubeconfig.to_yaml()?, FileMode::Private)?;
    context.events.step("kubelet.conf follows the certificate that the kubelet renews");
    Ok(())
}
