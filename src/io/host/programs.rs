//! Running the few programs a node has anyway: systemctl, journalctl, the kubelet and the like.

use std::fs::File;
use std::io::{ErrorKind, Seek, Write};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::Command;

use super::Host;
use crate::config::Arg;
use crate::config::release::Version;

/// The program's standard output, or `None` if it is not installed.
pub(super) async fn output_of(program: &str, arguments: &[&str]) -> Result<Option<String>> {
    run(program, arguments, Stdio::null()).await
}

pub(super) async fn output_with_input(
    program: &str,
    arguments: &[&str],
    input: &[u8],
) -> Result<Option<String>> {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(input)?;
    file.rewind()?;
    run(program, arguments, file.into()).await
}

async fn run(program: &str, arguments: &[&str], input: Stdio) -> Result<Option<String>> {
    let line = || format!("{program} {}", arguments.join(" "));
    let mut command = Command::new(program);
    // In a group of its own, it gets none of the signals that a terminal sends to ours.
    command.process_group(0);
    let output = match command.args(arguments).stdin(input).output().await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.with_context(|| format!("cannot run `{}`", line()))?,
    };
    if !output.status.success() {
        let error = String::from_utf8_lossy(&output.stderr);
        bail!("`{}` failed ({}): {}", line(), output.status, error.trim());
    }
    Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned()))
}

impl Host {
    /// What the installed kubelet says of a flag that it does not have.
    pub async fn kubelet_rejects(&self, flags: &[Arg]) -> Option<String> {
        // With --version it only parses the others.
        let words: Vec<_> = flags.iter().map(ToString::to_string).collect();
        let words: Vec<_> =
            ["--version"].into_iter().chain(words.iter().map(String::as_str)).collect();
        let error = output_of("kubelet", &words).await.err()?.to_string();
        let (_, rest) = error.split_once("unknown flag: ")?;
        Some(format!("unknown flag {}", rest.split(['"', ' ', '\n']).next()?))
    }

    /// The installed kubelet's version, or `None` if there is no kubelet on the `PATH`.
    pub async fn kubelet_version(&self) -> Result<Option<Version>> {
        let Some(answer) = output_of("kubelet", &["--version"]).await? else { return Ok(None) };
        let version = answer.split_whitespace().last().and_then(|word| word.parse().ok());
        version.map(Some).with_context(|| format!("`kubelet --version` said {:?}", answer.trim()))
    }
}
