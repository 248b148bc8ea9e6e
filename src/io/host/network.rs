//! This host's addresses, and the one that Kubernetes would pick.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use anyhow::Result;
use nix::net::if_::InterfaceFlags;

use super::{Host, blocking};
use crate::io::interfaces::{self, InterfaceAddress};
use crate::report::error::{Code, Failure};

/// Where a lookup only feeds a warning, a silent name server is not waited for.
const LONGEST_LOOKUP: Duration = Duration::from_millis(500);
const ROUTE_REJECTS: u32 = 0x200;
const TEMPORARY_OR_DEPRECATED: u32 = 0x21;

#[derive(Debug, PartialEq, Eq)]
struct DefaultRoute {
    interface: String,
    ipv6: bool,
}

impl Host {
    /// The addresses of the interfaces that are up.
    pub fn interface_addresses(&self) -> Result<Vec<InterfaceAddress>> {
        interfaces::addresses(InterfaceFlags::IFF_UP)
    }

    /// Without IPv6's temporary and deprecated ones.
    pub fn lasting_addresses(&self) -> Result<Vec<InterfaceAddress>> {
        let table = fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
        let passing = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let flags = u32::from_str_radix(fields.get(4)?, 16).ok()?;
            let address = Ipv6Addr::from(u128::from_str_radix(fields[0], 16).ok()?);
            (flags & TEMPORARY_OR_DEPRECATED != 0).then_some(IpAddr::from(address))
        };
        let passing: Vec<_> = table.lines().filter_map(passing).collect();
        let mut addresses = self.interface_addresses()?;
        addresses.retain(|it| !passing.contains(&it.address));
        Ok(addresses)
    }

    pub fn addresses(&self) -> Result<Vec<IpAddr>> {
        Ok(self.interface_addresses()?.into_iter().map(|entry| entry.address).collect())
    }

    /// The address of the default route's interface: IPv4 first, unless IPv6 is preferred.
    pub fn default_address(&self, prefer_ipv6: Option<bool>) -> Result<IpAddr> {
        // A kernel without one of the families has no table for it.
        let table = |path| fs::read_to_string(path).unwrap_or_default();
        let routes = default_routes(&table("/proc/net/route"), &table("/proc/net/ipv6_route"));
        let addresses = self.interface_addresses()?;
        choose(&routes, &addresses, prefer_ipv6 == Some(true)).ok_or_else(|| {
            let message = "cannot choose this node's address: no default route leads to one";
            let step = "name it with --apiserver-advertise-address, or add a default route";
            Failure::new(Code::Usage, message).next_step(step).into()
        })
    }

    /// The address that traffic to `peer` leaves from. Nothing is sent.
    pub fn source_address(&self, peer: IpAddr) -> Option<IpAddr> {
        let any: IpAddr = if peer.is_ipv6() {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect((peer, 9)).ok()?;
        Some(socket.local_addr().ok()?.ip())
    }

    /// The same for the server of a URL.
    pub async fn source_address_towards(&self, url: &str) -> Option<IpAddr> {
        let url = url::Url::parse(url).ok()?;
        let peers = self.resolve(url.host_str()?.trim_matches(['[', ']'])).await?;
        peers.into_iter().find_map(|peer| self.source_address(peer))
    }

    /// What `name` resolves to, which may be nothing; `None` if the answer is slow to come.
    pub async fn resolve(&self, name: &str) -> Option<Vec<IpAddr>> {
        self.resolve_within(name, LONGEST_LOOKUP).await
    }

    pub async fn resolve_within(&self, name: &str, limit: Duration) -> Option<Vec<IpAddr>> {
        let query = (name.to_owned(), 0);
        let lookup =
            move || query.to_socket_addrs().into_iter().flatten().map(|it| it.ip()).collect();
        blocking::within(limit, lookup).await
    }
}

/// Within each family, the route in use comes first.
fn default_routes(ipv4_table: &str, ipv6_table: &str) -> Vec<DefaultRoute> {
    let is_zero = |field: &str| field.bytes().all(|digit| digit == b'0');
    let mut routes = Vec::new();
    for line in ipv4_table.lines().chain(ipv6_table.lines()) {
        let (interface, ipv6, length, flags, metric) =
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [interface, _, _, flags, _, _, metric, mask, _, _, _] => {
                    (interface, false, mask, flags, metric.parse())
                }
                [_, length, _, _, _, metric, _, _, flags, interface] => {
                    (interface, true, length, flags, u32::from_str_radix(metric, 16))
                }
                _ => continue,
            };
        let leads_somewhere = u32::from_str_radix(flags, 16).is_ok_and(|f| f & ROUTE_REJECTS == 0);
        if is_zero(length) && leads_somewhere {
            let route = DefaultRoute { interface: interface.to_owned(), ipv6 };
            routes.push((metric.unwrap_or(u32::MAX), route));
        }
    }
    routes.sort_by_key(|(metric, _)| *metric);
    routes.into_iter().map(|(_, route)| route).collect()
}

fn choose(
    routes: &[DefaultRoute],
    addresses: &[InterfaceAddress],
    ipv6_first: bool,
) -> Option<IpAddr> {
    let on = |interface: &str, ipv6: bool| {
        let mut routable = addresses.iter().filter(|entry| entry.is_routable());
        routable.find(|entry| entry.interface == interface && entry.address.is_ipv6() == ipv6)
    };
    let mut in_order = [ipv6_first, !ipv6_first]
        .into_iter()
        .flat_map(|ipv6| routes.iter().filter(move |route| route.ipv6 == ipv6));
    // Routed fabrics leave their links unnumbered and keep the host's address on the loopback.
    let found =
        in_order.find_map(|route| on(&route.interface, route.ipv6).or(on("lo", route.ipv6)));
    found.map(|entry| entry.address)
}

#[cfg(test)]
mod tests {
    use super::*;

    const IPV4: &str = "\
Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
tun0 00000000 0100080A 0003 0 0 0 00000080 0 0 0
wlan0 00000000 016433C6 0003 0 0 600 00000000 0 0 0
eth0 00000000 010200C0 0003 0 0 100 00000000 0 0 0
";
    const IPV6: &str = "\
00000000000000000000000000000000 00 00000000000000000000000000000000 00 fe800000000000000000000000000001 00000400 00000001 00000000 00000003 eth0
00000000000000000000000000000000 00 00000000000000000000000000000000 00 00000000000000000000000000000000 ffffffff 00000001 00000000 00200200 lo
";

    fn chosen(ipv4: &str, ipv6_first: bool, addresses: &[(&str, &str)]) -> Option<String> {
        let entry = |(interface, address): &(&str, &str)| InterfaceAddress {
            interface: interface.to_string(),
            address: address.parse().unwrap(),
        };
        let addresses: Vec<_> = addresses.iter().map(entry).collect();
        choose(&default_routes(ipv4, IPV6), &addresses, ipv6_first).map(|it| it.to_string())
    }

    #[test]
    fn the_best_default_route_gives_the_address_in_either_family() {
        let host = [
            ("lo", "127.0.0.1"),
            ("tun0", "10.8.0.2"),
            ("wlan0", "198.51.100.7"),
            ("eth0", "fe80::10"),
            ("eth0", "2001:db8::10"),
            ("eth0", "192.0.2.10"),
        ];
        assert_eq!(chosen(IPV4, false, &host).unwrap(), "192.0.2.10");
        assert_eq!(chosen(IPV4, true, &host).unwrap(), "2001:db8::10");
        assert_eq!(chosen("", false, &host).unwrap(), "2001:db8::10");
    }

    #[test]
    fn an_unnumbered_link_takes_a_routable_loopback_address_or_none() {
        let host = [("eth0", "fe80::10"), ("lo", "::1"), ("lo", "2001:db8::99")];
        assert_eq!(chosen("", false, &host).unwrap(), "2001:db8::99");
        assert_eq!(chosen("", false, &host[..2]), None);
    }
}
