//! `etcd restore`.

use anyhow::Result;
use clap::Command;

use super::{file, file_operand};
use crate::cli::Invocation;
use crate::cli::flag::Flag;
use crate::cli::flags::{CRI_SOCKET, DRY_RUN, IGNORE_PREFLIGHT_ERRORS, YES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::node::record::ChangeKind;
use crate::phases::restore::{self, Options};
use crate::workflow::{self, Context, Session};

const ASSUME_MEMBERS_STOPPED: Flag = Flag::switch(
    "assume-members-stopped",
    "Continue even if the other etcd members cannot be reached. If they still run, there will be two clusters",
);

const ADDRESS: Flag = Flag::one(
    "address",
    "ADDRESS",
    "The node's address on this host [default: the archive's if the host has that, or else the default route's]",
);
const IDENTITY: Flag = Flag::one(
    "identity",
    "FILE",
    "For an encrypted archive, the file of an age key, or - for standard input",
);

pub fn command() -> Command {
    let about = "Restore the cluster from an archive, on this node or on a new host";
    let flags = [
        ADDRESS,
        ASSUME_MEMBERS_STOPPED,
        CRI_SOCKET,
        DRY_RUN,
        IDENTITY,
        IGNORE_PREFLIGHT_ERRORS,
        YES,
    ];
    let help = "An archive from `etcd snapshot`. On the original node, an upgrade's backup or etcd's data directory also works";
    whole_command("restore", about, &flags, &restore::workflow())
        .arg(file_operand(help))
        .example("See what a restore would do", "etcd restore /backup/cluster.tar --dry-run")
        .example(
            "Restore, with this host as the only control-plane node",
            "etcd restore /backup/cluster.tar",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (file, host) = (file(invocation)?, invocation.host_or_dry_run()?);
    let identities = invocation.arguments.text(IDENTITY).map(crate::io::input::read).transpose()?;
    let archive = restore::open(&host, &file, identities.as_deref())?;
    let options = Options {
        address: invocation.arguments.parsed(ADDRESS)?,
        socket: invocation.arguments.parsed(CRI_SOCKET)?,
        is_confirmed: invocation.arguments.is_on(YES),
        assumes_members_stopped: invocation.arguments.is_on(ASSUME_MEMBERS_STOPPED),
        ignored_checks: invocation.arguments.list(IGNORE_PREFLIGHT_ERRORS).unwrap_or_default(),
    };
    let work = async |session: &Session| {
        let input = restore::prepare(&host, session, archive, options)?;
        restore::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::Change(ChangeKind::Restore), None, work).await
}
