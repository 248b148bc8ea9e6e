//! From the file and what the cluster has stored to the input of reconfigure's phases.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;

use super::Reconfigure;
use crate::cluster::addons::Source;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::stored_config;
use crate::config::{
    Addon, ClusterConfiguration, InitConfig, InitConfiguration, Kind, Sources, Timeouts,
};
use crate::io::host::Host;
use crate::node::record::ChangeKind;
use crate::node::settings;
use crate::report::difference;
use crate::report::error::{Code, Failure};
use crate::report::events::Events;
use crate::workflow::Session;

pub struct Request<'a> {
    pub file: Option<Sources>,
    /// For a command that we print.
    pub file_name: String,
    pub kubeconfig: Option<&'a Path>,
    pub patches: Option<&'a Path>,
    pub is_confirmed: bool,
    pub fails_on_drift: bool,
    pub deletes_addon_data: bool,
    pub ignored_checks: Vec<String>,
}

pub async fn prepare(host: &Host, session: &Session, request: Request<'_>) -> Result<Reconfigure> {
    let current = LiveConfig::read(host, request.kubeconfig, &Timeouts::default()).await?;
    let wanted = match request.file {
        Some(file) => Some(wanted(host, &current, file, &request.file_name).await?),
        None => None,
    };
    let in_file = wanted.as_ref().and_then(|it| it.init.patches.directory.as_deref());
    let patches = settings::patches(host, request.patches.or(in_file))?;
    let listed = wanted.iter().flat_map(|it| it.cluster.addons.iter().flatten());
    let addons = Source::load_all(host, listed, None)?;
    let LiveConfig { kubeconfig, cluster, config: stored, is_control_plane, .. } = current;
    Ok(Reconfigure {
        stored,
        wanted,
        addons,
        deletes_addon_data: request.deletes_addon_data,
        patches,
        is_control_plane,
        is_confirmed: request.is_confirmed,
        fails_on_drift: request.fails_on_drift,
        ignored_checks: request.ignored_checks,
        kubeconfig,
        cluster,
        rollout: session.rollout.clone(),
        plan: Default::default(),
        is_resumed: session
            .found_transaction()
            .is_some_and(|it| it.kind == ChangeKind::Reconfigure),
    })
}

/// Each document of the file replaces the stored one of its kind.
async fn wanted(
    host: &Host,
    current: &LiveConfig,
    mut file: Sources,
    file_name: &str,
) -> Result<InitConfig> {
    if !current.is_control_plane {
        bail!(Failure::new(Code::Usage, "this node is a worker").next_step("pass the file on a control-plane node, and then run `kubestrap reconfigure` here without it"));
    }
    if file.has(Kind::Init) {
        host.events().note("of the InitConfiguration, only `timeouts` and `patches` are used: the rest set up one node, once");
    }
    if file.get(Kind::Cluster, "addons").is_none() {
        let list = stored_config::addon_list(&current.cluster).await?;
        let kept = list.addons.iter().filter(|it| !file.disables_addon(&it.name));
        let kept: Vec<_> = kept.map(Addon::from).collect();
        file.flag(Kind::Cluster, "addons", "the stored list", json!(kept));
    }
    file.fallback(
        Kind::Cluster,
        "kubernetesVersion",
        current.config.cluster.kubernetes_version.to_string(),
    );
    let mut wanted = current.overlaid(host, file)?;
    settle_encryption(&current.config.cluster, &mut wanted.cluster)?;
    name_unused_settings(host.events(), file_name, &current.config.init, &wanted.init);
    wanted.init = InitConfiguration {
        timeouts: wanted.init.timeouts,
        patches: wanted.init.patches,
        ..current.config.init.clone()
    };
    Ok(wanted)
}

/// A file from before `secrets encrypt` must not take the keys away.
fn settle_encryption(
    stored: &ClusterConfiguration,
    wanted: &mut ClusterConfiguration,
) -> Result<()> {
    if wanted.asks_to_encrypt(stored) {
        let message = "`encryptSecrets` is turned on in stages, on all control-plane nodes";
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step("run `kubestrap secrets encrypt` first")
        );
    }
    if stored.has_managed_encryption()
        && wanted.encryption_flag().is_none()
        && wanted.encrypt_secrets.is_none()
    {
        wanted.use_managed_encryption();
    }
    Ok(())
}

fn name_unused_settings(
    events: &Events,
    file_name: &str,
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
            "\n`kubestrap init phase kubelet-start --config {file_name}` applies the kubelet's arguments"
        );
    }
    events.warn("settings-not-used", message);
}
