//! `etcd snapshot`.

use anyhow::Result;
use clap::Command;

use super::{file, file_operand};
use crate::cli::Invocation;
use crate::cli::flag::Flag;
use crate::cli::flags::{DRY_RUN, YES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::node::archive::series;
use crate::phases::snapshot::{self, Snapshot};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Session};

const KEEP: Flag = Flag::one(
    "keep",
    "COUNT",
    "Take FILE for a directory, name the archive by the time, and then keep only so many of this node's",
);
const RECIPIENT: Flag =
    Flag::many("recipient", "KEYS", "Encrypt the archive to these public keys of age");

pub fn command() -> Command {
    let about = "Save etcd's data, the keys and the configuration in one archive";
    whole_command("snapshot", about, &[DRY_RUN, KEEP, RECIPIENT, YES], &snapshot::workflow())
        .arg(file_operand("Where to write the archive. It holds the cluster's private keys"))
        .example(
            "On a control-plane node, back the cluster up",
            "etcd snapshot /backup/cluster.tar",
        )
        .example(
            "Encrypt it, and keep a week's",
            "etcd snapshot /backup --keep 7 --recipient age1...",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (mut file, host, keep) =
        (file(invocation)?, invocation.host_or_dry_run()?, invocation.arguments.parsed(KEEP)?);
    let recipients: Result<Vec<_>, _> = invocation
        .arguments
        .list(RECIPIENT)
        .unwrap_or_default()
        .iter()
        .map(|it| it.parse())
        .collect();
    let recipients = recipients
        .and_then(|all| crate::config::Recipient::require_one_kind(&all).map(|()| all))
        .map_err(|error| Failure::new(Code::Usage, format!("--recipient: {error}")))?;
    let etcd = snapshot::own_etcd(&host)?;
    if keep.is_some() {
        file = series::path(
            &file,
            &series::begin_or_continue(&host)?,
            jiff::Timestamp::now(),
            !recipients.is_empty(),
        );
    }
    let work = async |_: &Session| {
        let configuration = snapshot::configuration(&host).await?;
        let input = Snapshot {
            file,
            etcd,
            configuration,
            is_confirmed: invocation.arguments.is_on(YES),
            recipients,
            keep,
        };
        snapshot::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::Snapshot, None, work).await
}
