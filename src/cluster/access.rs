//! How a command on this node reaches the cluster. `given` is always the path of `--kubeconfig`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::stored_config;
use crate::components::kubelet;
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, Kubeconfig, status_of};
use crate::node;
use crate::node::settings::Documents;
use crate::pki::KubeconfigFile;
use crate::report::error::{Code, Failure};

/// The given file; else kubelet.conf on a worker; else admin.conf, for this node's own API server.
pub fn kubeconfig(host: &Host, given: Option<&Path>) -> Result<Kubeconfig> {
    let is_worker = !node::is_control_plane(host) && host.exists(paths::KUBELET_KUBECONFIG);
    let Some(path) = given.or(is_worker.then_some(Path::new(paths::KUBELET_KUBECONFIG))) else {
        node::require_address_of_etcd(host)?;
        return node::admin_kubeconfig(host);
    };
    let missing = || {
        Failure::new(Code::Failed, format!("{} does not exist", path.display()))
            .next_step("check --kubeconfig")
    };
    Ok(host.kubeconfig(path)?.ok_or_else(missing)?)
}

/// kubelet.conf, with the certificate that the kubelet uses.
pub fn as_kubelet(host: &Host) -> Result<Kubeconfig> {
    let mut kubeconfig = self::kubeconfig(host, Some(Path::new(paths::KUBELET_KUBECONFIG)))?;
    if kubelet::rotates_certificates(host)?
        && let Some(own) = host.read(kubelet::own_certificate(host)?)?
    {
        kubeconfig.replace_client_certificate(&own, &own);
    }
    Ok(kubeconfig)
}

/// Connects with the given file, or else with admin.conf, to this node's own API server if it has
/// one. `None` if that file does not exist.
pub async fn connect_as_admin(
    host: &Host,
    given: Option<&Path>,
    timeout: Duration,
) -> Result<Option<Cluster>> {
    let path = given.unwrap_or(Path::new(paths::ADMIN_KUBECONFIG));
    let Some(mut kubeconfig) = host.kubeconfig(path)? else { return Ok(None) };
    if let (None, Some(local)) = (given, node::api_endpoint(host)?) {
        kubeconfig.set_server(&local.endpoint().url());
    }
    host.connect(&kubeconfig, timeout).await.map(Some)
}

/// What the cluster has stored. `None` if there is no kubeconfig to ask with.
pub async fn stored_documents(
    host: &Host,
    given: Option<&Path>,
    timeout: Duration,
) -> Result<Option<Documents>> {
    let Some(cluster) = connect_as_admin(host, given, timeout).await? else { return Ok(None) };
    match stored_config::documents(&cluster).await {
        // admin.conf gets its rights only when init first uses the cluster.
        Err(error)
            if status_of(&error) == Some(403)
                && given.is_none()
                && host.exists(KubeconfigFile::SuperAdmin.path(paths::KUBERNETES)) =>
        {
            Ok(Some(Documents::new()))
        }
        result => result.map(Some),
    }
}
