//! Giving a node's files another address.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;

use super::identity::api_endpoint;
use super::record::Record;
use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::io::host::{FileMode, Host, PlannedFile, paths};
use crate::pki::KubeconfigFile;
use crate::report::error::{Code, Failure};

/// Where packages and operators put the kubelet's own flags.
const KUBELET_ENVIRONMENTS: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Relocation {
    pub old: IpAddr,
    pub new: IpAddr,
}

impl Relocation {
    /// From the address of that family in this node's files. `None` if they have `new` or none.
    pub fn to(host: &Host, new: IpAddr) -> Result<Option<Self>> {
        let flags = kubelet::read_flags(host)?;
        let environments = KUBELET_ENVIRONMENTS
            .iter()
            .filter_map(|it| host.read_text(it).ok()?)
            .collect::<String>();
        let in_environment = environments
            .lines()
            .filter(|it| !it.starts_with('#'))
            .find_map(|it| it.split_once("--node-ip=")?.1.split([' ', '"', '\'']).next());
        let node_ips = in_environment
            .or(flags.get("node-ip"))
            .unwrap_or_default()
            .split(',')
            .filter_map(|it| it.parse().ok());
        let known: Vec<IpAddr> = api_endpoint(host)?
            .map(|it| it.advertise_address)
            .into_iter()
            .chain(node_ips)
            .collect();
        match known.iter().find(|it| it.is_ipv6() == new.is_ipv6()) {
            None if !known.is_empty() => bail!(Failure::new(
                Code::Preflight,
                format!("this node has {}, and cannot move to another IP family", known[0])
            )),
            old => Ok(old.filter(|old| **old != new).map(|old| Self { old: *old, new })),
        }
    }

    /// Those that name the old address, and all the control plane's manifests.
    pub fn moved_files(self, host: &Host) -> Result<Vec<PlannedFile>> {
        let mut files = Vec::new();
        for path in Self::files() {
            let text = host
                .read_text(&path)?
                .filter(|it| path.starts_with(paths::MANIFESTS) || self.in_text(it) != *it);
            // A file that is there keeps a tighter mode.
            let mode = if path.starts_with(paths::KUBERNETES) {
                FileMode::Private
            } else {
                FileMode::Public
            };
            files.extend(text.map(|it| PlannedFile::new(path, self.in_text(&it), mode)));
        }
        Ok(files)
    }

    /// The files that may name a node's address, the manifests last. Certificates have to be reissued.
    pub fn files() -> Vec<PathBuf> {
        let kubelet =
            [paths::KUBELET_FLAGS, paths::KUBELET_CONFIG].into_iter().chain(KUBELET_ENVIRONMENTS);
        let kubeconfigs = KubeconfigFile::ALL.map(|it| it.path(Path::new(paths::KUBERNETES)));
        kubelet
            .map(PathBuf::from)
            .chain(kubeconfigs)
            .chain(Component::ALL.map(Component::manifest_path))
            .collect()
    }

    pub fn in_text(self, text: &str) -> String {
        let (old, mut moved, mut rest) = (self.old.to_string(), String::new(), 0);
        for start in places_of(text, &old) {
            moved += &format!("{}{}", &text[rest..start], self.new);
            rest = start + old.len();
        }
        moved + &text[rest..]
    }

    /// What the record says was rendered has to move too, or the address would count as a hand edit.
    pub fn in_record(self, record: &mut Record) {
        for rendered in record.manifests.values_mut() {
            self.in_tree(rendered);
        }
        record.configuration = record.configuration.as_deref().map(|it| self.in_text(it));
    }

    fn in_tree(self, tree: &mut Value) {
        match tree {
            Value::String(text) => *text = self.in_text(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.in_tree(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.in_tree(it)),
            _ => {}
        }
    }
}

/// Whether `text` has this address or name, and not only a longer one.
pub fn mentions(text: &str, host: &str) -> bool {
    places_of(text, host).next().is_some()
}

fn places_of<'a>(text: &'a str, host: &'a str) -> impl Iterator<Item = usize> + 'a {
    // After an IPv4 address or a name, a colon starts the port.
    let continues = move |c: char| {
        c.is_ascii_alphanumeric() || c == '.' || c == '-' || c == ':' && host.contains(':')
    };
    let is_whole = move |start: &usize| {
        !text[..*start].ends_with(continues) && !text[start + host.len()..].starts_with(continues)
    };
    text.match_indices(host).map(|(start, _)| start).filter(is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_address_is_replaced() {
        for (old, new, text, expected) in [
            (
                "10.0.0.1",
                "10.0.0.7",
                "a=https://10.0.0.1:2380,b=https://10.0.0.11:2380",
                "a=https://10.0.0.7:2380,b=https://10.0.0.11:2380",
            ),
            (
                "10.0.0.1",
                "10.0.0.7",
                "110.0.0.1 10.0.0.1.example --node-ip=10.0.0.1,fd::1",
                "110.0.0.1 10.0.0.1.example --node-ip=10.0.0.7,fd::1",
            ),
            (
                "fd::1",
                "fd::7",
                "https://[fd::1]:6443 fd::1a fd::1:2 a:fd::1\nhost: fd::1",
                "https://[fd::7]:6443 fd::1a fd::1:2 a:fd::1\nhost: fd::7",
            ),
        ] {
            assert_eq!(
                Relocation { old: old.parse().unwrap(), new: new.parse().unwrap() }.in_text(text),
                expected
            );
        }
    }
}
