//! `config migrate`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::{Arg, Command};

use crate::cli::Invocation;
use crate::cli::flag::{self, Flag};
use crate::cli::flags::{ALLOW_EXPERIMENTAL_API, ALLOW_UNKNOWN_FIELDS};
use crate::cli::help::Examples;
use crate::config::Sources;
use crate::io::input;
use crate::report::error::{Code, Failure};

const OLD: Flag = Flag::one(
    "old-config",
    "FILE",
    "The file to convert, of v1beta1 or later, or - for standard input",
);
const NEW: Flag =
    Flag::one("new-config", "FILE", "Where to write the result [default: standard output]");

pub fn command() -> Command {
    let flags = [NEW, ALLOW_UNKNOWN_FIELDS, ALLOW_EXPERIMENTAL_API];
    flag::command(
        "migrate",
        "Convert an older configuration file to kubeadm.k8s.io/v1beta4",
        &flags,
    )
    .arg(Arg::from(OLD).required(true))
    .example(
        "Convert an old file",
        "config migrate --old-config old.yaml --new-config cluster.yaml",
    )
}

pub fn run(invocation: &Invocation) -> Result<()> {
    let Some(old) = invocation.arguments.text(OLD) else {
        bail!(Failure::new(Code::Usage, "--old-config is empty"));
    };
    let mut sources = Sources::new();
    sources.allow_unknown_fields(invocation.arguments.is_on(ALLOW_UNKNOWN_FIELDS));
    let text =
        sources.file(&input::origin(old), &input::read(old)?).migrate()?.accept(&invocation.events);
    if let Err(problems) = Sources::new().file("the result", text.as_bytes()).validate_all() {
        invocation
            .events
            .warn("configuration", format!("before the result can be used, {problems}"));
    }
    match invocation.arguments.text(NEW) {
        None | Some("-" | "/dev/stdout") => invocation.events.reveal(text),
        // Files are replaced by renaming, which would destroy a device or a pipe.
        Some(new) if invocation.host.metadata(Path::new(new)).is_some_and(|it| !it.is_file()) => {
            bail!(
                Failure::new(Code::Usage, format!("--new-config: {new} is not a regular file"))
                    .next_step("leave the flag out to get the result on standard output")
            )
        }
        Some(new) => {
            // It may hold tokens and the certificate key.
            invocation.host.write_for_caller(&std::path::absolute(new)?, text.as_bytes())?;
        }
    }
    Ok(())
}
