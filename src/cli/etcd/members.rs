//! `etcd members`.

use anyhow::Result;
use clap::Command;

use crate::cli::display::RESULT_FORMAT;
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::etcd::{Etcd, MemberList};
use crate::node;

pub fn command() -> Command {
    let about = "List etcd's members with their role, version, size and health";
    flag::command("members", about, &[RESULT_FORMAT])
        .example("On a control-plane node, list the members", "etcd members")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let etcd = Etcd::of_this_control_plane(&invocation.host)?;
    let etcd = etcd.ok_or_else(|| node::no_control_plane("run this as root on one"))?;
    invocation.events.result(&MemberList::ask(&etcd).await?);
    Ok(())
}
