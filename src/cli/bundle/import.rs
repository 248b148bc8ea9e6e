//! `bundle import`.

use anyhow::Result;
use clap::Command;

use super::{file, file_operand};
use crate::cli::Invocation;
use crate::cli::flags::{CRI_SOCKET, DRY_RUN};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::phases::bundle::import::{self, Import};
use crate::workflow::Context;

pub fn command() -> Command {
    whole_command(
        "import",
        "Give this host the images, kubelets and charts of a bundle",
        &[CRI_SOCKET, DRY_RUN],
        &import::workflow(),
    )
    .arg(file_operand("The bundle"))
    .example(
        "Before `node prepare --offline`, and then init, join or upgrade",
        "bundle import cluster.tar",
    )
}

/// It only adds what nothing uses yet, so it takes no lock.
pub async fn run(invocation: &Invocation) -> Result<()> {
    let input = Import {
        file: file(invocation)?,
        cri_socket: invocation.arguments.parsed(CRI_SOCKET)?,
        bundle: Default::default(),
    };
    import::workflow().run(&Context::new(&invocation.host_or_dry_run()?, input)).await
}
