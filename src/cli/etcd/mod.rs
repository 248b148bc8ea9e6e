//! `etcd`.

pub mod members;
pub mod restore;
pub mod snapshot;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Arg, Command, ValueHint};

use super::Invocation;
use super::flag::{group, operands};
use crate::report::error::{Code, Failure};

pub fn command() -> Command {
    let members = [members::command(), snapshot::command(), restore::command()];
    group("etcd", "Back up and restore the cluster, and list etcd's members", members)
}

fn file_operand(help: &'static str) -> Arg {
    operands("FILE", help).required(true).value_hint(ValueHint::FilePath)
}

fn file(invocation: &Invocation) -> Result<PathBuf> {
    match invocation.arguments.operands().pop().filter(|name| name != "-") {
        Some(name) => Ok(std::path::absolute(name)?),
        None => bail!(Failure::new(
            Code::Usage,
            "name a file: an archive is read twice, so it cannot be piped"
        )),
    }
}
