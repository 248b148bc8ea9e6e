//! `reset`.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flag::{Binding, Flag, bound_and};
use super::flags::*;
use super::help::Examples;
use super::phase_commands::{PhasedCommand, named_phase};
use crate::config::Kind;
use crate::io::host::paths;
use crate::phases::reset::{self, Reset};
use crate::workflow::{Context, Session};

const FORCE: Flag = Flag::switch("force", "Do not ask for confirmation").short('f');
const ALLOW_QUORUM_LOSS: Flag = Flag::switch(
    "allow-quorum-loss",
    "Continue even if this node's etcd member cannot be removed, which may cost etcd its quorum. Its data is moved aside",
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
        path: "reset",
        about: "Remove Kubernetes from this host, undoing init or join",
        flags: bound_and(BINDINGS, &[KUBECONFIG, ALLOW_QUORUM_LOSS, CLEANUP_NETWORK_RULES]),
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
        example_of_phase: |_| "",
        operands: None,
    }
    .build(&reset::workflow())
    .example("See what would be removed", "reset --dry-run")
    .example(
        "Reset without a question, and remove kube-proxy's rules too",
        "reset --force --cleanup-network-rules",
    )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let mut sources = invocation.sources(BINDINGS)?;
    reset::stored_settings::add(&invocation.reader(), &mut sources)?;
    let config = sources.reset()?.accept(&invocation.events);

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
        reset::workflow().run(&Context::with_selection(&host, selection, input)).await
    };
    Session::run(&host, crate::workflow::Command::Reset, None, work).await
}
