//! `bundle`.

pub mod create;
pub mod import;
pub mod list;
pub mod on_host;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Arg, Command, ValueHint};

use super::Invocation;
use super::flag::{group, operands};
use crate::report::error::{Code, Failure};

pub fn command() -> Command {
    let members = [create::command(), list::command(), import::command()]
        .into_iter()
        .chain(on_host::commands());
    group(
        "bundle",
        "Carry images, kubelets and charts to a cluster without internet access",
        members,
    )
}

fn file_operand(help: &'static str) -> Arg {
    operands("FILE", help).required(true).value_hint(ValueHint::FilePath)
}

fn file(invocation: &Invocation) -> Result<PathBuf> {
    match invocation.arguments.operands().pop().filter(|name| name != "-") {
        Some(name) => Ok(std::path::absolute(name)?),
        None => bail!(Failure::new(
            Code::Usage,
            "name a file: a bundle is verified before it is used, so it cannot be piped"
        )),
    }
}
