//! `upgrade`.

mod diff;
mod plan;
mod plan_document;
mod resolve;
mod run;

use anyhow::{Result, bail};
use clap::{Arg, Command};

use super::Invocation;
use super::flag::{Flag, group, operands};

const ALLOW_EXPERIMENTAL: Flag = Flag::switch(
    "allow-experimental-upgrades",
    "Accept an alpha, beta or release candidate as the target",
);
const ALLOW_CANDIDATES: Flag =
    Flag::switch("allow-release-candidate-upgrades", "Accept a release candidate as the target");
const ETCD_UPGRADE: Flag = Flag::switch("etcd-upgrade", "Upgrade etcd too [default: true]");
const PRINT_CONFIG: Flag =
    Flag::switch("print-config", "Print the ClusterConfiguration that will be used");

fn version_operand() -> Arg {
    operands("VERSION", "The version to go to, or a label such as stable-1.34 to look up online")
}

pub fn command() -> Command {
    let members = [plan::command(), diff::command(), run::apply_command(), run::node_command()];
    group("upgrade", "Move the cluster to another Kubernetes version", members)
}

pub async fn run(invocation: &Invocation, verb: &str) -> Result<()> {
    match verb {
        "plan" => plan::run(invocation).await,
        "diff" => diff::run(invocation).await,
        "apply" => run::apply(invocation).await,
        "node" => run::node(invocation).await,
        other => bail!("no handler for `upgrade {other}`"),
    }
}
