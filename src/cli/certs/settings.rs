//! The configuration for commands that must work while the cluster is down.

use std::time::Duration;

use anyhow::Result;

use crate::cli::Call;
use crate::cli::flags::CONFIG;
use crate::cli::flags::{CERT_DIR, KUBECONFIG};
use crate::cli::stored::{self, Documents};
use crate::components::static_pods::{self, Component};
use crate::config::{InitConfig, Kind, Sources, VersionRequest};
use crate::node;

/// An address that swallows packets must not hold up a repair.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Settings {
    pub sources: Sources,
    /// Neither a file, the cluster nor the node's record has any.
    pub are_guessed: bool,
}

/// Flags over the file, or, if that describes no cluster, over what is stored.
pub async fn read(call: &Call) -> Result<Settings> {
    let mut sources = call.sources(&[(CERT_DIR, Kind::Cluster, "certificatesDir")])?;
    sources.accept_any_release();
    let are_known = sources.has(Kind::Cluster) || add_stored(call, &mut sources).await?;
    add_from_node(call, &mut sources).await?;
    Ok(Settings { sources, are_guessed: !are_known })
}

/// Fills in what the API server's manifest tells, for a cluster that cannot be asked.
pub async fn add_from_node(call: &Call, sources: &mut Sources) -> Result<()> {
    if let Some(manifest) = static_pods::read(&call.reader(), Component::ApiServer).ok().flatten() {
        let folder = static_pods::certificates_folder(&manifest).and_then(|it| it.to_str());
        let services = static_pods::flag_value(&manifest, "service-cluster-ip-range");
        // A file may describe another cluster.
        for (field, value) in [("certificatesDir", folder), ("networking.serviceSubnet", services)]
        {
            if let Some(value) = value.filter(|_| call.arguments.text(CONFIG).is_none()) {
                sources.fallback(Kind::Cluster, field, value);
            }
        }
    }
    // A label would need the network.
    let request = sources.get(Kind::Cluster, "kubernetesVersion").map(|text| text.parse());
    if matches!(request, None | Some(Ok(VersionRequest::Label(_)))) {
        let version = match node::version(&call.reader())? {
            Some(version) => version,
            None => call.default_version().await,
        };
        sources.flag(Kind::Cluster, "kubernetesVersion", "this node", version.to_string());
    }
    Ok(())
}

/// Returns whether there were any.
async fn add_stored(call: &Call, sources: &mut Sources) -> Result<bool> {
    let host = &call.reader();
    let record = stored::current_record(host)?;
    let answer = tokio::time::timeout(PATIENCE, call.live_documents(host, Duration::ZERO)).await;
    let live = match answer {
        Ok(Ok(Some(documents))) if !documents.is_empty() => Ok(documents),
        Ok(Ok(Some(_))) => Err("it has none yet".to_owned()),
        Ok(Ok(None)) => {
            Err(format!("there is no {}", call.arguments.text(KUBECONFIG).unwrap_or("admin.conf")))
        }
        Ok(Err(error)) => Err(format!("{error:#}")),
        Err(_) => Err(format!("no answer within {PATIENCE:?}")),
    };
    let live = live.unwrap_or_else(|reason| {
        let instead = match record.configuration {
            Some(_) => "those recorded on this node",
            None => "flags, this node's files and defaults; pass --config if the cluster's differ",
        };
        let message = format!("cannot read the cluster's stored settings: {reason}");
        call.events.warn("stored-settings-unread", format!("{message}\nUsing {instead}."));
        Documents::new()
    });
    stored::add_documents(sources, &live, &record);
    Ok(!live.is_empty() || record.configuration.is_some())
}

/// Adds this node's name and address, from its files or else from the machine.
pub fn with_node(call: &Call, mut sources: Sources) -> Result<InitConfig> {
    let host = &call.reader();
    stored::add_registration(&mut sources, host, Kind::Init)?;
    stored::add_api_endpoint(&mut sources, host, Kind::Init, "localAPIEndpoint")?;
    sources.fallback(Kind::Init, "nodeRegistration.name", host.hostname());
    call.init_with_address(sources)
}
