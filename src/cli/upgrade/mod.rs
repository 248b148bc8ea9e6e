//! `upgrade`.

pub mod apply;
pub mod diff;
pub mod node;
pub mod plan;
mod run;

use anyhow::Result;
use clap::{Arg, Command};

use super::Invocation;
use super::flag::{Binding, Flag, group, operands};
use crate::config::{Kind, UpgradeConfiguration};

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
