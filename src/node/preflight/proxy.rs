//! Whether a proxy variable would catch the cluster's own traffic. Components inherit ours.

use url::Url;

use super::finding::Finding;
use crate::config::{Endpoint, Networking};
use crate::io::kube::proxy_for;

/// A warning, since a proxy may be the only way to a distant API server.
pub fn server(url: &str) -> Option<Finding> {
    let proxy = without_credentials(&proxy_for(url)?);
    let parsed = Url::parse(url).ok()?;
    let host = parsed.host_str()?.trim_matches(['[', ']']);
    let message = format!("HTTPS_PROXY would send requests for {url} to {proxy}");
    let step = format!("add {host} to NO_PROXY");
    Some(Finding::warning("HTTPProxy", message).next_step(step))
}

pub fn ranges(networking: &Networking) -> Vec<Finding> {
    let pods = networking.pod_subnet.iter().flat_map(|subnets| subnets.iter());
    let check = |range: ipnet::IpNet| {
        let ends = [range.network(), range.broadcast()];
        let proxy = ends.into_iter().find_map(|end| proxy_for(&Endpoint::new(end, 443).url()))?;
        let message = format!(
            "HTTPS_PROXY would send requests for the cluster's range {range} to {}",
            without_credentials(&proxy)
        );
        let step = format!("add {range} to NO_PROXY");
        Some(Finding::warning("HTTPProxyCIDR", message).next_step(step))
    };
    networking.service_subnet.iter().chain(pods).filter_map(check).collect()
}

pub(super) fn without_credentials(proxy: &str) -> String {
    let rest = proxy.split_once("://").map_or(proxy, |(_, rest)| rest);
    rest.rsplit('@').next().unwrap_or_default().to_owned()
}
