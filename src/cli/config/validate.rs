//! `config validate`.

use anyhow::{Result, bail};
use clap::{Arg, Command};

use crate::cli::display::RESULT_FORMAT;
use crate::cli::flags::{ALLOW_EXPERIMENTAL_API, ALLOW_UNKNOWN_FIELDS, CONFIG};
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::config::Kind;
use crate::phases::validate;
use crate::report::error::{Code, Failure};

pub fn command() -> Command {
    let about = "Check a configuration file for mistakes; no cluster is needed";
    flag::command("validate", about, &[ALLOW_UNKNOWN_FIELDS, ALLOW_EXPERIMENTAL_API, RESULT_FORMAT])
        .arg(Arg::from(CONFIG).required(true))
        .example(
            "List every mistake in a file, with its line",
            "config validate --config cluster.yaml",
        )
}

pub fn run(invocation: &Invocation) -> Result<()> {
    if invocation.arguments.text(CONFIG).is_none() {
        bail!(Failure::new(Code::Usage, "--config is empty"));
    }
    let mut sources = invocation.sources(&[])?;
    if sources.has(Kind::Init) || sources.has(Kind::Cluster) {
        invocation.add_addons_from_environment(&mut sources);
    }
    validate::run(&invocation.host, sources)
}
