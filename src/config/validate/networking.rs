//! Address ranges, against each other and against the control plane's settings.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Checks;
use crate::config::{ApiEndpoint, ClusterConfiguration, ExtraArgs, Subnets, is_dns_name};

const SERVICES: &str = "networking.serviceSubnet";
const PODS: &str = "networking.podSubnet";

/// Sixteen addresses: the smallest range with a tenth one for DNS.
const FEWEST_HOST_BITS: u8 = 4;
const MOST_SERVICE_HOST_BITS: u8 = 20;
/// The controller manager splits an IPv6 Pod range into at most 2^16 parts.
const MOST_NODE_BITS: u8 = 16;
const CONTROLLER_ARGS: &str = "controllerManager.extraArgs";
const MASK: &str = "node-cidr-mask-size";
const IPV4_MASK: &str = "node-cidr-mask-size-ipv4";
const IPV6_MASK: &str = "node-cidr-mask-size-ipv6";

pub fn check(cluster: &ClusterConfiguration, checks: &mut Checks<'_>) {
    let networking = &cluster.networking;
    if !is_dns_name(&networking.dns_domain) {
        checks.error(
            "networking.dnsDomain",
            format!("{:?} is not a lower-case DNS name", networking.dns_domain),
        );
    }
    let services = &networking.service_subnet;
    for range in services.iter() {
        usable_range(SERVICES, range, checks);
        if host_bits(range) > MOST_SERVICE_HOST_BITS {
            let prefix = range.max_prefix_len() - MOST_SERVICE_HOST_BITS;
            checks.error(
                SERVICES,
                format!("{range} is too large; use a prefix of /{prefix} or longer"),
            );
        }
    }
    let Some(pods) = &networking.pod_subnet else {
        return;
    };
    pods.iter().for_each(|range| usable_range(PODS, range, checks));
    let args = &cluster.controller_manager.extra_args;
    if args.get("allocate-node-cidrs") != Some("false") && args.get("cluster-cidr").is_none() {
        match misplaced_mask(pods, args) {
            Some(message) => checks.error(CONTROLLER_ARGS, message),
            None => pods.iter().for_each(|range| divisible_among_nodes(range, args, checks)),
        }
    }
    if !checks.written.refused(SERVICES) {
        pods_against_services(pods, services, checks);
    }
}

fn usable_range(field: &str, range: IpNet, checks: &mut Checks<'_>) {
    if host_bits(range) < FEWEST_HOST_BITS {
        let prefix = range.max_prefix_len() - FEWEST_HOST_BITS;
        checks.error(field, format!("{range} is too small; use a prefix of /{prefix} or shorter"));
    } else if range != range.trunc() {
        checks.warn(
            field,
            format!("{range} does not start at its first address and stands for {}", range.trunc()),
        );
    }
}

/// To the controller manager, 0 is no size.
fn mask<'a>(args: &'a ExtraArgs, flag: &str) -> Option<&'a str> {
    args.get(flag).filter(|size| *size != "0")
}

/// A set of mask flags with which the controller manager exits.
fn misplaced_mask(pods: &Subnets, args: &ExtraArgs) -> Option<String> {
    let has = |flag| mask(args, flag).is_some();
    let (own, other) = if pods.primary().addr().is_ipv4() {
        (IPV4_MASK, IPV6_MASK)
    } else {
        (IPV6_MASK, IPV4_MASK)
    };
    if pods.iter().count() > 1 {
        has(MASK).then(|| {
            format!("a dual-stack cluster cannot have `{MASK}`; use `{IPV4_MASK}` and `{IPV6_MASK}` instead")
        })
    } else if has(other) {
        Some(format!("`{other}` is for a Pod range that this cluster does not have; take it out"))
    } else {
        (has(MASK) && has(own)).then(|| format!("give only one of `{MASK}` and `{own}`"))
    }
}

fn divisible_among_nodes(range: IpNet, args: &ExtraArgs, checks: &mut Checks<'_>) {
    let (flag, default) = match range {
        IpNet::V4(_) => (IPV4_MASK, 24),
        IpNet::V6(_) => (IPV6_MASK, 64),
    };
    let flag = if mask(args, MASK).is_some() { MASK } else { flag };
    let size = mask(args, flag).map_or(Ok(default), str::parse);
    let Some(node) = size.ok().filter(|size| *size <= range.max_prefix_len()) else {
        let message = format!(
            "the node mask size for {range} must be a number up to {}",
            range.max_prefix_len()
        );
        return checks.error(CONTROLLER_ARGS, message);
    };
    let advice = format!("change the range, or `{flag}` in `controllerManager.extraArgs`");
    if node < range.prefix_len() {
        checks.error(
            PODS,
            format!("{range} is smaller than the /{node} that each node gets; {advice}"),
        );
    } else if range.addr().is_ipv6() && node - range.prefix_len() > MOST_NODE_BITS {
        checks.error(PODS, format!("{range} is more than {MOST_NODE_BITS} bits larger than the /{node} that each node gets; {advice}"));
    }
}

fn pods_against_services(pods: &Subnets, services: &Subnets, checks: &mut Checks<'_>) {
    for service in services.iter() {
        if pods.iter().all(|pod| family(pod.addr()) != family(service.addr())) {
            checks.warn(
                PODS,
                format!(
                    "has no {} range to go with the Service range {service}",
                    family(service.addr())
                ),
            );
        }
    }
}

/// This is a warning: a single phase may be given the address without the ranges.
pub fn endpoint_against_cluster(
    local: &ApiEndpoint,
    cluster: &ClusterConfiguration,
    checks: &mut Checks<'_>,
) {
    let address = local.advertise_address;
    if address.is_unspecified() || checks.written.refused(SERVICES) {
        return;
    }
    let services = &cluster.networking.service_subnet;
    if family(services.primary().addr()) != family(address) {
        let message = format!(
            "the API server will not start with the address {address} and {} as the first Service range; give an {} range",
            services.primary(),
            family(address)
        );
        checks.warn(SERVICES, message);
    }
}

fn host_bits(range: IpNet) -> u8 {
    range.max_prefix_len() - range.prefix_len()
}

fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}
