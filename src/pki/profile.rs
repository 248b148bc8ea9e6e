//! What a certificate says about its holder, apart from any key, issuer or date.

use std::collections::BTreeSet;
use std::net::IpAddr;

use derive_more::Display;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub common_name: String,
    pub organizations: Vec<String>,
    pub alt_names: BTreeSet<AltName>,
    pub usages: BTreeSet<Usage>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum AltName {
    Dns(String),
    Ip(IpAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Server,
    Client,
}

impl Profile {
    pub fn new(common_name: &str, usages: &[Usage]) -> Self {
        let usages = usages.iter().copied().collect();
        Self { common_name: common_name.to_owned(), usages, ..Self::default() }
    }

    pub fn client(user: &str, group: Option<&str>) -> Self {
        let organizations = group.into_iter().map(str::to_owned).collect();
        Self { organizations, ..Self::new(user, &[Usage::Client]) }
    }

    /// Adds DNS names and IP addresses.
    pub fn named(mut self, names: impl IntoIterator<Item = impl ToString>) -> Self {
        self.alt_names.extend(names.into_iter().map(|name| AltName::from(&*name.to_string())));
        self
    }

    /// Whether a client that asks for `name` accepts it. A wildcard stands for one label.
    pub fn covers(&self, name: &AltName) -> bool {
        let wildcard = match name {
            AltName::Dns(name) => {
                name.split_once('.').map(|(_, rest)| AltName::Dns(format!("*.{rest}")))
            }
            AltName::Ip(_) => None,
        };
        self.alt_names.contains(name) || wildcard.is_some_and(|it| self.alt_names.contains(&it))
    }

    /// How this falls short of `wanted`, completing "the certificate ...". Having more is no fault.
    pub fn shortfall(&self, wanted: &Self) -> Option<String> {
        let names = list(wanted.alt_names.iter().filter(|name| !self.covers(name)));
        let groups = list(wanted.organizations.iter().filter(|o| !self.organizations.contains(o)));
        if !names.is_empty() {
            Some(format!("does not name {names}"))
        } else if self.common_name != wanted.common_name {
            Some(format!("is for {:?}, not {:?}", self.common_name, wanted.common_name))
        } else if !groups.is_empty() {
            Some(format!("lacks the group {groups}"))
        } else {
            wanted.usages.difference(&self.usages).next().map(|usage| match usage {
                Usage::Server => "is not valid for a server".to_owned(),
                Usage::Client => "is not valid for a client".to_owned(),
            })
        }
    }
}

pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl From<&str> for AltName {
    fn from(text: &str) -> Self {
        match text.parse::<IpAddr>() {
            Ok(address) => Self::Ip(address.to_canonical()),
            Err(_) => Self::Dns(text.to_ascii_lowercase()),
        }
    }
}
