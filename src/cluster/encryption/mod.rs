//! The API server's keys for data at rest. Without the right ones, Secrets cannot be read.

mod decision;
pub mod document;
mod keys;
pub mod retired;
mod secrets;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::Value;

use crate::cluster::nodes::registration::CONTROL_PLANE_LABEL;
use crate::components::component_config;
use crate::components::static_pods::{self, Component, ENCRYPTION_FLAG};
use crate::config::{ClusterConfiguration, yaml};
use crate::etcd::Etcd;
use crate::io::host::{FileMode, Host, paths};
use crate::io::kube::{Cluster, ResourceExt, SYSTEM};
use crate::node::health;
use crate::report::error::{Code, Failure, Report};
use decision::KeyState;
pub use keys::{Keys, describe};
pub use secrets::StoredSecrets;

/// On a Node: the keys that its API server was last started with by kubestrap.
const ANNOTATION: &str = "kubestrap.io/encryption-keys";
const RELOAD_FLAG: &str = "encryption-provider-config-automatic-reload";
const API_CALL: Duration = Duration::from_secs(5);
/// The resources whose place in etcd is certain.
const LOOKED_UP: [&str; 2] = ["secrets", "configmaps"];

/// Refuses to give the API server the manifest `next`, or to restart it with changed keys, if some
/// server could then not read some data. `live` is its manifest, if it has one.
pub async fn require_readable_data(host: &Host, live: Option<&Value>, next: &Value) -> Result<()> {
    check(host, live, next, Scope::AllServers).await
}

/// Fails if the keys that are on this node now could not read what its API server has written.
pub async fn require_own_keys(host: &Host, manifest: &Value) -> Result<()> {
    check(host, Some(manifest), manifest, Scope::ThisServer).await
}

#[derive(PartialEq)]
enum Scope {
    AllServers,
    ThisServer,
}

async fn check(host: &Host, live: Option<&Value>, next: &Value, scope: Scope) -> Result<()> {
    if let Some(live) = live
        && !changes_keys(host, live, next).await
    {
        return Ok(());
    }
    let next_keys = keys_of(host, next)?;
    let mut peers = ask_peers(host, live.is_some()).await.unwrap_or_else(|error| {
        host.events().detail(format!("cannot ask for the other API servers' keys: {error:#}"));
        BTreeMap::new()
    });
    let name = crate::node::own_name(host)?;
    // A file that was edited in place no longer tells what the running server has.
    let is_edited = live.is_some_and(|live| {
        static_pods::encryption_config(live) == static_pods::encryption_config(next)
            && static_pods::flag_value(live, RELOAD_FLAG) != Some("true")
    });
    let announced = peers.remove(&name).flatten().filter(|it| is_edited && *it != Keys::default());
    peers.retain(|_, _| scope == Scope::AllServers);
    let relies_on_annotation = announced.is_some();
    let live = announced.or_else(|| keys_of(host, live?).ok());
    let stored = ask_etcd(host, live.as_ref(), next).await.unwrap_or_else(|error| {
        host.events().detail(format!("cannot ask etcd which keys its data needs: {error:#}"));
        BTreeMap::new()
    });
    let Err(refusal) = (KeyState { live, stored, peers }).permit(&next_keys) else {
        return Ok(());
    };
    if !relies_on_annotation {
        return Err(refusal.into());
    }
    let Report { message, next_step, .. } = Report::from(&anyhow::Error::new(refusal));
    bail!(Failure::new(Code::Preflight, message).next_step(format!(
        "{}\nIf this server was given other keys by hand since kubestrap last started it, \
         run `kubectl annotate node {name} {ANNOTATION}-` first",
        next_step.unwrap_or_default()
    )))
}

/// For a cluster that has no data yet.
pub fn create_first_key(host: &Host, cluster: &ClusterConfiguration) -> Result<()> {
    let file = cluster.encryption_file();
    if host.exists(&file) {
        host.events().step(format!("kept {}", file.display()));
        return Ok(());
    }
    let has_data = cluster.etcd.local().is_some_and(|it| crate::etcd::has_data(host, &it.data_dir));
    if has_data || crate::node::has_joined(host) {
        let message = format!(
            "{} is missing, and a new key could not read the cluster's Secrets",
            file.display()
        );
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step("copy it from another control-plane node or an archive")
        );
    }
    let key = (document::new_key_name(), document::new_secret()?);
    let configuration =
        document::with_key(&Value::Null, (&key.0, &key.1), document::KeyUse::Alone)?;
    host.write(&file, yaml::to_string(&configuration)?, FileMode::Private)?;
    host.events().step(format!("created {}", file.display()));
    Ok(())
}

/// For a node that is being set up, whose API server may have no keys to tell of.
pub async fn announce_first_keys(host: &Host) -> Result<()> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    if host.is_dry_run() || static_pods::encryption_config(&manifest).is_none() {
        return Ok(());
    }
    announce_keys(host).await
}

/// Tells the other control-plane nodes which keys the API server has just been started with.
pub async fn announce_keys(host: &Host) -> Result<()> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    let keys = Some(keys_of(host, &manifest)?).filter(|it| *it != Keys::default());
    let text = keys.as_ref().map(serde_json::to_string).transpose()?;
    let annotate = |node: &mut Node| {
        if let Some(text) = &text {
            node.annotations_mut().insert(ANNOTATION.to_owned(), text.clone());
        } else if let Some(annotations) = &mut node.metadata.annotations {
            annotations.remove(ANNOTATION);
        }
        Ok(())
    };
    connect(host, true).await?.modify("", &crate::node::own_name(host)?, annotate).await.map(drop)
}

async fn changes_keys(host: &Host, live: &Value, next: &Value) -> bool {
    let place = |manifest| {
        let flag = static_pods::flag_value(manifest, ENCRYPTION_FLAG);
        (flag, static_pods::encryption_config(manifest))
    };
    match place(next) {
        new if new != place(live) => true,
        (_, Some(file)) => {
            health::started_before(host, Component::ApiServer, &[file]).await == Some(true)
        }
        (_, None) => false,
    }
}

pub fn keys_of(host: &Host, manifest: &Value) -> Result<Keys> {
    Ok(Keys::of(&document_of(host, manifest)?))
}

/// The configuration that the API server of this manifest reads. Null if it has none.
pub fn document_of(host: &Host, manifest: &Value) -> Result<Value> {
    let Some(flag) = static_pods::flag_value(manifest, ENCRYPTION_FLAG).filter(|it| !it.is_empty())
    else {
        return Ok(Value::Null);
    };
    let read = || {
        let path =
            static_pods::encryption_config(manifest).context("no volume from the host holds it")?;
        let text = String::from_utf8(host.require(&path)?)?;
        let document = component_config::parse(&path.display().to_string(), &text)?.into();
        keys::check_secrets(&document)?;
        Ok(document)
    };
    let unusable = |error: anyhow::Error| {
        Failure::new(
            Code::Preflight,
            format!("cannot use the API server's --{ENCRYPTION_FLAG}={flag}: {error:#}"),
        )
        .next_step("correct the file, or copy it from another control-plane node or an archive")
    };
    Ok(read().map_err(unusable)?)
}

async fn connect(host: &Host, to_own_server: bool) -> Result<Cluster> {
    let kubeconfig = match to_own_server {
        true => crate::node::admin_kubeconfig(host)?,
        false => host.kubeconfig(paths::ADMIN_KUBECONFIG)?.context("there is no admin.conf")?,
    };
    host.connect(&kubeconfig, API_CALL).await
}

/// Of every control-plane node, this one included.
pub async fn ask_peers(
    host: &Host,
    has_own_server: bool,
) -> Result<BTreeMap<String, Option<Keys>>> {
    let (cluster, mut peers) = (connect(host, has_own_server).await?, BTreeMap::new());
    for node in cluster.list::<Node>("", &[("labelSelector", CONTROL_PLANE_LABEL)]).await? {
        let name = node.metadata.name.unwrap_or_default();
        let keys = match node.metadata.annotations.unwrap_or_default().get(ANNOTATION) {
            Some(text) => serde_json::from_str(text).ok(),
            None => {
                let pod =
                    cluster.get::<Pod>(SYSTEM, &format!("{}-{name}", Component::ApiServer)).await?;
                let pod = serde_json::to_value(pod)?;
                static_pods::flag_value(&pod, ENCRYPTION_FLAG).is_none().then(Keys::default)
            }
        };
        peers.insert(name, keys);
    }
    Ok(peers)
}

async fn ask_etcd(
    host: &Host,
    live: Option<&Keys>,
    next: &Value,
) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
    let etcd = Etcd::of_this_control_plane(host)?.context("this node has no etcd yet")?;
    let root =
        static_pods::flag_value(next, "etcd-prefix").unwrap_or("/registry").trim_end_matches('/');
    let mut stored = BTreeMap::new();
    for resource in LOOKED_UP {
        let prefixes = etcd.encryption_prefixes(&format!("{root}/{resource}")).await?;
        stored.insert(resource.to_owned(), prefixes);
    }
    let others: Vec<_> =
        live.iter().flat_map(|it| it.resources()).filter(|it| !LOOKED_UP.contains(it)).collect();
    if let (Some(live), false) = (live, others.is_empty()) {
        // Any value in etcd may be one of theirs, if it has a key that they can be read with.
        let everything = etcd.encryption_prefixes(root).await?;
        for resource in others {
            let (keys, mut prefixes) = (live.for_resource(resource), everything.clone());
            prefixes.retain(|prefix, _| {
                // One that the file lacks wholly may have just been edited out of it.
                let is_dropped = !prefix.is_empty() && !live.has_prefix(prefix);
                is_dropped || keys.iter().any(|key| key.prefix == *prefix)
            });
            stored.insert(resource.to_owned(), prefixes);
        }
    }
    Ok(stored)
}
