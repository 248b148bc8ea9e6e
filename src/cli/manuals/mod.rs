//! What is generated from the command tree: completions and man pages.

#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, bail};
use clap::{Arg, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use super::flag::{self, operands};
use super::help::Examples;
use super::{Invocation, root};
use crate::io::host::FileMode;
use crate::report::error::{Code, Failure};

pub fn commands() -> [Command; 2] {
    let required = |name, help| -> Arg { operands(name, help).required(true) };
    [
        flag::command("completion", "Print a shell's completion script", &[])
            .arg(
                required("SHELL", "The shell to complete in").value_parser(["bash", "zsh", "fish"]),
            )
            .example(
                "Install completion for bash",
                "completion bash > /etc/bash_completion.d/kubestrap",
            ),
        flag::command("manpages", "Write a man page for every command", &[])
            .arg(required("DIR", "The directory to write the pages to"))
            .example("Install the man pages", "manpages /usr/local/share/man/man1"),
    ]
}

pub fn completion(invocation: &Invocation) -> Result<()> {
    let shell: Shell = operand(invocation)?.parse().map_err(anyhow::Error::msg)?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut tree(invocation), invocation.program, &mut script);
    invocation.events.output(String::from_utf8(script)?);
    Ok(())
}

pub fn man_pages(invocation: &Invocation) -> Result<()> {
    write_pages(invocation, &tree(invocation), &std::path::absolute(operand(invocation)?)?)
}

fn operand(invocation: &Invocation) -> Result<String> {
    match invocation.arguments.operands().pop() {
        Some(operand) => Ok(operand),
        None => bail!(Failure::new(Code::Usage, "the argument is empty")),
    }
}

/// Without `help`, which would repeat the whole tree at every level.
fn tree(invocation: &Invocation) -> Command {
    let mut tree = root(invocation.program).disable_help_subcommand(true);
    tree.build();
    tree
}

fn write_pages(invocation: &Invocation, command: &Command, directory: &Path) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("kubestrap ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    invocation.host.write(directory.join(page.get_filename()), text, FileMode::Public)?;
    visible(command).try_for_each(|inner| write_pages(invocation, inner, directory))
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set())
}
