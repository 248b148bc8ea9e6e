//! What the commands that run a staged operation have in common.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flag::Flag;
use super::flags::{DRY_RUN, YES};
use super::phase_commands::whole_command;
use crate::cluster::operation::{Request, Stage};
use crate::fleet::ClusterFile;
use crate::fleet::procedure::{self, Options, ProcedureRun};
use crate::workflow::Context;

pub const INVENTORY: Flag = Flag::one(
    "config",
    "FILE",
    "The cluster's file, to work on its hosts over SSH [default: only this node, the one control-plane node]",
);
const STOP_BEFORE: Flag = Flag::one(
    "stop-before",
    "STAGE",
    "End this run before that stage. The same command without this flag goes on",
);

pub fn command(name: &'static str, about: &str, flags: &[Flag]) -> Command {
    whole_command(
        name,
        about,
        &[&[INVENTORY, DRY_RUN, STOP_BEFORE, YES], flags].concat(),
        &procedure::workflow(),
    )
}

pub async fn run(invocation: &Invocation, request: Request) -> Result<()> {
    let options = Options {
        is_confirmed: invocation.arguments.is_on(YES),
        stop_before: invocation.arguments.parsed::<Stage>(STOP_BEFORE)?,
    };
    let (file, host) = (file(invocation)?, invocation.host_or_dry_run()?);
    procedure::workflow()
        .run(&Context::new(&host, ProcedureRun::new(&host, request, file, options)?))
        .await
}

pub fn file(invocation: &Invocation) -> Result<Option<ClusterFile>> {
    invocation
        .arguments
        .text(INVENTORY)
        .map(|_| ClusterFile::load(&invocation.host, invocation.sources(&[])?))
        .transpose()
}
