//! `node drain`.

use anyhow::{Result, bail};
use clap::Command;

use super::{DELETE_EMPTY_DIR_DATA, DELETE_UNMANAGED_PODS, KEEP_LOCAL_PODS, TIMEOUT};
use crate::cli::Invocation;
use crate::cli::flag::{Flag, operands};
use crate::cli::flags::{DRY_RUN, KUBECONFIG};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::phases::maintenance;
use crate::report::error::{Code, Failure};

const IGNORE_DAEMON_SETS: Flag = Flag::switch(
    "ignore-daemonsets",
    "Accepted because `kubectl drain` has it. The Pods of DaemonSets always stay",
);

pub fn command() -> Command {
    let about = "Cordon a node and evict its Pods, within their disruption budgets";
    let flags = [
        DELETE_EMPTY_DIR_DATA,
        DELETE_UNMANAGED_PODS,
        IGNORE_DAEMON_SETS,
        KEEP_LOCAL_PODS,
        super::OWNER,
        TIMEOUT,
        DRY_RUN,
        KUBECONFIG,
    ];
    whole_command("drain", about, &flags, &maintenance::drain_workflow())
        .arg(operands("NAME", "The node's name, as `kubectl get nodes` shows it").required(true))
        .example("Empty a node before maintenance", "node drain worker-1")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    if invocation.arguments.switch(IGNORE_DAEMON_SETS) == Some(false) {
        bail!(Failure::new(Code::Usage, "--ignore-daemonsets=false: their Pods always stay"));
    }
    super::maintain(invocation, maintenance::drain_workflow()).await
}
