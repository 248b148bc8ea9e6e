//! Who this node is, going by the files that kubeadm or we left on it.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::Value;

use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::release::Version;
use crate::config::{ApiEndpoint, CriSocket};
use crate::io::host::{Host, paths};
use crate::io::kube::Kubeconfig;
use crate::pki::Certificate;
use crate::report::error::{Code, Failure};

pub fn is_control_plane(host: &Host) -> bool {
    host.exists(Component::ApiServer.manifest_path())
}

/// Whether a kubelet has run here with credentials for a cluster.
pub fn has_joined(host: &Host) -> bool {
    let args = kubelet::stored_node(host).map(|node| node.extra_args).unwrap_or_default();
    host.exists(paths::KUBELET_KUBECONFIG) && host.exists(kubelet::client_certificate_path(&args))
}

/// Whether either tool has made this host a node, or has begun to.
pub fn is_in_use(host: &Host) -> bool {
    Component::ALL.iter().any(|it| host.exists(it.manifest_path())) || has_joined(host)
}

/// The name in the kubelet's certificate, else the one in its flags. `None` means the host name.
pub fn name(host: &Host) -> Result<Option<String>> {
    let certified = || {
        let kubeconfig = host.kubeconfig(paths::KUBELET_KUBECONFIG).ok()??;
        name_in(&kubeconfig.client_certificate().ok()??)
    };
    Ok(match certified() {
        Some(name) => Some(name),
        None => kubelet::stored_node(host)?.name,
    })
}

/// The address and port of this node's API server, if it has one.
pub fn api_endpoint(host: &Host) -> Result<Option<ApiEndpoint>> {
    Ok(static_pods::read(host, Component::ApiServer)?.as_ref().and_then(endpoint_in))
}

pub fn endpoint_in(api_server_manifest: &Value) -> Option<ApiEndpoint> {
    let text = api_server_manifest["metadata"]["annotations"][static_pods::ENDPOINT_ANNOTATION]
        .as_str()?;
    let address: SocketAddr = text.parse().ok()?;
    Some(ApiEndpoint { advertise_address: address.ip(), bind_port: address.port() })
}

/// The name that the kubelet goes by.
pub fn own_name(host: &Host) -> Result<String> {
    Ok(name(host)?.unwrap_or_else(|| host.hostname().to_lowercase()))
}

/// The socket in the kubelet's files, or else the one that is found.
pub fn cri_socket(host: &Host) -> Result<CriSocket> {
    kubelet::stored_node(host)?.cri_socket.map_or_else(|| host.detect_cri_socket(), Ok)
}

/// admin.conf, turned to this node's own API server if it has one.
pub fn admin_kubeconfig(host: &Host) -> Result<Kubeconfig> {
    let missing = || {
        Failure::new(Code::Failed, format!("{} does not exist", paths::ADMIN_KUBECONFIG))
            .next_step("run this as root on a node of the cluster")
    };
    let mut kubeconfig = host.kubeconfig(paths::ADMIN_KUBECONFIG)?.ok_or_else(missing)?;
    if let Some(local) = api_endpoint(host)? {
        kubeconfig.set_server(&local.endpoint().url());
    }
    Ok(kubeconfig)
}

/// The version that this node's API server is set to run, going by its image's tag.
pub fn version(host: &Host) -> Result<Option<Version>> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    Ok(static_pods::image_version(&manifest))
}

/// The node that a kubelet's client certificate is for.
pub fn name_in(pem: &[u8]) -> Option<String> {
    let chain = Certificate::parse_bundle(pem).ok()?;
    Some(chain.first()?.profile.common_name.strip_prefix("system:node:")?.to_owned())
}

pub fn require_control_plane(host: &Host, next_step: &str) -> Result<(), Failure> {
    if is_control_plane(host) { Ok(()) } else { Err(no_control_plane(next_step)) }
}

pub fn no_control_plane(next_step: &str) -> Failure {
    Failure::new(Code::Usage, "this is no control-plane node").next_step(next_step)
}
