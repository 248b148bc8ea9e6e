//! The settings that the cluster and the node have stored, as a layer under the file and the flags.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::Call;
use super::flags::KUBECONFIG;
use crate::config::{Kind, Sources};
use crate::host::{Host, paths};
use crate::workflow::Record;
use crate::{kubelet, node, stored_config};

/// Origins and texts.
pub type Documents = Vec<(String, String)>;

impl Call {
    /// What the cluster has stored, asked through `--kubeconfig`, or else through this node's own
    /// API server. Nothing if there is neither.
    pub(super) async fn live_documents(
        &self,
        host: &Host,
        patience: Duration,
    ) -> Result<Option<Documents>> {
        let (given, local) = (self.arguments.path(KUBECONFIG), node::api_endpoint(host)?);
        let Some(mut kubeconfig) =
            host.kubeconfig(given.as_deref().unwrap_or(Path::new(paths::ADMIN_KUBECONFIG)))?
        else {
            return Ok(None);
        };
        match (given, local) {
            (Some(_), _) => {}
            (None, Some(local)) => kubeconfig.set_server(&local.endpoint().url()),
            (None, None) => return Ok(None),
        }
        match stored_config::documents(&host.connect(&kubeconfig, patience).await?).await {
            // admin.conf gets its rights only when init first uses the cluster.
            Err(error)
                if crate::cluster::status_of(&error) == Some(403)
                    && Record::load(host)?.unfinished.is_some() =>
            {
                Ok(None)
            }
            result => result.map(Some),
        }
    }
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
    if !sources.has(kind) && !args.0.is_empty() {
        sources.fallback(kind, "nodeRegistration.kubeletExtraArgs", serde_json::to_value(args)?);
    }
    Ok(())
}
