//! What `upgrade apply` and `upgrade node` share.

use std::path::Path;

use anyhow::Result;

use super::ETCD_UPGRADE;
use crate::cli::Invocation;
use crate::cli::flag::Flag;
use crate::cli::flags::{IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES};
use crate::cli::phase_commands::named_phase;
use crate::io::host::paths;
use crate::node::record::ChangeKind;
use crate::phases::upgrade::{self, Options, Upgrade};
use crate::workflow::{Command, Context, Session, Workflow};

pub const RENEWAL: Flag =
    Flag::switch("certificate-renewal", "Also renew the node's certificates [default: true]");

pub fn flags_of_phase(path: &str) -> Vec<Flag> {
    match path {
        "preflight" => vec![KUBECONFIG, PATCHES, ETCD_UPGRADE, IGNORE_PREFLIGHT_ERRORS],
        "control-plane" => vec![KUBECONFIG, PATCHES, ETCD_UPGRADE, RENEWAL],
        "kubelet-config" | "addon/coredns" | "addon/kube-proxy" => vec![KUBECONFIG, PATCHES],
        _ => vec![KUBECONFIG],
    }
}

pub async fn phases(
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
    Session::run(&host, Command::Change(ChangeKind::Upgrade), invocation.kubeconfig(), work).await
}
