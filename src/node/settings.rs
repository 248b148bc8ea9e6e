//! The settings that the cluster and the node have stored, as a layer under the file and the flags.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, json};

use super::Invocation;
use super::flags::KUBECONFIG;
use crate::cluster::stored_config;
use crate::components::kubelet;
use crate::config::{Kind, Sources};
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, status_of};
use crate::node;
use crate::node::record::Record;
use crate::pki::KubeconfigFile;

/// Origins and texts.
pub type Documents = Vec<(String, String)>;

impl Invocation {
    /// What the cluster has stored, asked through `--kubeconfig`, or else with admin.conf, of this
    /// node's own API server if it has one. `None` if there is no kubeconfig to ask with.
    pub(super) async fn live_documents(
        &self,
        host: &Host,
        timeout: Duration,
    ) -> Result<Option<Documents>> {
        let Some(cluster) = self.live_cluster(host, timeout).await? else { return Ok(None) };
        match stored_config::documents(&cluster).await {
            // admin.conf gets its rights only when init first uses the cluster.
            Err(error)
                if status_of(&error) == Some(403)
                    && self.arguments.path(KUBECONFIG).is_none()
                    && host.exists(KubeconfigFile::SuperAdmin.path(paths::KUBERNETES)) =>
            {
                Ok(Some(Documents::new()))
            }
            result => result.map(Some),
        }
    }

    pub(super) async fn live_cluster(
        &self,
        host: &Host,
        timeout: Duration,
    ) -> Result<Option<Cluster>> {
        let given = self.arguments.path(KUBECONFIG);
        let path = given.as_deref().unwrap_or(Path::new(paths::ADMIN_KUBECONFIG));
        let Some(mut kubeconfig) = host.kubeconfig(path)? else { return Ok(None) };
        if let (None, Some(local)) = (&given, node::api_endpoint(host)?) {
            kubeconfig.set_server(&local.endpoint().url());
        }
        host.connect(&kubeconfig, timeout).await.map(Some)
    }
}

/// The node's record, without a configuration that an upgrade has since left behind.
pub fn current_record(host: &Host) -> Result<Record> {
    // A session refuses an unusable record where that matters, and `doctor` reports it.
    let mut record = Record::load(host).unwrap_or_default();
    let mut recorded = Sources::new();
    add_documents(&mut recorded, &Documents::new(), &record);
    let version =
        recorded.get(Kind::Cluster, "kubernetesVersion").and_then(|text| text.parse().ok());
    if record.init_progress().is_none()
        && node::version(host)?.is_some_and(|running| Some(running) != version)
    {
        record.configuration = None;
    }
    Ok(record)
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
    if let Some(name) = node::name(host)? {
        sources.fallback(kind, "nodeRegistration.name", name);
    }
    if let Some(socket) = kubelet::stored_node(host)?.cri_socket {
        sources.fallback(kind, "nodeRegistration.criSocket", socket.to_string());
    }
    Ok(())
}

/// Fills in the address and port of the node's API server, at the section `path`.
pub fn add_api_endpoint(sources: &mut Sources, host: &Host, kind: Kind, path: &str) -> Result<()> {
    if let Some(local) = node::api_endpoint(host)? {
        sources.fallback(
            kind,
            &format!("{path}.advertiseAddress"),
            local.advertise_address.to_string(),
        );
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
