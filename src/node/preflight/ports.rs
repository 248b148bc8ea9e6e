//! Whether the ports that this node's components listen on are free.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::facts::Facts;
use super::{ExpectedState, Finding};
use crate::config::{ApiEndpoint, ClusterConfiguration, ExtraArgs};
use crate::io::host::{Host, Process};

const EVERYWHERE: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A program, and where it is going to listen.
pub type Need = (&'static str, SocketAddr);

pub fn of_kubelet(facts: &Facts) -> Need {
    let address = facts.kubelet_flag("address").and_then(|text| text.parse().ok());
    let port = facts.kubelet_flag("port").and_then(|text| text.parse().ok());
    ("kubelet", SocketAddr::new(address.unwrap_or(EVERYWHERE), port.unwrap_or(10250)))
}

pub fn of_control_plane(cluster: &ClusterConfiguration, local: &ApiEndpoint) -> Vec<Need> {
    let serving = |flags: &ExtraArgs, address: IpAddr, port: u16| {
        let address = flags.get("bind-address").and_then(|it| it.parse().ok()).unwrap_or(address);
        let port = flags.get("secure-port").and_then(|it| it.parse().ok()).unwrap_or(port);
        SocketAddr::new(address, port)
    };
    let (api_server, manager) = (&cluster.api_server.component, &cluster.controller_manager);
    let mut needs = vec![
        ("kube-apiserver", serving(&api_server.extra_args, EVERYWHERE, local.bind_port)),
        ("kube-controller-manager", serving(&manager.extra_args, LOOPBACK, 10257)),
        ("kube-scheduler", serving(&cluster.scheduler.extra_args, LOOPBACK, 10259)),
    ];
    let Some(etcd) = cluster.etcd.local() else { return needs };
    for (flag, port, addresses) in [
        ("listen-client-urls", 2379, &[LOOPBACK, local.advertise_address][..]),
        ("listen-peer-urls", 2380, &[local.advertise_address]),
        ("listen-metrics-urls", 2381, &[LOOPBACK]),
    ] {
        let sockets: Vec<SocketAddr> = match etcd.extra_args.get(flag) {
            Some(urls) => {
                urls.split(',').filter_map(|url| url.split_once("://")?.1.parse().ok()).collect()
            }
            None => addresses.iter().map(|address| SocketAddr::new(*address, port)).collect(),
        };
        needs.extend(sockets.into_iter().map(|socket| ("etcd", socket)));
    }
    needs
}

pub fn free(host: &Host, needs: &[Need], expected_state: ExpectedState) -> Vec<Finding> {
    let listeners = host.listeners();
    let check = |&(program, wanted): &Need| {
        let colliding = listeners.iter().filter(|listener| collide(listener.address, wanted));
        let owner = colliding.map(|listener| host.owner_of(listener)).find(|owner| {
            // An owner that cannot be seen may well be ours, or have just ended.
            expected_state == ExpectedState::Fresh
                || owner.as_ref().is_some_and(|it| it.name != program)
        })?;
        let port = wanted.port();
        let step = match &owner {
            Some(owner) if owner.name == program => {
                "stop it, or run `kubestrap reset` if it is left from an earlier cluster".to_owned()
            }
            Some(_) => format!("stop it, {program} needs that port"),
            None => "find out by what with `ss -ltnp`, and stop it".to_owned(),
        };
        let by_whom = owner.map(|Process { id, name }| format!(" by {name} (process {id})"));
        let message = format!("port {port} is in use{}", by_whom.unwrap_or_default());
        Some(Finding::failure(format!("Port-{port}"), message).next_step(step))
    };
    let mut findings: Vec<Finding> = needs.iter().filter_map(check).collect();
    findings.dedup();
    findings
}

/// Go listens on both families when it is given no address, so our wildcard meets everything.
fn collide(taken: SocketAddr, wanted: SocketAddr) -> bool {
    let covers = taken.ip().is_unspecified() && (taken.is_ipv6() || wanted.is_ipv4());
    taken.port() == wanted.port()
        && (covers || wanted.ip().is_unspecified() || taken.ip() == wanted.ip())
}
