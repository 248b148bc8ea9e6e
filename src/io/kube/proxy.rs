//! Proxy variables, read as Go reads them, so that we and the components agree on every address.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use url::{Host, Url};

use crate::io::interfaces;

/// The `*_PROXY` variables that are set, in name order. Components inherit them.
pub fn proxy_environment() -> Vec<(String, String)> {
    let mut variables: Vec<_> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| name.to_lowercase().ends_with("_proxy") && !value.is_empty())
        .collect();
    variables.sort();
    variables
}

/// The proxy that a request to `url` goes through, if any.
pub fn proxy_for(url: &str) -> Option<String> {
    choose(url, &proxy_environment())
}

/// The proxy for a request of ours. This machine's own addresses never need one, and a proxy's
/// failure would be taken for that of a component here.
pub(super) fn route_to(url: &str) -> Option<String> {
    proxy_for(url).filter(|_| !is_this_machine(url))
}

pub fn is_this_machine(url: &str) -> bool {
    let wanted = Url::parse(url).ok().and_then(|url| address(&url.host()?));
    let own = interfaces::addresses(InterfaceFlags::empty()).unwrap_or_default();
    own.iter().any(|own| Some(own.address) == wanted)
}

fn choose(url: &str, environment: &[(String, String)]) -> Option<String> {
    let variable = |lower: &str| {
        let named = |wanted: &str| environment.iter().find(|(name, _)| name == wanted);
        named(&lower.to_uppercase()).or_else(|| named(lower)).map(|(_, value)| value.as_str())
    };
    let url = Url::parse(url).ok()?;
    let proxy = variable(&format!("{}_proxy", url.scheme()))?;
    let (host, port) = (url.host()?, url.port_or_known_default()?);
    let loopback =
        host == Host::Domain("localhost") || address(&host).is_some_and(|ip| ip.is_loopback());
    let mut exemptions = variable("no_proxy").unwrap_or_default().split(',');
    if loopback || exemptions.any(|entry| exempts(&entry.trim().to_lowercase(), &host, port)) {
        return None;
    }
    Some(if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") })
}

fn address(host: &Host<&str>) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(_) => None,
    }
}

fn exempts(entry: &str, host: &Host<&str>, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|ip| range.contains(&ip));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, only_port)) if entry.parse::<IpAddr>().is_err() => {
            if only_port != port.to_string() {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    match (host, name.trim_start_matches('*')) {
        (_, "") => false,
        (Host::Domain(domain), suffix) if suffix.starts_with('.') => domain.ends_with(suffix),
        (Host::Domain(domain), name) => *domain == name || domain.ends_with(&format!(".{name}")),
        (_, name) => name.parse().ok() == address(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_means_what_it_means_to_go() {
        for (no_proxy, url, proxied) in [
            ("", "https://192.0.2.10:6443", true),
            ("", "https://127.0.0.1:6443", false),
            ("", "https://[::1]:6443", false),
            ("", "http://192.0.2.10", false),
            ("192.0.2.0/24,", "https://192.0.2.10:6443", false),
            ("192.0.2.10:443", "https://192.0.2.10:6443", true),
            ("2001:db8::/64", "https://[2001:db8::10]:6443", false),
            ("2001:db8::10", "https://[2001:db8::10]:6443", false),
            ("[2001:db8::10]:6443", "https://[2001:db8::10]:6443", false),
            ("a, Example.com", "https://api.example.com", false),
            ("example.com", "https://badexample.com", true),
            (".example.com", "https://example.com", true),
            ("*.example.com", "https://api.example.com", false),
            ("*", "https://api.example.com", false),
        ] {
            let environment = [("NO_PROXY", no_proxy), ("https_proxy", "proxy.test:3128")];
            let environment = environment.map(|(name, value)| (name.to_owned(), value.to_owned()));
            let expected = proxied.then(|| "http://proxy.test:3128".to_owned());
            assert_eq!(choose(url, &environment), expected, "{no_proxy} {url}");
        }
    }
}
