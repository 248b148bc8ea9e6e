//! `lease`.

use anyhow::Result;
use clap::{Arg, Command};

use super::Invocation;
use super::flag::{Flag, group};
use super::help::Examples;
use super::phase_commands::whole_command;
use crate::phases::lease::{self, Hold};
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

const HOLDER: Flag = Flag::one(
    "holder",
    "TEXT",
    "Who holds it. Commands with this text in KUBESTRAP_LEASE_HOLDER may go on",
);

pub fn command() -> Command {
    let about = "On a control-plane node, hold the cluster while standard input gives a line every few seconds";
    let hold = whole_command("hold", about, &[], &lease::workflow())
        .arg(Arg::from(HOLDER).required(true))
        .example("As `apply` does for its run", "lease hold --holder 'playbook 42'");
    group("lease", "Keep other operations off the cluster", [hold])
}

pub async fn hold(invocation: &Invocation) -> Result<()> {
    let holder = invocation
        .arguments
        .text(HOLDER)
        .ok_or_else(|| Failure::new(Code::Usage, "--holder is empty"))?;
    lease::workflow()
        .run(&Context::new(&invocation.host, Hold::new(&invocation.host, holder)?))
        .await
}
