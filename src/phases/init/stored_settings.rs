//! Which of the cluster's and the node's settings lie under the file and the flags of an init.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::ConfigSource;
use crate::cluster::access;
use crate::cluster::stored_config::ListSource;
use crate::config::{Addon, Kind, Sources, Timeouts};
use crate::io::host::Host;
use crate::node::record::Record;
use crate::node::settings::{self, Documents};
use crate::node::{self, requested_version};
use crate::phases::Setup;
use crate::report::error::{Code, Failure};
use crate::workflow::Command;

/// These work on the cluster, so they may as well wait for its stored settings.
const API_PHASES: [&str; 5] =
    ["upload-config", "upload-certs", "mark-control-plane", "bootstrap-token", "addon"];
/// These help with a control plane that is down. Without its settings they only make what is missing.
const REPAIR_PHASES: [&str; 6] = [
    "preflight",
    "certs",
    "kubeconfig",
    "kubelet-finalize",
    "wait-control-plane",
    "show-join-command",
];

/// What `init`, or its phase `only`, is to a session. `None` for one that only writes keys: people
/// make those for other nodes side by side, in directories of their own.
pub fn session_command(only: Option<&str>) -> Option<Command> {
    let Some(path) = only else { return Some(Command::Init) };
    match path.split('/').next().unwrap_or(path) {
        "certs" | "kubeconfig" => None,
        "preflight" | "wait-control-plane" | "show-join-command" => Some(Command::InitClusterPhase),
        group if API_PHASES.contains(&group) => Some(Command::InitClusterPhase),
        _ => Some(Command::InitNodePhase),
    }
}

pub struct Request<'a> {
    /// The phase that is run alone, if any.
    pub only: Option<&'a str>,
    pub kubeconfig: Option<&'a Path>,
    pub is_dry_run: bool,
}

pub struct Found {
    pub setup: Setup,
    pub list_source: ListSource,
    pub config_source: ConfigSource,
}

pub async fn add(host: &Host, sources: &mut Sources, request: &Request<'_>) -> Result<Found> {
    let only = request.only;
    let (setup, record) = (Setup::of_init(host)?, settings::current(host, Record::load(host)?)?);
    let list_source = match sources.get(Kind::Cluster, "addons") {
        Some(_) => ListSource::User,
        None => ListSource::Cluster,
    };
    let mut config_source = ConfigSource::Offline;
    if let Some(phase) = only {
        let file_has_cluster = sources.has(Kind::Cluster);
        let live;
        (config_source, live) = live_documents(host, request, sources, &record, phase).await?;
        let mut stored = Sources::new();
        settings::add_documents(&mut stored, &live, &record);
        settings::add_documents(sources, &live, &record);
        settings::add_kubelet_args(sources, host, Kind::Init)?;
        settle_addons(sources, &stored, phase, file_has_cluster);
        if let Some(version) = stored.get(Kind::Cluster, "kubernetesVersion") {
            sources.fallback(Kind::Cluster, "kubernetesVersion", version);
        }
    }
    // An unfinished init starts from what it is given now: what it had before may be the mistake.
    let mut running = None;
    if only.is_some() || setup == Setup::Finished {
        settings::add_registration(sources, host, Kind::Init)?;
        settings::add_api_endpoint(sources, host, Kind::Init, "localAPIEndpoint")?;
        running = node::version(host)?;
        if let Some(version) = &running {
            sources.fallback(Kind::Cluster, "kubernetesVersion", version.to_string());
        }
    }
    requested_version::settle(host, sources, running).await?;
    settings::detect_registration(sources, host, Kind::Init)?;
    Ok(Found { setup, list_source, config_source })
}

async fn live_documents(
    host: &Host,
    request: &Request<'_>,
    sources: &Sources,
    record: &Record,
    phase: &str,
) -> Result<(ConfigSource, Documents)> {
    let group = phase.split('/').next().unwrap_or(phase);
    let (uses_api, is_member) = (API_PHASES.contains(&group), node::has_joined(host));
    if !uses_api && !is_member {
        return Ok((ConfigSource::Offline, Documents::new()));
    }
    let needs_api = uses_api && !request.is_dry_run;
    let timeout =
        if needs_api { Timeouts::default().kubernetes_api_call.into() } else { Duration::ZERO };
    let reason = match access::stored_documents(host, request.kubeconfig, timeout).await {
        Ok(Some(documents)) => return Ok((ConfigSource::Live, documents)),
        Err(error) if needs_api => return Err(error),
        Err(error) => format!("{error:#}"),
        Ok(None) => "there is no admin.conf".to_owned(),
    };
    if sources.has(Kind::Cluster) || !is_member {
        host.events().detail(reason);
        return Ok((ConfigSource::Offline, Documents::new()));
    }
    let message = format!("cannot read the cluster's stored settings: {reason}");
    if record.configuration.is_some() {
        host.events().warn(
            "stored-settings-unread",
            format!("{message}\nUsing those that init last had on this node."),
        );
        return Ok((ConfigSource::Offline, Documents::new()));
    }
    if REPAIR_PHASES.contains(&group) {
        host.events().warn("stored-settings-unread", format!("{message}\nOnly missing files are made, from flags and defaults; --config does better."));
        return Ok((ConfigSource::Guessed, Documents::new()));
    }
    Err(Failure::new(Code::Failed, message)
        .next_step(
            "pass the cluster's configuration with --config: defaults would overwrite its settings",
        )
        .into())
}

fn settle_addons(sources: &mut Sources, stored: &Sources, phase: &str, file_has_cluster: bool) {
    let built_in = Addon::WITH_SWITCH;
    let list_of = |sources: &Sources| sources.cluster().ok().and_then(|loaded| loaded.value.addons);
    if !file_has_cluster {
        // In a stored document these only mirror the list, so they must not contradict a new one.
        for (_, field) in built_in {
            sources.flag(Kind::Cluster, field, "the addons list", false);
        }
    } else if let Some(mut list) = list_of(stored) {
        list.retain(|addon| !sources.disables_addon(addon.name()));
        sources.fallback(Kind::Cluster, "addons", json!(list));
    }
    // Naming an addon's phase opts in.
    if let Some((addon, field)) =
        built_in.iter().find(|(addon, _)| phase == format!("addon/{addon}"))
    {
        sources.flag(Kind::Cluster, field, phase, false);
        let mut list = list_of(sources).unwrap_or_default();
        if !list.contains(addon) {
            list.push(addon.clone());
            sources.flag(Kind::Cluster, "addons", phase, json!(list));
        }
    }
}
