//! Finding what the cluster has of a host: its Node and its etcd member.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::config::{Endpoint, InventoryHost};
use crate::fleet::survey::{ClusterView, Member, Surveyed};

pub struct Directory<'a> {
    by_name: HashMap<&'a str, &'a InventoryHost>,
    by_address: HashMap<&'a str, &'a InventoryHost>,
    members: &'a [Member],
}

#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub node: Option<&'a InventoryHost>,
    pub member: Option<&'a Member>,
}

impl<'a> Directory<'a> {
    pub fn of(cluster: Option<&'a ClusterView>) -> Self {
        let nodes = || cluster.iter().flat_map(|it| &it.nodes);
        Self {
            by_name: nodes().filter_map(|it| Some((it.name.as_deref()?, it))).collect(),
            by_address: nodes().map(|it| (it.address.as_str(), it)).collect(),
            members: cluster.map_or(&[], |it| &it.members),
        }
    }

    pub fn needs_member(&self, host: &Surveyed) -> bool {
        host.host.is_control_plane() && !self.members.is_empty()
    }

    /// By its name, or else by its address. A host that does not answer is known only by what the file says.
    pub fn find(&self, host: &Surveyed) -> Found<'a> {
        let (name, address) = match host.identity() {
            Some(identity) => (identity.name, Some(identity.address)),
            None => {
                (host.host.name.clone().unwrap_or(host.host.address.clone()), listed_address(host))
            }
        };
        let at_address = address.and_then(|it| self.by_address.get(it.to_string().as_str()));
        let node = self.by_name.get(name.as_str()).or(at_address).copied();
        let name = node.and_then(|it| it.name.as_ref()).unwrap_or(&name);
        let is_its =
            |member: &&Member| member.name == *name || address.is_some_and(|it| is_at(member, it));
        Found { node, member: self.members.iter().find(is_its) }
    }
}

impl<'a> Found<'a> {
    /// What `node remove` takes.
    pub fn handle(self) -> Option<&'a str> {
        let of_member = self.member.map(Member::handle);
        self.node.and_then(|it| it.name.as_deref()).or(of_member)
    }

    /// The Node's address, if that is not the host's, so that only their names agree.
    pub fn other_address(self, host: &Surveyed) -> Option<&'a str> {
        let address = &self.node?.address;
        let is_own = match host.status() {
            Some(status) => address.parse().is_ok_and(|it| status.addresses.contains(&it)),
            None => listed_address(host).is_none_or(|it| it.to_string() == *address),
        };
        (!is_own).then_some(address)
    }
}

fn listed_address(host: &Surveyed) -> Option<IpAddr> {
    host.host.node_ip.or(host.host.address.parse().ok())
}

fn is_at(member: &Member, address: IpAddr) -> bool {
    let mut endpoints = member.peer_urls.iter().filter_map(|url| url.parse::<Endpoint>().ok());
    endpoints.any(|it| it.host.to_string() == address.to_string())
}
