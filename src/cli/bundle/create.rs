//! `bundle create`.

use anyhow::Result;
use clap::{Arg, Command};

use super::{file, file_operand};
use crate::cli::Invocation;
use crate::cli::display::RESULT_FORMAT;
use crate::cli::flag::{self, Flag};
use crate::cli::flags::{ALLOW_UNKNOWN_FIELDS, CONFIG};
use crate::cli::help::Examples;
use crate::cluster::addons;
use crate::io::host::architecture_of;
use crate::node::requested_version;
use crate::phases::bundle::create::{self, Request};

const ARCHITECTURES: Flag = Flag::many(
    "architectures",
    "NAMES",
    "Those of the hosts, such as amd64,arm64 [default: this machine's, and those under `binaries`]",
);
const UPGRADE_FROM: Flag = Flag::one(
    "upgrade-from",
    "VERSION",
    "The cluster's present version, so that every minor on the way is included [default: those of `intermediateVersions` are]",
);

pub fn command() -> Command {
    let about = "Write one file with the images, kubelets and charts that a cluster needs";
    flag::command(
        "create",
        about,
        &[ALLOW_UNKNOWN_FIELDS, ARCHITECTURES, UPGRADE_FROM, RESULT_FORMAT],
    )
    .arg(Arg::from(CONFIG).required(true))
    .arg(file_operand("Where to write the bundle"))
    .example("On a machine with internet access", "bundle create cluster.tar --config cluster.yaml")
    .example(
        "For an upgrade across several minors",
        "bundle create upgrade.tar --config cluster.yaml --upgrade-from v1.32.3",
    )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (arguments, mut sources) = (&invocation.arguments, invocation.sources(&[])?);
    requested_version::settle(&invocation.reader(), &mut sources, None).await?;
    let (inventory, config) = sources.whole_cluster()?.accept(&invocation.events);
    addons::warn_if_not_chosen(&invocation.events, &config.cluster);
    let architectures = arguments.list(ARCHITECTURES).unwrap_or_default();
    let architectures = architectures
        .iter()
        .map(|it| architecture_of(it.trim_start_matches("linux/")).to_owned())
        .collect();
    let request = Request {
        file: file(invocation)?,
        inventory,
        config,
        architectures,
        upgrade_from: arguments.parsed(UPGRADE_FROM)?,
    };
    invocation.events.result(&create::run(&invocation.host, request).await?);
    Ok(())
}
