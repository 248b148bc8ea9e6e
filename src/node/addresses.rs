//! The addresses that the Node registers. Left to itself, a kubelet takes one, and prefers IPv4.

use std::net::IpAddr;

use anyhow::Result;

use crate::config::{Arg, ClusterConfiguration, NodeRegistration};
use crate::io::host::{Host, InterfaceAddress};

pub const NODE_IP_FLAG: &str = "node-ip";

#[derive(Debug, PartialEq)]
pub enum NodeAddresses {
    /// The operator's, a cloud provider's or the kubelet's own choice stands.
    Unchanged,
    Chosen(Vec<IpAddr>),
    /// The host has none of this family of the cluster's.
    Lacking(&'static str),
}

impl NodeAddresses {
    /// `flags` are the kubelet's, and `cluster_side` is where this host meets the cluster.
    pub fn observe(
        host: &Host,
        flags: &[Arg],
        cluster: &ClusterConfiguration,
        cluster_side: Option<IpAddr>,
    ) -> Result<Self> {
        if flags.iter().any(|flag| [NODE_IP_FLAG, "cloud-provider"].contains(&flag.name.as_str())) {
            return Ok(Self::Unchanged);
        }
        let families: Vec<_> =
            cluster.networking.ranges().map(|range| range.addr().is_ipv6()).collect();
        let defaults = [false, true].map(|ipv6| host.default_address(Some(ipv6)).ok());
        let preferred: Vec<_> =
            cluster_side.into_iter().chain(defaults.into_iter().flatten()).collect();
        let virtual_ip = cluster.virtual_ip().map(|it| it.ip());
        let mut own = host.lasting_addresses()?;
        own.retain(|it| Some(it.address) != virtual_ip);
        Ok(match (choose(&own, &preferred, &families), virtual_ip.and(cluster_side)) {
            // The kubelet might take the virtual IP for its own.
            (Self::Unchanged, Some(address)) => Self::Chosen(vec![address]),
            (choice, _) => choice,
        })
    }
}

/// `registration`, with a `--node-ip` if the kubelet would not find the right addresses by itself.
pub async fn with_node_ip(
    host: &Host,
    registration: &NodeRegistration,
    cluster: &ClusterConfiguration,
    cluster_side: Option<IpAddr>,
) -> Result<NodeRegistration> {
    let mut registration = registration.clone();
    if cluster.networking.ranges().all(|it| it.addr().is_ipv4()) && cluster.virtual_ip().is_none() {
        return Ok(registration);
    }
    let flags =
        [registration.kubelet_extra_args.0.clone(), host.kubelet_unit_flags().await].concat();
    if let NodeAddresses::Chosen(addresses) =
        NodeAddresses::observe(host, &flags, cluster, cluster_side)?
    {
        let text = addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        host.events().step(format!("the node registers {text}; --node-ip chooses others"));
        registration.kubelet_extra_args.0.push(Arg::new(NODE_IP_FLAG, text));
    }
    Ok(registration)
}

/// `families` says of each of the cluster's ranges whether it is IPv6, the primary one first.
fn choose(own: &[InterfaceAddress], preferred: &[IpAddr], families: &[bool]) -> NodeAddresses {
    let own: Vec<_> = own.iter().filter(|it| it.is_routable()).collect();
    let (primary, is_dual) = (families[0], families.iter().any(|it| *it != families[0]));
    if !is_dual && (!primary || own.iter().all(|it| it.address.is_ipv6())) {
        return NodeAddresses::Unchanged;
    }
    let mut chosen = Vec::new();
    for ipv6 in [primary].into_iter().chain(is_dual.then_some(!primary)) {
        let of_family = || own.iter().filter(|it| it.address.is_ipv6() == ipv6);
        let at_or_beside = |address: &IpAddr| {
            let known = own.iter().find(|it| it.address == *address)?;
            let exact = of_family().find(|it| it.address == *address);
            exact.or_else(|| of_family().find(|it| it.interface == known.interface))
        };
        match preferred.iter().find_map(at_or_beside) {
            Some(found) => chosen.push(found.address),
            None => return NodeAddresses::Lacking(if ipv6 { "IPv6" } else { "IPv4" }),
        }
    }
    NodeAddresses::Chosen(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(own: &[(&str, &str)], preferred: &str, families: &[bool]) -> String {
        let entry = |(interface, address): &(&str, &str)| InterfaceAddress {
            interface: interface.to_string(),
            address: address.parse().unwrap(),
        };
        let preferred: Vec<_> = preferred.split(' ').map(|it| it.parse().unwrap()).collect();
        format!("{:?}", choose(&own.iter().map(entry).collect::<Vec<_>>(), &preferred, families))
    }

    #[test]
    fn each_family_gets_an_address_of_the_interface_that_faces_the_cluster() {
        let own = [
            ("a", "192.0.2.1"),
            ("a", "fe80::1"),
            ("a", "2001:db8::1"),
            ("b", "198.51.100.1"),
            ("b", "2001:db8::2"),
        ];
        assert_eq!(
            chosen(&own, "198.51.100.1", &[false, true]),
            "Chosen([198.51.100.1, 2001:db8::2])"
        );
        assert_eq!(
            chosen(&own, "127.0.0.1 192.0.2.1", &[true, false]),
            "Chosen([2001:db8::1, 192.0.2.1])"
        );
        assert_eq!(chosen(&own, "2001:db8::2", &[true]), "Chosen([2001:db8::2])");
        assert_eq!(chosen(&own, "192.0.2.1", &[false, false]), "Unchanged");
        assert_eq!(chosen(&own[1..3], "2001:db8::1", &[true]), "Unchanged");
        assert_eq!(chosen(&own[..2], "192.0.2.1", &[false, true]), "Lacking(\"IPv6\")");
    }
}
