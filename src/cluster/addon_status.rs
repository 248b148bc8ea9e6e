//! Each addon as it is listed and as it is installed, with its version, health and drift.

use anyhow::Result;
use derive_more::Display;
use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::addons::drift::{self, Comparison};
use super::addons::health::{self, Health};
use super::addons::release::{HELM_MANAGER, Release};
use super::addons::upgrade::{self, AddonUpgradeStatus};
use super::addons::{self, Content, Source, State, StoredAddon, StoredList};
use super::stored_config;
use crate::components::patches::Patches;
use crate::config::{Addon, InitConfig};
use crate::io::kube::{Cluster, FIELD_MANAGER, ObjectId};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonStatus {
    pub name: String,
    pub kind: AddonKind,
    /// In the given file, or else in the cluster's stored list.
    pub listed: bool,
    pub installed: bool,
    /// Its chart's, or else the tag of its first image.
    pub version: Option<String>,
    /// Null if it is not installed, and for `virtual-ip`, which `node status` covers.
    pub health: Option<Health>,
    /// Why it is not ready.
    pub problem: Option<String>,
    /// The objects that it has lost.
    pub missing: Vec<String>,
    /// How it differs from what was installed, as lines for people. Null if that cannot be told.
    pub drift: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum AddonKind {
    BuiltIn,
    Manifests,
    Chart,
}

pub struct Inspection<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a InitConfig,
    pub patches: &'a Patches,
    /// A file's list and its custom addons, to go by in place of the stored list.
    pub file: Option<(&'a [Addon], &'a [Source])>,
}

impl Inspection<'_> {
    /// The listed ones come first.
    pub async fn all(&self) -> Result<Vec<AddonStatus>> {
        let list = stored_config::addon_list(self.cluster).await?;
        let stored: Vec<_> = list.addons.iter().map(Addon::from).collect();
        let listed = self.file.map_or(&stored[..], |(addons, _)| addons);
        let mut addons: Vec<&Addon> = Vec::new();
        for addon in listed.iter().chain(&stored).chain(Addon::WITH_SWITCH.iter().map(|(it, _)| it))
        {
            if addons.iter().all(|it| it.name() != addon.name()) {
                addons.push(addon);
            }
        }
        let inspect = |(index, addon)| self.one(addon, index < listed.len(), &list);
        let mut all = try_join_all(addons.into_iter().enumerate().map(inspect)).await?;
        all.retain(|it| it.listed || it.installed || list.get(&it.name).is_some());
        Ok(all)
    }

    async fn one(&self, addon: &Addon, listed: bool, list: &StoredList) -> Result<AddonStatus> {
        let entry = list.get(addon.name()).cloned().unwrap_or(addon.into());
        let kind = match (addon.source(), &entry.release_namespace) {
            (None, _) => AddonKind::BuiltIn,
            (_, None) => AddonKind::Manifests,
            (_, Some(_)) => AddonKind::Chart,
        };
        let installed = match addon {
            Addon::VirtualIp => list.get(addon.name()).is_some(),
            Addon::Custom(_) => !entry.objects.is_empty(),
            _ => addons::is_installed(self.cluster, addon).await?,
        };
        let name = addon.name().to_owned();
        let mut status = AddonStatus {
            name,
            kind,
            listed,
            installed,
            version: None,
            health: None,
            problem: None,
            missing: Vec::new(),
            drift: None,
        };
        if !installed || *addon == Addon::VirtualIp {
            return Ok(status);
        }
        let (ids, state) = (
            addons::objects_of(&entry, self.config)?,
            State::read(self.cluster, addon.name()).await?,
        );
        let seen = health::observe(self.cluster, &ids).await?;
        (status.health, status.problem, status.version) =
            (Some(seen.health), seen.problem, seen.version);
        status.missing = self.missing(&ids).await?;
        match kind {
            AddonKind::BuiltIn => status.drift = Some(self.image_drift(addon, list).await?),
            AddonKind::Manifests => status.drift = self.manifest_drift(&entry, &state).await?,
            AddonKind::Chart => self.inspect_release(&mut status, &entry, &state).await?,
        }
        let made =
            entry.digest.as_ref().or(state.revision.as_ref().and_then(|it| it.digest.as_ref()));
        let notes = [
            (state.is_changing, "its last change has not finished"),
            (
                self.source(addon.name()).is_some_and(|it| made != Some(&it.digest())),
                "the file has other manifests, another chart or other values",
            ),
        ];
        for (_, note) in notes.into_iter().filter(|(holds, _)| *holds) {
            status.drift.get_or_insert_default().push(note.to_owned());
        }
        Ok(status)
    }

    fn source(&self, name: &str) -> Option<&Source> {
        self.file?.1.iter().find(|it| it.name() == name)
    }

    /// A Job may delete itself once it is done.
    async fn missing(&self, ids: &[ObjectId]) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for some in ids.chunks(16) {
            let objects = try_join_all(some.iter().map(|id| self.cluster.get_any(id))).await?;
            let gone =
                some.iter().zip(objects).filter(|(id, live)| live.is_none() && id.kind != "Job");
            missing.extend(gone.map(|(id, _)| id.to_string()));
        }
        Ok(missing)
    }

    /// The rest of a built-in addon is its operator's to change.
    async fn image_drift(&self, addon: &Addon, list: &StoredList) -> Result<Vec<String>> {
        Ok(
            match upgrade::status(self.cluster, addon, list, &self.config.cluster, self.patches)
                .await?
            {
                AddonUpgradeStatus::Upgrade { from, to, .. } if from != to => {
                    vec![format!("it runs {from}, and the configuration says {to}")]
                }
                _ => Vec::new(),
            },
        )
    }

    async fn manifest_drift(
        &self,
        entry: &StoredAddon,
        state: &State,
    ) -> Result<Option<Vec<String>>> {
        let objects: Vec<_> = match (self.source(&entry.name).map(|it| &it.content), &state.objects)
        {
            (Some(Content::Manifests(it)), _) if entry.digest == Some(it.digest()) => {
                it.objects().collect()
            }
            (_, Some(objects)) => objects.iter().collect(),
            _ => return Ok(None),
        };
        Ok(Some(edits(&drift::compare(self.cluster, FIELD_MANAGER, objects).await?)))
    }

    async fn inspect_release(
        &self,
        status: &mut AddonStatus,
        entry: &StoredAddon,
        state: &State,
    ) -> Result<()> {
        let namespace = entry.release_namespace.as_deref().unwrap_or_default();
        let release = Release::read(self.cluster, &entry.name, namespace).await?;
        let Some(latest) = release.latest() else {
            (status.installed, status.health, status.problem, status.version) =
                (false, None, None, None);
            return Ok(());
        };
        status.version = Some(latest.chart_version()?);
        let mut drift =
            edits(&drift::compare(self.cluster, HELM_MANAGER, &release.objects()?).await?);
        if !latest.is_deployed() {
            (status.health, status.problem) = (
                Some(Health::Failing),
                Some(format!("revision {} of its release is {}", latest.number, latest.status)),
            );
        } else if state.revision.as_ref().is_none_or(|made| made.number != latest.number) {
            drift.push(format!(
                "revision {} of its release was not made by kubestrap",
                latest.number
            ));
        }
        status.drift = Some(drift);
        Ok(())
    }
}

fn edits(compared: &[Comparison]) -> Vec<String> {
    compared
        .iter()
        .filter_map(|it| Some(format!("{} was edited: {}", it.id, it.fields()?)))
        .collect()
}
