//! `upgrade`.

pub mod apply;
pub mod diff;
pub mod node;
pub mod plan;

use std::path::Path;

use anyhow::Result;
use clap::{Arg, Command};

use super::Invocation;
use super::flag::{Binding, Flag, group, operands};
use crate::cli::flags::{IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES};
use crate::cli::phase_commands::named_phase;
use crate::config::{Kind, UpgradeConfiguration};
use crate::io::host::paths;
use crate::node::record::ChangeKind;
use crate::phases::upgrade::{self, Options, Upgrade};
use crate::workflow::{self, Context, Session, Workflow};

const ALLOW_EXPERIMENTAL: Flag = Flag::switch(
    "allow-experimental-upgrades",
    "Accept an alpha, beta or release candidate as the target",
);
const ALLOW_CANDIDATES: Flag =
    Flag::switch("allow-release-candidate-upgrades", "Accept a release candidate as the target");
const ETCD_UPGRADE: Flag = Flag::switch("etcd-upgrade", "Upgrade etcd too [default: true]");
const RENEWAL: Flag =
    Flag::switch("certificate-renewal", "Also renew the node's certificates [default: true]");
const PRINT_CONFIG: Flag =
    Flag::switch("print-config", "Print the ClusterConfiguration that will be used");

fn version_operand() -> Arg {
    operands(
        "VERSION",
        "The version to upgrade to, such as v1.34.3, or a label to look up online, such as stable-1.34",
    )
}

pub fn command() -> Command {
    let members = [plan::command(), diff::command(), apply::command(), node::command()];
    group("upgrade", "Upgrade the cluster to another Kubernetes version", members)
}

/// `section` is the part of UpgradeConfiguration that the VERSION argument goes to.
fn configuration(
    invocation: &Invocation,
    bindings: &[Binding],
    section: &str,
) -> Result<UpgradeConfiguration> {
    let mut sources = invocation.sources(bindings)?;
    if let Some(version) = invocation.arguments.operands().pop() {
        let field = format!("{section}.kubernetesVersion");
        sources.flag(Kind::Upgrade, &field, "the VERSION argument", version);
    }
    Ok(sources.upgrade()?.accept(&invocation.events))
}

fn flags_of_phase(path: &str) -> Vec<Flag> {
    match path {
        "preflight" => vec![KUBECONFIG, PATCHES, ETCD_UPGRADE, IGNORE_PREFLIGHT_ERRORS],
        "control-plane" => vec![KUBECONFIG, PATCHES, ETCD_UPGRADE, RENEWAL],
        "kubelet-config" | "addon/coredns" | "addon/kube-proxy" => vec![KUBECONFIG, PATCHES],
        _ => vec![KUBECONFIG],
    }
}

/// For `upgrade apply` and `upgrade node`.
async fn run_phases(
    invocation: &Invocation,
    workflow: Workflow<Upgrade>,
    skipped: &[String],
    is_dry_run: bool,
    options: Options,
) -> Result<()> {
    let selection = workflow.select(named_phase(&invocation.arguments).as_deref(), skipped)?;
    let host = invocation.host_to_change(
        is_dry_run,
        "KUBEADM_UPGRADE_DRYRUN_DIR",
        Path::new(paths::PKI),
    )?;
    let work = async |session: &Session| {
        let input = upgrade::prepare(&host, session, &selection, options).await?;
        workflow.run(&Context::with_selection(&host, selection, input)).await
    };
    Session::run(
        &host,
        workflow::Command::Change(ChangeKind::Upgrade),
        invocation.kubeconfig(),
        work,
    )
    .await
}
