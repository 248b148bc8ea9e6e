//! Who this node is, going by the files that kubeadm or we left on it.

use std::net::SocketAddr;

use anyhow::Result;

use crate::config::ApiEndpoint;
use crate::host::{Host, paths};
use crate::kubelet;
use crate::pki::Certificate;
use crate::release::Version;
use crate::static_pods::{self, Component};

pub fn is_control_plane(host: &Host) -> bool {
    host.exists(Component::ApiServer.manifest_path())
}

/// Whether a kubelet has run here with credentials for a cluster.
pub fn has_joined(host: &Host) -> bool {
    let args = kubelet::stored_node(host).map(|node| node.extra_args).unwrap_or_default();
    host.exists(paths::KUBELET_KUBECONFIG) && host.exists(kubelet::client_certificate_path(&args))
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
    let Some(manifest) = static_pods::read(host, Component::ApiServer)? else { return Ok(None) };
    let text = manifest["metadata"]["annotations"][static_pods::ENDPOINT_ANNOTATION].as_str();
    let address = text.and_then(|text| text.parse::<SocketAddr>().ok());
    Ok(address
        .map(|address| ApiEndpoint { advertise_address: address.ip(), bind_port: address.port() }))
}

/// The version that this node's API server is set to run, going by its image's tag.
pub fn version(host: &Host) -> Result<Option<Version>> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    let image =
        static_pods::main_container(&manifest).and_then(|container| container["image"].as_str());
    Ok(image.and_then(Version::of_image))
}

/// The node that a kubelet's client certificate is for.
pub fn name_in(pem: &[u8]) -> Option<String> {
    let chain = Certificate::parse_bundle(pem).ok()?;
    Some(chain.first()?.profile.common_name.strip_prefix("system:node:")?.to_owned())
}
