//! The configuration for commands that must work while the cluster is down.

use std::time::Duration;

use anyhow::Result;

use crate::cli::Invocation;
use crate::cli::flags::{CERT_DIR, CONFIG, KUBECONFIG};
use crate::cluster::access;
use crate::config::{InitConfig, Kind, Sources};
use crate::node::record::Record;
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
    let has_file = invocation.arguments.text(CONFIG).is_some();
    settings::add_from_manifest(&mut sources, &invocation.reader(), has_file).await?;
    Ok(Settings { sources, are_guessed: !are_known })
}

/// Returns whether there were any.
async fn add_stored(invocation: &Invocation, sources: &mut Sources) -> Result<bool> {
    let host = &invocation.reader();
    // Renewing certificates must not depend on the record.
    let loaded = Record::load(host);
    let is_unusable = loaded.is_err();
    let record = settings::current(host, loaded.unwrap_or_default())?;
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
            None if is_unusable => "flags, this node's files and defaults, since its record is unusable; pass --config if the cluster's differ",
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
