//! `node uncordon`.

use anyhow::Result;
use clap::Command;

use super::{KUBELET_VERSION, TIMEOUT};
use crate::cli::Invocation;
use crate::cli::flag::operands;
use crate::cli::flags::{DRY_RUN, KUBECONFIG};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::phases::maintenance;

pub fn command() -> Command {
    let about = "Let a node take Pods again, once it is Ready";
    let flags = [KUBELET_VERSION, super::OWNER, TIMEOUT, DRY_RUN, KUBECONFIG];
    whole_command("uncordon", about, &flags, &maintenance::uncordon_workflow())
        .arg(operands("NAME", "The node's name, as `kubectl get nodes` shows it").required(true))
        .example("Put a node back into service", "node uncordon worker-1")
        .example(
            "Do so only once its kubelet has been upgraded",
            "node uncordon worker-1 --kubelet-version v1.34.3",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    super::maintain(invocation, maintenance::uncordon_workflow()).await
}
