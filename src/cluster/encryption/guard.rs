//! Keeps an API server from starting with keys that would leave some data unreadable.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::announced::{ANNOTATION, ask_peers};
use super::decision::KeyState;
use super::secrets::etcd_root;
use super::{Keys, keys_of};
use crate::components::static_pods::{self, Component, ENCRYPTION_FLAG};
use crate::etcd::Etcd;
use crate::io::host::Host;
use crate::node::health;
use crate::report::error::{Code, Failure, Report};

const RELOAD_FLAG: &str = "encryption-provider-config-automatic-reload";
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

async fn ask_etcd(
    host: &Host,
    live: Option<&Keys>,
    next: &Value,
) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
    let etcd = Etcd::of_this_control_plane(host)?.context("this node has no etcd yet")?;
    let root = etcd_root(next);
    let mut stored = BTreeMap::new();
    for resource in LOOKED_UP {
        let prefixes = etcd.encryption_prefixes(&format!("{root}/{resource}")).await?;
        stored.insert(resource.to_owned(), prefixes);
    }
    let others: Vec<_> =
        live.iter().flat_map(|it| it.resources()).filter(|it| !LOOKED_UP.contains(it)).collect();
    if let (Some(live), false) = (live, others.is_empty()) {
        // Any value in etcd may be one of theirs, if it has a key that they can be read with.
        let everything = etcd.encryption_prefixes(&root).await?;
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
