//! The addon list as the cluster stores it.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{Addon, ClusterConfiguration};
use crate::io::kube::ObjectId;
use crate::report::error::{Code, Failure};
use crate::report::events::Events;

const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredList {
    pub addons: Vec<StoredAddon>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredAddon {
    pub name: String,
    /// What a `manifests` addon applied. Its paths would mean nothing on another machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u64,
    #[serde(flatten)]
    content: T,
}

impl StoredAddon {
    /// `None` for a `manifests` addon.
    pub fn built_in(&self) -> Option<Addon> {
        self.name.parse().ok().filter(|_| self.objects.is_empty())
    }
}

impl From<&StoredAddon> for Addon {
    /// The entry of `addons` that keeps it as it is.
    fn from(stored: &StoredAddon) -> Self {
        stored
            .built_in()
            .unwrap_or(Self::Manifests { name: stored.name.clone(), paths: Vec::new() })
    }
}

impl From<&Addon> for StoredAddon {
    fn from(addon: &Addon) -> Self {
        Self { name: addon.name().to_owned(), objects: Vec::new(), digest: None }
    }
}

pub fn warn_if_not_chosen(events: &Events, cluster: &ClusterConfiguration) {
    if cluster.addons.is_none() {
        events.warn(
            "no-addons",
            "addons are opt-in and none is listed, so there will be no CoreDNS and no kube-proxy.\n\
             For both, as kubeadm installs them, pass --addons coredns,kube-proxy or add to ClusterConfiguration:\n  \
             addons:\n    - coredns\n    - kube-proxy\n\
             For none, without this warning, pass --addons none or write `addons: []`.",
        );
    }
}

impl StoredList {
    pub fn parse(text: &str) -> Result<Self> {
        let Versioned::<serde_json::Value> { format_version, content } =
            serde_json::from_str(text)?;
        if format_version > FORMAT_VERSION {
            let message = format!(
                "it has format version {format_version}, and this kubestrap reads {FORMAT_VERSION}"
            );
            bail!(Failure::new(Code::Failed, message).next_step("use a newer kubestrap"));
        }
        Ok(serde_json::from_value(content)?)
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string(&Versioned { format_version: FORMAT_VERSION, content: self })?)
    }

    pub fn get(&self, name: &str) -> Option<&StoredAddon> {
        self.addons.iter().find(|addon| addon.name == name)
    }

    /// Replaces the entry of the same name, or adds one at the end.
    pub fn put(&mut self, entry: StoredAddon) {
        match self.addons.iter_mut().find(|addon| addon.name == entry.name) {
            Some(listed) => {
                // An object that has left the manifests is still in the cluster, and still the addon's.
                let mut left = std::mem::replace(listed, entry).objects;
                left.retain(|id| !listed.objects.contains(id));
                listed.objects.extend(left);
            }
            None => self.addons.push(entry),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.addons.retain(|addon| addon.name != name);
    }
}
