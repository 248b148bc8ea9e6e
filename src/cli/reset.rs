//! `reset`.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::configuration::Binding;
use super::flag::Flag;
use super::flags::*;
use super::phase_commands::{PhasedCommand, named_phase};
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::Kind;
use crate::io::host::{Host, paths};
use crate::node::record::Record;
use crate::node::settings;
use crate::phases::reset::{self, Reset};
use crate::workflow::{Context, Session};

const FORCE: Flag = Flag::switch("force", "Do not ask first").short('f');
const ALLOW_QUORUM_LOSS: Flag = Flag::switch(
    "allow-quorum-loss",
    "Go on although this node's etcd member cannot be removed, and move its data aside",
);
const CLEANUP_TMP_DIR: Flag =
    Flag::switch("cleanup-tmp-dir", "Also delete the backups in /etc/kubernetes/tmp");
const CLEANUP_NETWORK_RULES: Flag = Flag::switch(
    "cleanup-network-rules",
    "Also remove the iptables, nftables and IPVS rules of kube-proxy and the kubelet",
);

const BINDINGS: &[Binding] = &[
    (CERT_DIR, Kind::Reset, "certificatesDir"),
    (CLEANUP_TMP_DIR, Kind::Reset, "cleanupTmpDir"),
    (CRI_SOCKET, Kind::Reset, "criSocket"),
    (DRY_RUN, Kind::Reset, "dryRun"),
    (FORCE, Kind::Reset, "force"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Reset, "ignorePreflightErrors"),
    (SKIP_PHASES, Kind::Reset, "skipPhases"),
];

pub fn command() -> Command {
    PhasedCommand {
        name: "reset",
        about: "Undo what init or join did to this host",
        flags: BINDINGS
            .iter()
            .map(|binding| binding.0)
            .chain([KUBECONFIG, ALLOW_QUORUM_LOSS, CLEANUP_NETWORK_RULES])
            .collect(),
        flags_of_phase: |path| match path {
            "preflight" => vec![ALLOW_QUORUM_LOSS, FORCE, IGNORE_PREFLIGHT_ERRORS],
            "remove-etcd-member" => {
                vec![ALLOW_QUORUM_LOSS, KUBECONFIG, CRI_SOCKET, CERT_DIR, FORCE]
            }
            _ => vec![
                ALLOW_QUORUM_LOSS,
                CERT_DIR,
                CLEANUP_NETWORK_RULES,
                CLEANUP_TMP_DIR,
                CRI_SOCKET,
            ],
        },
        operands: None,
    }
    .build(&reset::workflow())
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let mut sources = invocation.sources(BINDINGS)?;
    // A node is often reset because its files are broken, and that must not stand in the way.
    if let Some(socket) =
        kubelet::stored_node(&invocation.reader()).ok().and_then(|node| node.cri_socket)
    {
        sources.fallback(Kind::Reset, "criSocket", socket.to_string());
    }
    if let Some(directory) = certificates_directory(&invocation.reader()) {
        sources.fallback(Kind::Reset, "certificatesDir", directory);
    }
    settings::detect_cri_socket(&mut sources, &invocation.host, Kind::Reset, "criSocket")?;
    let config = invocation.accept(sources.reset())?;

    let selection = reset::workflow()
        .select(named_phase(&invocation.arguments).as_deref(), &config.skip_phases)?;
    let host = invocation.host_to_change(
        config.dry_run,
        "KUBEADM_RESET_DRYRUN_DIR",
        &config.certificates_dir,
    )?;
    let kubeconfig =
        invocation.arguments.path(KUBECONFIG).unwrap_or(paths::ADMIN_KUBECONFIG.into());
    let work = async |session: &Session| {
        let allows_quorum_loss = invocation.arguments.is_on(ALLOW_QUORUM_LOSS);
        let mut input = Reset::new(config, kubeconfig, allows_quorum_loss, session.found.as_ref());
        input.removes_network_rules = invocation.arguments.is_on(CLEANUP_NETWORK_RULES);
        reset::workflow().run(&Context::new(host.clone(), selection, input)).await
    };
    Session::run(&host, crate::workflow::Command::Reset, None, work).await
}

/// The directory that this node's API server uses. The record outlives the manifest in a killed reset.
fn certificates_directory(host: &Host) -> Option<String> {
    let recorded = || Record::load(host).ok()?.manifests.remove(Component::ApiServer.name());
    let manifest =
        static_pods::read(host, Component::ApiServer).ok().flatten().or_else(recorded)?;
    Some(static_pods::certificates_directory(&manifest)?.display().to_string())
}
