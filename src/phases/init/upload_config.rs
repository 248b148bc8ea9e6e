//! The `upload-config` phase.

use anyhow::{Result, bail};

use super::Init;
use super::objects::ObjectGroup;
use crate::cluster::{kubelets, stored_config};
use crate::components::kubelet::{self, SettingsChange};
use crate::io::host::paths;
use crate::node::record::Record;
use crate::phases::Setup;
use crate::pki::Authority;
use crate::report::error::{Code, Failure};
use crate::workflow::{Context, Phase};

pub fn phase() -> Phase<Init> {
    let phases = vec![
        Phase::new("kubeadm", "Store the ClusterConfiguration and the addons list", upload_cluster),
        Phase::new("kubelet", "Store the KubeletConfiguration", upload_kubelet),
    ];
    Phase::group("upload-config", "Store the configuration in the cluster", phases)
}

async fn upload_cluster(context: &Context<Init>) -> Result<()> {
    let cluster = context.cluster().await?;
    if context.keeps_what_exists() && stored_config::fetch(cluster).await?.is_some() {
        return ObjectGroup::ClusterSettings
            .restore(cluster, &context.input.config)
            .await
            .map(drop);
    }
    stored_config::upload(cluster, &context.input.config, context.input.options.list_source)
        .await?;
    if context.selection.is_whole() {
        context.save_state(Record::note_stored_configuration)?;
    } else if context.input.setup == Setup::Unfinished {
        Record::update(&context.host, Record::note_stored_configuration)?;
    }
    context.events.step(format!("the configuration is in {}", stored_config::ORIGIN));
    let mut flags = context.input.config.cluster.controller_manager.extra_args.iter();
    let has_own_signer = flags
        .any(|flag| flag.name.starts_with("cluster-signing-") && flag.name.ends_with("key-file"));
    let signs = has_own_signer || !context.pki().is_external(Authority::Cluster);
    stored_config::record_signing(cluster, signs).await
}

/// Defaults in place of a lost ConfigMap would reach every node at its next upgrade.
async fn refuse_to_guess(context: &Context<Init>) -> Result<()> {
    let (host, Init { config, patches, .. }) = (&context.host, &context.input);
    if !config.kubelet.is_empty()
        || !context.input.is_finished()
        || !host.exists(paths::KUBELET_CONFIG)
        || kubelets::stored_text(context.cluster().await?).await?.is_some()
    {
        return Ok(());
    }
    let defaults = kubelet::cluster_configuration(config);
    let baseline = Record::load(host)?.kubelet_baseline(Vec::new());
    let change = SettingsChange::plan(host, &defaults, &config.cluster, patches, &baseline).await?;
    let mut lines: Vec<_> = change.differences.iter().map(ToString::to_string).collect();
    if baseline.document.is_none() {
        lines.extend([change.edits.kept, change.edits.conflicts].concat());
    }
    if lines.is_empty() {
        return Ok(());
    }
    let message = format!(
        "no KubeletConfiguration is given or stored, and this node's is not the default one:\n{}",
        lines.join("\n")
    );
    bail!(Failure::new(Code::Preflight, message).next_step(format!(
        "pass --config with the KubeletConfiguration for all nodes; {} is a start",
        paths::KUBELET_CONFIG
    )))
}

async fn upload_kubelet(context: &Context<Init>) -> Result<()> {
    let (cluster, config) = (context.cluster().await?, &context.input.config);
    if context.keeps_what_exists() && kubelets::stored_text(cluster).await?.is_some() {
        return ObjectGroup::KubeletSettings.restore(cluster, config).await.map(drop);
    }
    refuse_to_guess(context).await?;
    kubelets::upload(cluster, &kubelet::cluster_configuration(config)).await?;
    context.events.step(format!("the kubelet's configuration is in {}", kubelets::ORIGIN));
    kubelets::record_cri_socket(cluster, &config.cluster, &config.init.node_registration).await
}
