//! `bundle list`.

use anyhow::Result;
use clap::Command;

use super::{file, file_operand};
use crate::cli::display::RESULT_FORMAT;
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::node::bundle::Bundle;
use crate::phases::bundle::list::BundleContents;

pub fn command() -> Command {
    flag::command("list", "Verify a bundle, and show what is in it", &[RESULT_FORMAT])
        .arg(file_operand("The bundle"))
        .example("Check a copy after carrying it over", "bundle list cluster.tar")
}

pub fn run(invocation: &Invocation) -> Result<()> {
    let (host, file) = (&invocation.host, file(invocation)?);
    invocation.events.result(&BundleContents::new(
        host,
        &file,
        Bundle::open(host, &file)?.contents,
    ));
    Ok(())
}
