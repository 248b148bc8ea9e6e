//! The addresses of this machine's network interfaces.

use std::net::IpAddr;

use anyhow::{Context, Result};
use nix::net::if_::InterfaceFlags;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterfaceAddress {
    pub interface: String,
    pub address: IpAddr,
}

impl InterfaceAddress {
    /// Whether another machine could reach it: Go's "global unicast", private ranges included.
    pub fn is_routable(&self) -> bool {
        let link_local = match self.address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        !link_local && !self.address.is_loopback() && !self.address.is_unspecified()
    }
}

/// Of the interfaces that have all of `flags`.
pub(super) fn addresses(flags: InterfaceFlags) -> Result<Vec<InterfaceAddress>> {
    let entries = nix::ifaddrs::getifaddrs().context("cannot list the network interfaces")?;
    let chosen = entries.filter(|entry| entry.flags.contains(flags));
    let addresses = chosen.filter_map(|entry| {
        let socket = entry.address?;
        let ipv4 = socket.as_sockaddr_in().map(|socket| IpAddr::from(socket.ip()));
        let address = ipv4.or(socket.as_sockaddr_in6().map(|socket| socket.ip().into()))?;
        // An alias such as eth0:1 is an address of eth0.
        let interface = entry.interface_name.split(':').next()?.to_owned();
        Some(InterfaceAddress { interface, address })
    });
    Ok(addresses.collect())
}
