//! `config migrate`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::{Arg, Command};

use super::Invocation;
use super::configuration::{origin_of, read_input};
use super::flag::{self, Flag};
use super::flags::{ALLOW_EXPERIMENTAL_API, ALLOW_UNKNOWN_FIELDS};
use crate::config::Sources;
use crate::report::error::{Code, Failure};

const OLD: Flag =
    Flag::one("old-config", "FILE", "A file of v1beta1 or later, or - for standard input");
const NEW: Flag =
    Flag::one("new-config", "FILE", "Where to write the result [default: standard output]");

pub fn command() -> Command {
    let flags = [NEW, ALLOW_UNKNOWN_FIELDS, ALLOW_EXPERIMENTAL_API];
    flag::command("migrate", "Rewrite a configuration file in v1beta4", &flags)
        .arg(Arg::from(OLD).required(true))
}

pub fn run(invocation: &Invocation) -> Result<()> {
    let Some(old) = invocation.arguments.text(OLD) else {
        bail!(Failure::new(Code::Usage, "--old-config is empty"));
    };
    let mut sources = Sources::new();
    sources.allow_unknown_fields(invocation.arguments.is_on(ALLOW_UNKNOWN_FIELDS));
    let text = invocation.accept(sources.file(&origin_of(old), &read_input(old)?).migrate())?;
    if let Err(problems) = Sources::new().file("the result", text.as_bytes()).validate_all() {
        invocation
            .events
            .warn("configuration", format!("before the result can be used, {problems}"));
    }
    match invocation.arguments.text(NEW) {
        None | Some("-" | "/dev/stdout") => invocation.events.reveal(text),
        // Files are replaced by renaming, which would destroy a device or a pipe.
        Some(new) if Path::new(new).exists() && !Path::new(new).is_file() => bail!(
            Failure::new(Code::Usage, format!("--new-config: {new} is not a regular file"))
                .next_step("leave the flag out to get the result on standard output")
        ),
        Some(new) => {
            // It may hold tokens and the certificate key.
            let mut staged = invocation.host.stage_for_caller(&std::path::absolute(new)?)?;
            staged
                .file
                .write_all(text.as_bytes())
                .with_context(|| format!("cannot write {new}"))?;
            staged.commit()?;
        }
    }
    Ok(())
}
