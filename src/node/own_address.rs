//! Whether this host still has the addresses that its node was set up with.

use std::net::IpAddr;

use anyhow::{Result, bail};
use url::Url;

use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::ExtraArgs;
use crate::io::host::{Host, InterfaceAddress};
use crate::report::error::{Code, Failure};

/// The member listens on it, whereas an advertised address may be a gateway's.
pub fn require_address_of_etcd(host: &Host) -> Result<()> {
    let etcd = static_pods::read(host, Component::Etcd).ok().flatten().unwrap_or_default();
    let urls = static_pods::flag_value(&etcd, "listen-peer-urls").unwrap_or_default().split(',');
    let in_url = |url| Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).parse().ok();
    require(host, urls.filter_map(in_url))
}

pub async fn require_address_of_kubelet(host: &Host) -> Result<()> {
    let own = kubelet::read_flags(host).unwrap_or_default();
    let flags = ExtraArgs([own.0, host.kubelet_unit_flags().await].concat());
    // A cloud provider may vouch for an address that is on no interface.
    let node_ip = flags.get("node-ip").filter(|_| flags.get("cloud-provider").is_none());
    require(host, node_ip.unwrap_or_default().split(',').filter_map(|it| it.parse().ok()))
}

fn require(host: &Host, mut addresses: impl Iterator<Item = IpAddr>) -> Result<()> {
    let own = host.interface_addresses()?;
    let is_lost = |address: &IpAddr| {
        !address.is_unspecified()
            && !address.is_loopback()
            && own.iter().all(|it| it.address != *address)
    };
    let Some(lost) = addresses.find(is_lost) else { return Ok(()) };
    let is_alike =
        |it: &&InterfaceAddress| it.is_routable() && it.address.is_ipv4() == lost.is_ipv4();
    let present: Vec<_> = own.iter().filter(is_alike).map(|it| it.address.to_string()).collect();
    let present = if present.is_empty() { "none".to_owned() } else { present.join(", ") };
    let interface = own.iter().find(is_alike).map_or("INTERFACE", |it| &it.interface);
    let message =
        format!("this node is set up for the address {lost}, and this host now has {present}");
    bail!(Failure::new(Code::Preflight, message).next_step(format!(
        "run `kubestrap node set-address ADDRESS` to move the node; or give it {lost} back, as a second address if need be: `ip address add {lost} dev {interface}`, and the same in its network settings"
    )))
}
