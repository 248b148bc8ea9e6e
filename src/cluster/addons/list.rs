//! The addon list as the cluster stores it.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{Addon, AddonSource, ClusterConfiguration};
use crate::io::kube::ObjectId;
use crate::report::error::{Code, Failure};
use crate::report::events::Events;

/// A list is written in format 1 unless it has a chart, which a reader of that would take for manifests.
const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredList {
    pub addons: Vec<StoredAddon>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredAddon {
    pub name: String,
    /// What a custom addon has applied and not pruned. Its paths would mean nothing on another machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectId>,
    /// Of its manifests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Only a chart has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_namespace: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u64,
    #[serde(flatten)]
    content: T,
}

impl StoredAddon {
    /// Its name and namespace, if it is a chart.
    pub fn release(&self) -> Option<(&str, &str)> {
        Some((&self.name, self.release_namespace.as_deref()?))
    }

    /// `None` for a custom addon.
    pub fn built_in(&self) -> Option<Addon> {
        self.name.parse().ok().filter(|_| self.objects.is_empty())
    }
}

impl From<&StoredAddon> for Addon {
    /// The entry of `addons` that keeps it as it is.
    fn from(stored: &StoredAddon) -> Self {
        let release_namespace = stored.release_namespace.clone();
        stored
            .built_in()
            .unwrap_or(Self::custom(&stored.name, AddonSource::Installed { release_namespace }))
    }
}

impl From<&Addon> for StoredAddon {
    fn from(addon: &Addon) -> Self {
        let release_namespace = addon.release_namespace().map(String::from);
        Self { name: addon.name().to_owned(), objects: Vec::new(), digest: None, release_namespace }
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
        let has_chart = self.addons.iter().any(|it| it.release_namespace.is_some());
        let format_version = if has_chart { FORMAT_VERSION } else { 1 };
        Ok(serde_json::to_string(&Versioned { format_version, content: self })?)
    }

    pub fn get(&self, name: &str) -> Option<&StoredAddon> {
        self.addons.iter().find(|addon| addon.name == name)
    }

    /// Replaces the entry of the same name, or adds one at the end.
    pub fn put(&mut self, entry: StoredAddon) {
        match self.addons.iter_mut().find(|addon| addon.name == entry.name) {
            Some(listed) => *listed = entry,
            None => self.addons.push(entry),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.addons.retain(|addon| addon.name != name);
    }
}
