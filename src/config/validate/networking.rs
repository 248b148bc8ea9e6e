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
/// The controller manager splits the Pod range into at most 2^16 parts.
const MOST_NODE_BITS: u8 = 16;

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
    for range in pods.iter() {
        usable_range(PODS, range, checks);
        divisible_among_nodes(range, &cluster.controller_manager.extra_args, checks);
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

fn divisible_among_nodes(range: IpNet, args: &ExtraArgs, checks: &mut Checks<'_>) {
    if args.get("allocate-node-cidrs") == Some("false") {
        return;
    }
    let (flag, default) = match range {
        IpNet::V4(_) => ("node-cidr-mask-size-ipv4", 24),
        IpNet::V6(_) => ("node-cidr-mask-size-ipv6", 64),
    };
    let given = args.get(flag).or(args.get("node-cidr-mask-size"));
    let Some(node) = given.map_or(Some(default), |size| {
        size.parse().ok().filter(|size| *size <= range.max_prefix_len())
    }) else {
        let message = format!(
            "the node mask size for {range} must be a number up to {}",
            range.max_prefix_len()
        );
        return checks.error("controllerManager.extraArgs", message);
    };
    let advice = format!("change the range, or `{flag}` in `controllerManager.extraArgs`");
    if node < range.prefix_len() {
        checks.error(
            PODS,
            format!("{range} is smaller than the /{node} that each node gets; {advice}"),
        );
    } else if node - range.prefix_len() > MOST_NODE_BITS {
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
