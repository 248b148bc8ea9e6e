//! `abandon`.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flags::{DRY_RUN, YES};
use super::help::Examples;
use super::phase_commands::whole_command;
use crate::phases::abandon::{self, Abandon};
use crate::workflow::{self, Context, Session};

pub fn command() -> Command {
    let about = "Give up an interrupted operation on this node, such as an upgrade";
    whole_command("abandon", about, &[DRY_RUN, YES], &abandon::workflow())
        .example("See what giving up would leave behind", "abandon --dry-run")
        .example("Give up an operation that cannot be finished", "abandon")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let host = invocation.host_or_dry_run()?;
    let work = async |session: &Session| {
        let input = Abandon {
            unfinished: session.found.clone(),
            record_is_unusable: session.record_is_unusable,
            is_confirmed: invocation.arguments.is_on(YES),
        };
        abandon::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::Abandon, None, work).await
}
