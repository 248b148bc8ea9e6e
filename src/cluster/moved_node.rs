//! What the cluster has to know of a control-plane node with a new address.

use std::net::IpAddr;

use anyhow::Result;

use super::discovery::cluster_info;
use super::{stored_config, workloads};
use crate::config::{Endpoint, EndpointHost, Timeouts};
use crate::io::host::Host;
use crate::io::kube::Http;
use crate::node::relocation::mentions;
use crate::node::{self, virtual_ip};

/// Without `controlPlaneEndpoint`, the node is the way into the cluster. Any keepalived is set up first.
pub async fn announce(host: &Host, previous: Option<IpAddr>) -> Result<()> {
    let (admin, events) = (node::admin_kubeconfig(host)?, host.events());
    let api = host.connect(&admin, Timeouts::default().kubernetes_api_call).await?;
    let (own, stored): (Endpoint, _) =
        (admin.server()?.parse()?, stored_config::load_of_any_release(&api).await?);
    match &stored.control_plane_endpoint {
        None if !cluster_info::names(&api, &own).await? => {
            workloads::publish_endpoint(&api, &own).await?;
            events.warn(
                "workers-left-behind",
                format!("on each worker, run `kubestrap node set-address --api-server {own}`"),
            );
        }
        Some(shared)
            if matches!(shared.host, EndpointHost::Ip(_))
                && virtual_ip::configured(host).is_none() =>
        {
            let mut through_endpoint = admin.clone();
            through_endpoint.set_server(&shared.or_port(own.port.unwrap_or_default()).url());
            if !Http::for_kubeconfig(&through_endpoint).await?.is_ready().await {
                events.warn("endpoint-not-ready", format!("controlPlaneEndpoint {shared} leads to no API server; correct what holds it, or run `kubestrap endpoint change`"));
            }
        }
        _ => {}
    }
    if let Some(old) = previous.filter(|old| {
        mentions(
            &serde_json::json!([stored.control_plane_endpoint, stored.api_server, stored.etcd])
                .to_string(),
            &old.to_string(),
        )
    }) {
        events.warn("configuration", format!("the cluster's configuration still names {old}; correct that with `kubestrap reconfigure`, or for controlPlaneEndpoint with `kubestrap endpoint change`"));
    }
    Ok(())
}
