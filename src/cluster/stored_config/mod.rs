//! The cluster's configuration as the cluster keeps it, in ConfigMap `kubeadm-config`.
//!
//! kubeadm erases what it does not know from the `ClusterConfiguration` key but keeps other keys,
//! so everything of ours has a key of its own.

mod history;
mod signing;
#[cfg(test)]
mod tests;
mod upgrade;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use serde_json::{Map, Value, json};

pub use history::{earlier, has_public_history, keep_as_earlier, make_history_private};
pub use signing::{record_signing, signs_certificates};

use crate::cluster::addons::{self, StoredAddon, StoredList, kube_proxy};
use crate::cluster::config_maps::{self, Data};
use crate::cluster::{kubelets, rbac};
use crate::components::component_config;
use crate::config::{Addon, ClusterConfiguration, InitConfig, Snapshots, Sources, yaml};
use crate::io::kube::{Cluster, SYSTEM, meta};
use crate::report::error::{Code, Failure};

pub use upgrade::record_upgrade;

pub const ABSENT: &str = "the cluster has no stored configuration";
pub const ORIGIN: &str = "ConfigMap kube-system/kubeadm-config";
const NAME: &str = "kubeadm-config";
const CLUSTER_KEY: &str = "ClusterConfiguration";
const ADDONS_KEY: &str = "addons";
const SNAPSHOTS_KEY: &str = "snapshots";
/// A KubeProxyConfiguration that waits for kube-proxy to be installed.
const KUBE_PROXY_KEY: &str = "kubeProxyConfiguration";
/// Each built-in addon, and the section whose `disabled` field mirrors it.
const BUILT_IN: [(Addon, &str); 2] = [(Addon::CoreDns, "dns"), (Addon::KubeProxy, "proxy")];

pub struct Stored {
    pub cluster_yaml: String,
    /// As written; `None` in a cluster that kubeadm made. See [`Stored::effective_list`].
    pub addons: Option<StoredList>,
    document: Value,
    waiting_kube_proxy: Option<String>,
    snapshots: Option<Snapshots>,
}

/// Where the `addons` of a configuration came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListSource {
    /// A file or a flag: it replaces the stored list.
    User,
    /// [`documents`], which cannot express a `manifests` addon: the stored ones stay.
    Cluster,
}

impl Stored {
    fn parse(data: &Data) -> Result<Option<Self>> {
        let Some(cluster_yaml) = data.get(CLUSTER_KEY).cloned() else { return Ok(None) };
        let addons = data.get(ADDONS_KEY).map(|text| StoredList::parse(text)).transpose();
        Ok(Some(Self {
            addons: addons
                .with_context(|| format!("cannot read key `{ADDONS_KEY}` of {ORIGIN}"))?,
            document: component_config::parse(ORIGIN, &cluster_yaml)?.into(),
            waiting_kube_proxy: data.get(KUBE_PROXY_KEY).cloned(),
            snapshots: data
                .get(SNAPSHOTS_KEY)
                .map(|text| serde_json::from_str(text))
                .transpose()
                .with_context(|| format!("cannot read key `{SNAPSHOTS_KEY}` of {ORIGIN}"))?,
            cluster_yaml,
        }))
    }

    /// Whether a built-in addon should be there, as far as a joining node can tell. The `disabled`
    /// fields decide: they mirror the list unless kubeadm has changed them, and then they win.
    pub fn expects(&self, addon: &Addon) -> bool {
        let mut sections = BUILT_IN.iter().filter(|(built_in, _)| built_in == addon);
        sections.any(|(_, section)| self.document[section]["disabled"] != true)
    }

    /// The list in force. Without a stored one, it is what is installed and not disabled.
    pub async fn effective_list(&self, cluster: &Cluster) -> Result<StoredList> {
        Ok(self.list_given(&self.installed(cluster).await?))
    }

    /// Asks the cluster only if there is no list to go by.
    async fn installed(&self, cluster: &Cluster) -> Result<Vec<Addon>> {
        let mut installed = Vec::new();
        for (addon, _) in BUILT_IN {
            if self.addons.is_none() && addons::is_installed(cluster, &addon).await? {
                installed.push(addon);
            }
        }
        Ok(installed)
    }

    fn list_given(&self, installed: &[Addon]) -> StoredList {
        let mut list = self.addons.clone().unwrap_or_default();
        for (addon, _) in &BUILT_IN {
            if self.expects(addon) && (self.addons.is_some() || installed.contains(addon)) {
                list.put(addon.into());
            } else {
                list.remove(addon.name());
            }
        }
        list
    }
}

/// `None` if the cluster has no stored configuration.
pub async fn fetch(cluster: &Cluster) -> Result<Option<Stored>> {
    let stored = Stored::parse(&config_maps::read(cluster, NAME).await?)?;
    stored.iter().for_each(|it| cluster.events().learn_secrets(&it.document));
    Ok(stored)
}

pub async fn require(cluster: &Cluster) -> Result<Stored> {
    let missing = || {
        Failure::new(Code::Failed, format!("{ABSENT} in {ORIGIN}"))
            .next_step("on a control-plane node, run `kubestrap init phase upload-config all --config FILE` with the cluster's configuration")
    };
    Ok(fetch(cluster).await?.ok_or_else(missing)?)
}

/// The stored ClusterConfiguration, without `addons`. A joining node may read this much.
pub async fn load(cluster: &Cluster) -> Result<ClusterConfiguration> {
    load_under(cluster, &mut Sources::new()).await
}

/// Like [`load`], with the snapshots and the one addon that concern a joining node.
pub async fn load_for_join(cluster: &Cluster) -> Result<ClusterConfiguration> {
    let (mut config, stored) = futures::try_join!(load(cluster), require(cluster))?;
    let listed =
        stored.addons.iter().flat_map(|list| &list.addons).filter_map(StoredAddon::built_in);
    config.addons = Some(listed.filter(|addon| *addon == Addon::VirtualIp).collect());
    config.snapshots = stored.snapshots;
    Ok(config)
}

/// Like [`load`], for a command that renders no manifest.
pub async fn load_of_any_release(cluster: &Cluster) -> Result<ClusterConfiguration> {
    load_under(cluster, Sources::new().accept_any_release()).await
}

async fn load_under(cluster: &Cluster, sources: &mut Sources) -> Result<ClusterConfiguration> {
    let stored = require(cluster).await?;
    let loaded = sources.stored(ORIGIN, &stored.cluster_yaml).cluster()?;
    loaded.warnings.iter().for_each(|warning| cluster.events().warn("configuration", warning));
    Ok(loaded.value)
}

/// The addon list in force.
pub async fn addon_list(cluster: &Cluster) -> Result<StoredList> {
    require(cluster).await?.effective_list(cluster).await
}

/// Everything the cluster stores, as the origins and texts that `Sources::stored` takes.
/// `addons` holds the built-in addons in force.
pub async fn documents(cluster: &Cluster) -> Result<Vec<(String, String)>> {
    let Some(stored) = fetch(cluster).await? else { return Ok(Vec::new()) };
    let list = stored.effective_list(cluster).await?;
    let mut document = stored.document.clone();
    document[ADDONS_KEY] =
        json!(list.addons.iter().filter_map(StoredAddon::built_in).collect::<Vec<_>>());
    if let Some(snapshots) = &stored.snapshots {
        document[SNAPSHOTS_KEY] = json!(snapshots);
    }
    let text = yaml::to_string(&document)?;
    let loaded = Sources::new().accept_any_release().stored(ORIGIN, &text).cluster();
    // One that does not load is reported by the caller, with its other problems.
    let derived = loaded.map(|loaded| derived_fields(&loaded.value)).unwrap_or_default();

    let kube_proxy = match stored.waiting_kube_proxy {
        Some(text) => (ORIGIN, Some(text)),
        None => (kube_proxy::ORIGIN, kube_proxy::stored_text(cluster).await?),
    };
    let mut documents = vec![(ORIGIN.to_owned(), text)];
    for (origin, text) in [(kubelets::ORIGIN, kubelets::stored_text(cluster).await?), kube_proxy] {
        if let Some(text) = text {
            let mut fields = component_config::parse(origin, &text)?;
            fields.retain(|name, value| derived.get(name) != Some(value));
            documents.push((origin.to_owned(), yaml::to_string(&fields)?));
        }
    }
    Ok(documents)
}

/// What the components' documents merely copy from `networking`. Left in, the copies would
/// outrank a new value given there.
fn derived_fields(config: &ClusterConfiguration) -> Value {
    let networking = &config.networking;
    json!({
        "clusterDNS": [networking.dns_service_ip()],
        "clusterDomain": networking.dns_domain,
        "clusterCIDR": networking.pod_subnet,
    })
}

/// Stores the configuration where joining nodes can read it. With no `addons` at all, the list in
/// force stays.
pub async fn upload(cluster: &Cluster, config: &InitConfig, source: ListSource) -> Result<()> {
    let installed = installed_without_list(cluster).await?;
    let waiting_kube_proxy = kube_proxy_to_keep(cluster, config).await?;
    let store = |data: &mut Data| {
        let old = Stored::parse(data)?.map(|stored| stored.list_given(&installed));
        let list = next_list(old.unwrap_or_default(), &config.cluster, source);
        put_configuration(data, &config.cluster, &list)?;
        match &config.cluster.snapshots {
            Some(snapshots) => data.insert(SNAPSHOTS_KEY.to_owned(), json!(snapshots).to_string()),
            None => data.remove(SNAPSHOTS_KEY),
        };
        match &waiting_kube_proxy {
            Some(text) => drop(data.insert(KUBE_PROXY_KEY.to_owned(), text.clone())),
            None if config.kube_proxy.is_some() => drop(data.remove(KUBE_PROXY_KEY)),
            None => {}
        }
        Ok(())
    };
    while !change(cluster, &store).await? {
        let mut new = ConfigMap { metadata: meta(SYSTEM, NAME), ..Default::default() };
        store(new.data.get_or_insert_default())?;
        if cluster.create(&new).await?.is_some() {
            break;
        }
    }
    make_history_private(cluster).await?;
    rbac::grant(cluster, permissions()).await
}

/// Changes some settings, and keeps all else that is stored.
pub async fn amend(cluster: &Cluster, edit: impl FnOnce(&mut ClusterConfiguration)) -> Result<()> {
    let (before, list) = (load_of_any_release(cluster).await?, addon_list(cluster).await?);
    let mut after = before.clone();
    edit(&mut after);
    if after != before {
        keep_as_earlier(cluster).await?;
        change(cluster, &|data: &mut Data| put_configuration(data, &after, &list)).await?;
        cluster.events().step(format!("the configuration is in {ORIGIN}"));
    }
    Ok(())
}

pub fn permissions() -> (Role, RoleBinding) {
    let readers = vec![rbac::group(rbac::NODE_TOKEN_GROUP), rbac::group(rbac::NODES_GROUP)];
    rbac::reader(SYSTEM, "kubeadm:nodes-kubeadm-config", "configmaps", NAME, readers)
}

/// The `disabled` fields mirror the list, so that kubeadm installs nothing that it lacks.
fn put_configuration(
    data: &mut Data,
    config: &ClusterConfiguration,
    list: &StoredList,
) -> Result<()> {
    let mut mirrored = config.clone();
    mirrored.dns.disabled = list.get(Addon::CoreDns.name()).is_none();
    mirrored.proxy.disabled = list.get(Addon::KubeProxy.name()).is_none();
    data.insert(CLUSTER_KEY.to_owned(), mirrored.to_stored_yaml()?);
    data.insert(ADDONS_KEY.to_owned(), list.to_json()?);
    Ok(())
}

/// Puts an addon that has just been installed on the list.
pub async fn record_addon(cluster: &Cluster, entry: StoredAddon) -> Result<()> {
    let put = |list: &mut StoredList, data: &mut Data| {
        list.put(entry.clone());
        if entry.built_in() == Some(Addon::KubeProxy) {
            data.remove(KUBE_PROXY_KEY);
        }
    };
    // The addon works all the same, and `upload-config` may be skipped or still to come.
    if !edit_list(cluster, put).await? {
        let message = format!("{} is not recorded as an addon: there is no {ORIGIN}", entry.name);
        cluster.events().warn("addon-not-recorded", message);
    }
    Ok(())
}

/// Takes an addon off the list once `remove` has run, so that an interrupted removal is taken up
/// again. kube-proxy's settings stay, for when it returns.
pub async fn drop_addon(
    cluster: &Cluster,
    name: &str,
    remove: impl Future<Output = Result<()>>,
) -> Result<()> {
    let settings = match name == Addon::KubeProxy.name() {
        true => kube_proxy::stored_text(cluster).await?,
        false => None,
    };
    edit_list(cluster, |_, data| {
        if let Some(text) = &settings {
            data.entry(KUBE_PROXY_KEY.to_owned()).or_insert(text.clone());
        }
    })
    .await?;
    remove.await?;
    edit_list(cluster, |list, _| list.remove(name)).await.map(drop)
}

/// False if there is no ConfigMap to change.
async fn edit_list(cluster: &Cluster, edit: impl Fn(&mut StoredList, &mut Data)) -> Result<bool> {
    let installed = installed_without_list(cluster).await?;
    let record = |data: &mut Data| {
        let stored =
            Stored::parse(data)?.with_context(|| format!("{ORIGIN} has no key `{CLUSTER_KEY}`"))?;
        let mut list = stored.list_given(&installed);
        edit(&mut list, data);
        // Edited as a tree, so that fields of a newer kubeadm survive.
        let mut document = stored.document.clone();
        for (addon, section) in &BUILT_IN {
            let listed = list.get(addon.name()).is_some();
            if listed != stored.expects(addon) {
                let disabled = (!listed).then_some(true);
                json_patch::merge(&mut document, &json!({*section: {"disabled": disabled}}));
                data.insert(CLUSTER_KEY.to_owned(), yaml::to_string(&document)?);
            }
        }
        data.insert(ADDONS_KEY.to_owned(), list.to_json()?);
        Ok(())
    };
    change(cluster, &record).await
}

/// False if there is no ConfigMap to change.
async fn change(cluster: &Cluster, edit: &impl Fn(&mut Data) -> Result<()>) -> Result<bool> {
    let edit_data = |live: &mut ConfigMap| edit(live.data.get_or_insert_default());
    Ok(cluster.modify(SYSTEM, NAME, edit_data).await?.is_some())
}

async fn installed_without_list(cluster: &Cluster) -> Result<Vec<Addon>> {
    match fetch(cluster).await? {
        Some(stored) => stored.installed(cluster).await,
        None => Ok(Vec::new()),
    }
}

/// The given KubeProxyConfiguration, unless kube-proxy has it already.
async fn kube_proxy_to_keep(cluster: &Cluster, config: &InitConfig) -> Result<Option<String>> {
    let Some(given) = &config.kube_proxy else { return Ok(None) };
    let live = kube_proxy::stored_text(cluster).await?;
    let live: Option<Map<_, _>> =
        live.and_then(|text| component_config::parse(kube_proxy::ORIGIN, &text).ok());
    let wanted = component_config::without_fillers(&kube_proxy::configuration(config));
    if live.is_some_and(|live| component_config::without_fillers(&live) == wanted) {
        return Ok(None);
    }
    Ok(Some(yaml::to_string(given)?))
}

fn next_list(mut old: StoredList, config: &ClusterConfiguration, source: ListSource) -> StoredList {
    match (&config.addons, source) {
        (Some(listed), ListSource::User) => {
            let entry = |addon: &Addon| old.get(addon.name()).cloned().unwrap_or(addon.into());
            StoredList { addons: listed.iter().map(entry).collect() }
        }
        (Some(listed), ListSource::Cluster) => {
            old.addons.retain(|entry| entry.built_in().is_none_or(|addon| listed.contains(&addon)));
            let added: Vec<_> = listed.iter().filter(|it| old.get(it.name()).is_none()).collect();
            old.addons.extend(added.into_iter().map(StoredAddon::from));
            old
        }
        (None, _) => {
            old.addons.retain(|entry| match entry.built_in() {
                Some(Addon::CoreDns) => !config.dns.disabled,
                Some(Addon::KubeProxy) => !config.proxy.disabled,
                _ => true,
            });
            old
        }
    }
}
