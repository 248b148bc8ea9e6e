//! `doctor`.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flags::FAIL_ON_DRIFT;
use super::help::Examples;
use super::phase_commands::whole_command;
use crate::phases::doctor;
use crate::workflow::Context;

pub fn command() -> Command {
    let about = "Check this node and the cluster, and say how to fix what is wrong";
    whole_command("doctor", about, &[FAIL_ON_DRIFT], &doctor::workflow())
        .example("Run every check; nothing is changed", "doctor")
        .example("Fail a pipeline if the node has drifted", "doctor --fail-on-drift -o json")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let host = invocation.reader();
    let input = doctor::prepare(&host, invocation.arguments.is_on(FAIL_ON_DRIFT)).await?;
    doctor::workflow().run(&Context::new(&host, input)).await
}
