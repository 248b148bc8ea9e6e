//! `etcd snapshot`.

use anyhow::Result;
use clap::Command;

use super::{file, file_operand};
use crate::cli::Invocation;
use crate::cli::flags::{DRY_RUN, YES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::phases::snapshot::{self, Snapshot};
use crate::workflow::{self, Context, Session};

pub fn command() -> Command {
    let about = "Save etcd's data, the keys and the configuration in one archive";
    whole_command("snapshot", about, &[DRY_RUN, YES], &snapshot::workflow())
        .arg(file_operand("Where to write the archive. It holds the cluster's private keys"))
        .example(
            "On a control-plane node, back the cluster up",
            "etcd snapshot /backup/cluster.tar",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (file, host) = (file(invocation)?, invocation.host_or_dry_run()?);
    let etcd = snapshot::own_etcd(&host)?;
    let work = async |_: &Session| {
        let configuration = snapshot::configuration(&host).await?;
        let input =
            Snapshot { file, etcd, configuration, is_confirmed: invocation.arguments.is_on(YES) };
        snapshot::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::Snapshot, None, work).await
}
