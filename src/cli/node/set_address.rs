//! `node set-address`.

use anyhow::Result;
use clap::Command;

use crate::cli::Invocation;
use crate::cli::flag::{Flag, operands};
use crate::cli::flags::{DRY_RUN, YES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::node::record::ChangeKind;
use crate::phases::set_address::{self, SetAddress};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Session};

const API_SERVER: Flag = Flag::one(
    "api-server",
    "ENDPOINT",
    "On a worker: where the API is now, after the only control-plane node has moved",
);

pub fn command() -> Command {
    let about = "Move this node to another IP address, also after it has rebooted with that";
    whole_command("set-address", about, &[API_SERVER, DRY_RUN, YES], &set_address::workflow())
        .arg(
            operands("ADDRESS", "The new address, which the host has already")
                .required_unless_present(API_SERVER.name),
        )
        .example("On the node that has moved", "node set-address 192.0.2.30")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let parse = |text: String| {
        text.parse().map_err(|_| Failure::new(Code::Usage, format!("{text:?} is no IP address")))
    };
    let (address, api_server) = (
        invocation.arguments.operands().pop().map(parse).transpose()?,
        invocation.arguments.parsed(API_SERVER)?,
    );
    let host = invocation.host_or_dry_run()?;
    let work = async |session: &Session| {
        let input = SetAddress {
            address,
            api_server,
            is_confirmed: invocation.arguments.is_on(YES),
            rollout: session.rollout.clone(),
        };
        set_address::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::Change(ChangeKind::SetAddress), None, work).await
}
