//! The configuration for commands that must work while the cluster is down.

use std::time::Duration;

use anyhow::Result;

use crate::cli::Invocation;
use crate::cli::flags::CONFIG;
use crate::cli::flags::{CERT_DIR, KUBECONFIG};
use crate::cluster::access;
use crate::components::static_pods::{self, Component};
use crate::config::{InitConfig, Kind, Sources, VersionRequest};
use crate::node;
use crate::node::settings::{self, Documents};

/// An address that swallows packets must not hold up a repair.
const API_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Settings {
    pub sources: Sources,
    /// Neither a file, the cluster nor the node's record has any.
    pub are_guessed: bool,
}

/// Flags over the file, or, if that describes no cluster, over what is stored.
pub async fn read(invocation: &Invocation) -> Result<Settings> {
    let mut sources = invocation.sources(&[(CERT_DIR, Kind::Cluster, "certificatesDir")])?;
    sources.accept_any_release();
    let are_known = sources.has(Kind::Cluster) || add_stored(invocation, &mut sources).await?;
    add_from_node(invocation, &mut sources).await?;
    Ok(Settings { sources, are_guessed: !are_known })
}

/// Fills in what the API server's manifest tells, for a cluster that cannot be asked.
pub async fn add_from_node(invocation: &Invocation, sources: &mut Sources) -> Result<()> {
    if let Some(manifest) =
        static_pods::read(&invocation.reader(), Component::ApiServer).ok().flatten()
    {
        let directory = static_pods::certificates_directory(&manifest).and_then(|it| it.to_str());
        let services = static_pods::flag_value(&manifest, "service-cluster-ip-range");
        // A file may describe another cluster.
        for (field, value) in
            [("certificatesDir", directory), ("networking.serviceSubnet", services)]
        {
            if let Some(value) = value.filter(|_| invocation.arguments.text(CONFIG).is_none()) {
                sources.fallback(Kind::Cluster, field, value);
            }
        }
    }
    // A label would need the network.
    let request = sources.get(Kind::Cluster, "kubernetesVersion").map(|text| text.parse());
    if matches!(request, None | Some(Ok(VersionRequest::Label(_)))) {
        let version = match node::version(&invocation.reader())? {
            Some(version) => version,
            None => invocation.default_version().await,
        };
        sources.flag(Kind::Cluster, "kubernetesVersion", "this node", version.to_string());
    }
    Ok(())
}

/// Returns whether there were any.
async fn add_stored(invocation: &Invocation, sources: &mut Sources) -> Result<bool> {
    let host = &invocation.reader();
    let record = settings::current_record(host)?;
    let answer = tokio::time::timeout(
        API_TIMEOUT,
        access::stored_documents(host, invocation.kubeconfig(), Duration::ZERO),
    )
    .await;
    let live = match answer {
        Ok(Ok(Some(documents))) if !documents.is_empty() => Ok(documents),
        Ok(Ok(Some(_))) => Err("it has none yet".to_owned()),
        Ok(Ok(None)) => Err(format!(
            "there is no {}",
            invocation.arguments.text(KUBECONFIG).unwrap_or("admin.conf")
        )),
        Ok(Err(error)) => Err(format!("{error:#}")),
        Err(_) => Err(format!("no answer within {API_TIMEOUT:?}")),
    };
    let live = live.unwrap_or_else(|reason| {
        let instead = match record.configuration {
            Some(_) => "those recorded on this node",
            None => "flags, this node's files and defaults; pass --config if the cluster's differ",
        };
        let message = format!("cannot read the cluster's stored settings: {reason}");
        invocation.events.warn("stored-settings-unread", format!("{message}\nUsing {instead}."));
        Documents::new()
    });
    settings::add_documents(sources, &live, &record);
    Ok(!live.is_empty() || record.configuration.is_some())
}

/// Adds this node's name and address, from its files or else from the machine.
pub fn with_node(invocation: &Invocation, mut sources: Sources) -> Result<InitConfig> {
    let host = &invocation.reader();
    settings::add_registration(&mut sources, host, Kind::Init)?;
    settings::add_api_endpoint(&mut sources, host, Kind::Init, "localAPIEndpoint")?;
    sources.fallback(Kind::Init, "nodeRegistration.name", host.hostname());
    invocation.init_with_address(sources)
}
