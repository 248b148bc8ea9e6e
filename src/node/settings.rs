//! What this node has stored or can tell, as layers under the file and the flags.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, json};

use super::record::Record;
use super::{identity, requested_version};
use crate::components::kubelet;
use crate::components::patches::Patches;
use crate::components::static_pods::{self, Component};
use crate::config::{ClusterConfiguration, Kind, Sources, VersionRequest};
use crate::io::host::{Host, paths};

/// Stored configuration documents: the origin and the text of each.
pub type Documents = Vec<(String, String)>;

/// Drops from the record a configuration that an upgrade has since made outdated.
pub fn current(host: &Host, mut record: Record) -> Result<Record> {
    let mut recorded = Sources::new();
    add_documents(&mut recorded, &Documents::new(), &record);
    let version =
        recorded.get(Kind::Cluster, "kubernetesVersion").and_then(|text| text.parse().ok());
    if record.init_progress().is_none()
        && identity::version(host)?.is_some_and(|running| Some(running) != version)
    {
        record.configuration = None;
    }
    Ok(record)
}

/// Keeps the record's copy of the configuration, if it has one, in line with a change to the cluster's.
pub fn edit_recorded(host: &Host, edit: impl FnOnce(&mut ClusterConfiguration)) -> Result<()> {
    let mut recorded = Sources::new();
    let record = Record::load(host)?;
    add_documents(&mut recorded, &Documents::new(), &record);
    let Some(mut config) =
        record.configuration.and_then(|_| recorded.init().ok()).map(|it| it.value)
    else {
        return Ok(());
    };
    edit(&mut config.cluster);
    let text = config.to_yaml()?;
    Record::update(host, |record| record.configuration = Some(text))
}

/// Live documents outrank the record's, which may be older.
pub fn add_documents(sources: &mut Sources, live: &Documents, record: &Record) {
    for (origin, text) in live {
        sources.stored(origin, text);
    }
    if let Some(text) = &record.configuration {
        sources.stored(&Record::path().display().to_string(), text);
    }
}

/// Fills in the node's name and runtime from its files.
pub fn add_registration(sources: &mut Sources, host: &Host, kind: Kind) -> Result<()> {
    if let Some(name) = identity::name(host)? {
        sources.fallback(kind, "nodeRegistration.name", name);
    }
    if let Some(socket) = kubelet::stored_node(host)?.cri_socket {
        sources.fallback(kind, "nodeRegistration.criSocket", socket.to_string());
    }
    Ok(())
}

/// Fills in the address and port of the node's API server, at the section `path`.
pub fn add_api_endpoint(sources: &mut Sources, host: &Host, kind: Kind, path: &str) -> Result<()> {
    if let Some(local) = identity::api_endpoint(host)? {
        let address = local.advertise_address.to_string();
        sources.fallback(kind, &format!("{path}.advertiseAddress"), address);
        sources.fallback(kind, &format!("{path}.bindPort"), local.bind_port);
    }
    Ok(())
}

/// With no document for the node, its kubelet keeps the extra arguments it has.
pub fn add_kubelet_args(sources: &mut Sources, host: &Host, kind: Kind) -> Result<()> {
    let args = kubelet::stored_node(host)?.extra_args;
    if !args.0.is_empty() {
        let fields =
            Map::from_iter([("nodeRegistration".to_owned(), json!({"kubeletExtraArgs": args}))]);
        sources.stored(paths::KUBELET_FLAGS, &kind.document(fields).to_string());
    }
    Ok(())
}

/// Fills in the node's name and runtime socket where nobody gave them.
pub fn detect_registration(sources: &mut Sources, host: &Host, kind: Kind) -> Result<()> {
    sources.fallback(kind, "nodeRegistration.name", host.hostname());
    detect_cri_socket(sources, host, kind, "nodeRegistration.criSocket")
}

pub fn detect_cri_socket(sources: &mut Sources, host: &Host, kind: Kind, path: &str) -> Result<()> {
    if sources.get(kind, path).is_none() {
        sources.fallback(kind, path, host.detect_cri_socket()?.to_string());
    }
    Ok(())
}

/// The given directory, or else the patches that this node was last given.
pub fn patches(host: &Host, directory: Option<&Path>) -> Result<Patches> {
    if directory.is_some() {
        return Patches::load(host, directory);
    }
    let remembered = Record::load(host)?.patches;
    if remembered != Patches::default() {
        host.events().note("using the patches that this node was last given; --patches with an empty directory drops them");
    }
    Ok(remembered)
}

/// Fills in what the API server's manifest tells, for a cluster that cannot be asked.
pub async fn add_from_manifest(sources: &mut Sources, host: &Host, has_file: bool) -> Result<()> {
    // A file may describe another cluster.
    if !has_file && let Ok(Some(manifest)) = static_pods::read(host, Component::ApiServer) {
        let directory = static_pods::certificates_directory(&manifest).and_then(|it| it.to_str());
        let services = static_pods::flag_value(&manifest, "service-cluster-ip-range");
        if let Some(directory) = directory {
            sources.fallback(Kind::Cluster, "certificatesDir", directory);
        }
        if let Some(services) = services {
            sources.fallback(Kind::Cluster, "networking.serviceSubnet", services);
        }
    }
    // A label would need the network.
    let request = sources.get(Kind::Cluster, "kubernetesVersion").map(|text| text.parse());
    if matches!(request, None | Some(Ok(VersionRequest::Label(_)))) {
        let version = match identity::version(host)? {
            Some(version) => version,
            None => requested_version::default(host).await,
        };
        sources.flag(Kind::Cluster, "kubernetesVersion", "this node", version.to_string());
    }
    Ok(())
}
