//! `reconfigure`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;
use serde_json::json;

use super::Invocation;
use super::configuration::is_disabled;
use super::flags::{
    ALLOW_UNKNOWN_FIELDS, CONFIG, DRY_RUN, FAIL_ON_DRIFT, IGNORE_PREFLIGHT_ERRORS, KUBECONFIG,
    PATCHES, YES,
};
use super::phase_commands::whole_command;
use crate::cluster::addons::manifests;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::stored_config;
use crate::config::{Addon, InitConfig, InitConfiguration, Kind, Sources, Timeouts};
use crate::io::host::{Host, paths};
use crate::node::record::ChangeKind;
use crate::node::settings;
use crate::phases::reconfigure::{self, Reconfigure};
use crate::report::difference;
use crate::report::error::{Code, Failure};
use crate::workflow::{Context, Selection, Session};

pub fn command() -> Command {
    let about = "Apply --config to this node and the cluster; without it, bring this node in line";
    let flags = [
        ALLOW_UNKNOWN_FIELDS,
        CONFIG,
        DRY_RUN,
        FAIL_ON_DRIFT,
        IGNORE_PREFLIGHT_ERRORS,
        KUBECONFIG,
        PATCHES,
        YES,
    ];
    whole_command("reconfigure", about, &flags, &reconfigure::workflow())
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    if invocation.arguments.is_on(FAIL_ON_DRIFT) && !invocation.arguments.is_on(DRY_RUN) {
        bail!(Failure::new(Code::Usage, "--fail-on-drift needs --dry-run"));
    }
    let file = invocation.arguments.text(CONFIG).map(|_| invocation.sources(&[])).transpose()?;
    // What is wrong with the file needs no cluster to be told.
    let own = file.as_ref().map(|it| it.validate_all()).transpose()?;
    if own.is_some_and(|it| {
        !it.value.iter().any(|kind| *kind == Kind::Cluster || kind.is_component())
    }) {
        let message =
            "the file has no ClusterConfiguration, KubeletConfiguration or KubeProxyConfiguration";
        bail!(
            Failure::new(Code::InvalidConfiguration, message)
                .next_step("start from `kubestrap config view`")
        );
    }
    let host = invocation.host_or_dry_run(Path::new(paths::PKI))?;
    let work = async |session: &Session| apply(invocation, host.clone(), session, file).await;
    invocation.change(&host, ChangeKind::Reconfigure, work).await
}

async fn apply(
    invocation: &Invocation,
    host: Host,
    session: &Session,
    file: Option<Sources>,
) -> Result<()> {
    let current = LiveConfig::read(&host, invocation.kubeconfig(), &Timeouts::default()).await?;
    let wanted = match file {
        Some(file) => Some(wanted(invocation, &host, &current, file).await?),
        None => None,
    };
    let in_file = wanted.as_ref().and_then(|it| it.init.patches.directory.clone());
    let patches =
        settings::patches(&host, invocation.arguments.path(PATCHES).or(in_file).as_deref())?;
    let listed = wanted.iter().flat_map(|it| it.cluster.addons.iter().flatten());
    let manifests = listed
        .filter(|it| it.names_files())
        .map(|it| manifests::load(&host, it))
        .collect::<Result<_>>()?;
    let LiveConfig { kubeconfig, cluster, config: stored, is_control_plane, .. } = current;
    let input = Reconfigure {
        stored,
        wanted,
        manifests,
        patches,
        is_control_plane,
        is_confirmed: invocation.arguments.is_on(YES),
        fails_on_drift: invocation.arguments.is_on(FAIL_ON_DRIFT),
        ignored_checks: invocation.arguments.list(IGNORE_PREFLIGHT_ERRORS).unwrap_or_default(),
        kubeconfig,
        cluster,
        rollout: session.rollout.clone(),
        plan: Default::default(),
        is_resumed: session
            .found_transaction()
            .is_some_and(|it| it.kind == ChangeKind::Reconfigure),
    };
    reconfigure::workflow().run(&Context::new(host, Selection::default(), input)).await
}

/// Each document of the file replaces the stored one of its kind.
async fn wanted(
    invocation: &Invocation,
    host: &Host,
    current: &LiveConfig,
    mut file: Sources,
) -> Result<InitConfig> {
    if !current.is_control_plane {
        bail!(Failure::new(Code::Usage, "this node is a worker").next_step("pass the file on a control-plane node, and then run `kubestrap reconfigure` here without it"));
    }
    if file.has(Kind::Init) {
        invocation.events.note("of the InitConfiguration, only `timeouts` and `patches` are used: the rest set up one node, once");
    }
    if file.get(Kind::Cluster, "addons").is_none() {
        let list = stored_config::require(&current.cluster)
            .await?
            .effective_list(&current.cluster)
            .await?;
        let kept = list.addons.iter().filter(|it| !is_disabled(&file, &it.name));
        let kept: Vec<_> = kept.map(Addon::from).collect();
        file.flag(Kind::Cluster, "addons", "the stored list", json!(kept));
    }
    file.fallback(
        Kind::Cluster,
        "kubernetesVersion",
        current.config.cluster.kubernetes_version.to_string(),
    );
    let mut wanted = current.overlaid(host, file)?;
    name_unused_settings(invocation, &current.config.init, &wanted.init);
    wanted.init = InitConfiguration {
        timeouts: wanted.init.timeouts,
        patches: wanted.init.patches,
        ..current.config.init.clone()
    };
    Ok(wanted)
}

fn name_unused_settings(
    invocation: &Invocation,
    live: &InitConfiguration,
    given: &InitConfiguration,
) {
    let settings = |init: &InitConfiguration| {
        let node = &init.node_registration;
        json!({
            "localAPIEndpoint": init.local_api_endpoint,
            "nodeRegistration": {"name": node.name, "criSocket": node.cri_socket, "kubeletExtraArgs": node.kubelet_extra_args},
        })
    };
    let mut differences = difference::between("", &settings(live), &settings(given));
    differences.retain(|it| !it.after.is_null());
    if differences.is_empty() {
        return;
    }
    let mut message =
        "these of the InitConfiguration differ from this node's, and are not used:".to_owned();
    differences.iter().for_each(|it| message += &format!("\n{it}"));
    if differences.iter().any(|it| it.path.contains("kubeletExtraArgs")) {
        message += &format!(
            "\n`kubestrap init phase kubelet-start --config {}` applies the kubelet's arguments",
            invocation.config_file()
        );
    }
    invocation.events.warn("settings-not-used", message);
}

pub async fn view(current: &LiveConfig) -> Result<String> {
    if !current.is_admin {
        bail!(
            Failure::new(Code::Usage, "a worker may not read all of the configuration")
                .next_step("run this on a control-plane node, or pass --kubeconfig")
        );
    }
    let list =
        stored_config::require(&current.cluster).await?.effective_list(&current.cluster).await?;
    reconfigure::view(&current.config, &list)
}
