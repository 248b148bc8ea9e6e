//! `restart`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flag::operands;
use super::flags::{DRY_RUN, YES};
use super::help::Examples;
use super::phase_commands::whole_command;
use crate::node;
use crate::node::record::ChangeKind;
use crate::phases::restart::{self, Restart, Target};
use crate::workflow::{self, Context, Session};

pub fn command() -> Command {
    let about = "Restart components on this node one at a time, keeping etcd's quorum";
    let help =
        "What to restart: etcd, kube-apiserver, kube-controller-manager, kube-scheduler or kubelet";
    whole_command("restart", about, &[DRY_RUN, YES], &restart::workflow())
        .arg(operands("COMPONENT", help).num_args(1..).required(true))
        .example("Restart the API server, and wait until it is healthy", "restart kube-apiserver")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let names = invocation.arguments.operands();
    let targets = names.iter().map(|it| it.parse()).collect::<Result<BTreeSet<Target>, _>>()?;
    let host = invocation.host_or_dry_run()?;
    node::require_address_of_etcd(&host)?;
    let work = async |session: &Session| {
        let input = Restart {
            targets: targets.into_iter().collect(),
            is_confirmed: invocation.arguments.is_on(YES),
            rollout: session.rollout.clone(),
        };
        restart::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::Change(ChangeKind::Restart), None, work).await
}
