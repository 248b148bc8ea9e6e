//! Whether the node will be known by an address that it has, and by one only.

use std::net::IpAddr;

use super::facts::Facts;
use super::finding::Finding;
use crate::config::ClusterConfiguration;
use crate::io::host::{Host, InterfaceAddress};

pub fn name_resolves(facts: &Facts, name: &str) -> Option<Finding> {
    let message = format!("the node's name, {name}, does not resolve");
    let step = "add it to DNS or /etc/hosts";
    let is_unknown = facts.name_addresses.as_ref()?.is_empty();
    is_unknown.then(|| Finding::warning("Hostname", message).next_step(step))
}

/// Local etcd binds the advertise address, so that has to be ours; the API server only announces it.
pub fn advertised(
    own: &[InterfaceAddress],
    address: IpAddr,
    cluster: &ClusterConfiguration,
    may_bind_any: bool,
) -> Option<Finding> {
    if own.iter().any(|entry| entry.address == address) {
        return None;
    }
    let etcd_binds_it = cluster.etcd.local().is_some_and(|etcd| {
        ["listen-client-urls", "listen-peer-urls"]
            .iter()
            .any(|flag| etcd.extra_args.get(flag).is_none())
    });
    let deliberate = cluster.api_server.component.extra_args.get("bind-address").is_some();
    let certain = etcd_binds_it && !may_bind_any && !deliberate;
    let routable = own.iter().filter(|entry| entry.is_routable());
    let choices: Vec<_> =
        routable.map(|it| format!("{} on {}", it.address, it.interface)).collect();
    let choices =
        if choices.is_empty() { "no routable one".to_owned() } else { choices.join(", ") };
    let advice =
        if certain { "etcd could not listen on it, so" } else { "unless it is forwarded here," };
    let message = format!(
        "the advertise address {address} is not an address of this host, which has {choices}"
    );
    let step = format!("{advice} correct --apiserver-advertise-address");
    Some(Finding::failure("AdvertiseAddress", message).next_step(step).fatal_if(certain))
}

/// Whether the kernel lets programs listen on addresses that the host does not have.
pub fn may_bind_any(host: &Host, address: IpAddr) -> bool {
    let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
    let setting = host.read_text(format!("/proc/sys/net/{family}/ip_nonlocal_bind"));
    matches!(setting, Ok(Some(value)) if value.trim() == "1")
}

/// Left to itself, a kubelet takes what its name resolves to, or else the default route's address.
pub fn node_ip(
    facts: &Facts,
    own: &[InterfaceAddress],
    default_address: Option<IpAddr>,
    cluster_side: IpAddr,
) -> Option<Finding> {
    if facts.kubelet_flag("node-ip").or(facts.kubelet_flag("cloud-provider")).is_some() {
        return None;
    }
    let find = |address: IpAddr| own.iter().find(|it| it.address == address && it.is_routable());
    let named = facts.name_addresses.iter().flatten().filter_map(|address| find(*address));
    let picked = named.min_by_key(|it| it.address.is_ipv6()).or_else(|| find(default_address?))?;
    let wanted = find(cluster_side).filter(|wanted| wanted.interface != picked.interface)?;
    let message = format!(
        "the kubelet will register {} ({}), but this node meets the cluster on {cluster_side} ({})",
        picked.address, picked.interface, wanted.interface
    );
    let step = format!(
        "give the kubelet --node-ip={cluster_side} in kubeletExtraArgs or /etc/default/kubelet"
    );
    Some(Finding::warning("NodeIP", message).next_step(step))
}

pub fn firewall(facts: &Facts, api_port: u16) -> Option<Finding> {
    let message = "firewalld is running";
    let step = format!("make sure that it lets in TCP {api_port} and 10250");
    facts.firewalld_runs.then(|| Finding::warning("Firewalld", message).next_step(step))
}
