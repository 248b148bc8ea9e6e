//! Where an API server is reached.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use derive_more::Display;

use super::{InvalidValue, invalid, stored_as_text};

/// Printed without brackets, as a certificate holds it.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum Host {
    Name(String),
    Ip(IpAddr),
}

/// A DNS name or IP address, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: Host,
    pub port: Option<u16>,
}

impl Endpoint {
    pub const DEFAULT_PORT: u16 = 6443;

    pub fn new(address: IpAddr, port: u16) -> Self {
        Self { host: Host::Ip(address), port: Some(port) }
    }

    /// This endpoint, on `port` unless it names its own.
    pub fn or_port(&self, port: u16) -> Self {
        Self { host: self.host.clone(), port: self.port.or(Some(port)) }
    }

    /// `https://host:port`, on port 6443 if none was given.
    pub fn url(&self) -> String {
        format!("https://{}", self.or_port(Self::DEFAULT_PORT))
    }
}

impl FromStr for Endpoint {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The URL of a kubeconfig, pasted in, has one plain meaning.
        let address = text.strip_prefix("https://").map_or(text, |rest| rest.trim_end_matches('/'));
        if let Ok(ip) = address.parse() {
            return Ok(Self { host: Host::Ip(ip), port: None });
        }
        if address.contains('/') {
            return Err(invalid!("an endpoint is `host` or `host:port`, with no scheme or path"));
        }
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => (host, Some(parse_port(port)?)),
            _ => (address, None),
        };
        Ok(Self { host: parse_host(host)?, port })
    }
}

fn parse_port(text: &str) -> Result<u16, InvalidValue> {
    text.parse()
        .ok()
        .filter(|port| *port != 0)
        .ok_or_else(|| invalid!("the port {text:?} is not a number from 1 to 65535"))
}

fn parse_host(text: &str) -> Result<Host, InvalidValue> {
    if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let address = inner.parse::<Ipv6Addr>();
        return address
            .map(|ip| Host::Ip(ip.into()))
            .map_err(|_| invalid!("{inner:?} is not an IPv6 address"));
    }
    if text.contains(':') {
        return Err(invalid!("an IPv6 address with a port is written as [2001:db8::1]:6443"));
    }
    if let Ok(address) = text.parse() {
        return Ok(Host::Ip(address));
    }
    let name = text.to_ascii_lowercase();
    let mistyped_address = name.chars().all(|c| c.is_ascii_digit() || c == '.');
    if mistyped_address || !is_dns_name(&name) {
        return Err(invalid!("{text:?} is neither an IP address nor a DNS name"));
    }
    Ok(Host::Name(name))
}

/// Whether Kubernetes takes `name` as a DNS subdomain (RFC 1123, lower case).
pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.host, self.port) {
            // kubeadm reads brackets only when a port follows.
            (host, None) => host.fmt(f),
            (Host::Ip(IpAddr::V6(address)), Some(port)) => write!(f, "[{address}]:{port}"),
            (host, Some(port)) => write!(f, "{host}:{port}"),
        }
    }
}

stored_as_text!(Endpoint, to_string, {"type": "string", "format": "endpoint"});
