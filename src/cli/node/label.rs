//! `node label`.

use anyhow::Result;
use clap::Command;

use crate::cli::Invocation;
use crate::cli::flag::{Flag, operands};
use crate::cli::flags::{DRY_RUN, KUBECONFIG};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::cluster::nodes::{Marks, parse_label, parse_taint};
use crate::phases::label::{self, Label};
use crate::phases::maintenance;
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

const LABELS: Flag = Flag::many("labels", "KEY=VALUE", "The labels to keep on the Node");
const TAINTS: Flag = Flag::many(
    "taints",
    "KEY=VALUE:EFFECT",
    "The taints to keep on it, or `none`. A control-plane node loses its usual one unless that is listed",
);

pub fn command() -> Command {
    let about =
        "Set a Node's labels and taints, and remove those that an earlier run of this command set";
    whole_command("label", about, &[LABELS, TAINTS, DRY_RUN, KUBECONFIG], &label::workflow())
        .arg(operands("NAME", "The node's name, as `kubectl get nodes` shows it").required(true))
        .example(
            "Reserve a node",
            "node label worker-1 --labels disk=ssd --taints team=db:NoSchedule",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let name = super::node_name(invocation)?;
    let marks = marks(invocation).map_err(|error| Failure::new(Code::Usage, error))?;
    let host = invocation.host_or_dry_run()?;
    let input =
        Label { name, marks, cluster: maintenance::connect(&host, invocation.kubeconfig()).await? };
    label::workflow().run(&Context::new(&host, input)).await
}

fn marks(invocation: &Invocation) -> Result<Marks> {
    let labels = invocation.arguments.list(LABELS).unwrap_or_default();
    let taints = invocation
        .arguments
        .list(TAINTS)
        .map(|list| list.iter().filter(|it| *it != "none").map(|it| parse_taint(it)).collect());
    Ok(Marks {
        labels: labels.iter().map(|it| parse_label(it)).collect::<Result<_>>()?,
        taints: taints.transpose()?,
    })
}
