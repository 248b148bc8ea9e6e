//! What is generated from the command tree: completions, man pages and the reference page.

mod reference;

use std::path::Path;

use anyhow::{Result, bail};
use clap::{Arg, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use super::flag::{self, operands};
use super::{Call, root};
use crate::io::host::Visibility;
use crate::report::error::{Code, Failure};

pub fn commands() -> [Command; 3] {
    let required = |name, help| -> Arg { operands(name, help).required(true) };
    [
        flag::command("completion", "Print a shell's completion script", &[])
            .arg(required("SHELL", "The shell").value_parser(["bash", "zsh", "fish"])),
        flag::command("manpages", "Write a man page for every command", &[])
            .arg(required("FOLDER", "Where to put them, such as /usr/local/share/man/man1")),
        flag::command("reference", "Print docs/cli.md", &[]).hide(true),
    ]
}

pub fn completion(call: &Call) -> Result<()> {
    let shell: Shell = operand(call)?.parse().map_err(anyhow::Error::msg)?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut tree(call), call.program, &mut script);
    call.events.output(String::from_utf8(script)?);
    Ok(())
}

pub fn man_pages(call: &Call) -> Result<()> {
    write_pages(call, &tree(call), &std::path::absolute(operand(call)?)?)
}

pub fn reference(call: &Call) -> Result<()> {
    call.events.output(reference::markdown(&root(call.program)));
    Ok(())
}

fn operand(call: &Call) -> Result<String> {
    match call.arguments.operands().pop() {
        Some(operand) => Ok(operand),
        None => bail!(Failure::new(Code::Usage, "the argument is empty")),
    }
}

/// Without `help`, which would repeat the whole tree at every level.
fn tree(call: &Call) -> Command {
    let mut tree = root(call.program).disable_help_subcommand(true);
    tree.build();
    tree
}

fn write_pages(call: &Call, command: &Command, folder: &Path) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("kubestrap ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    call.host.write(folder.join(page.get_filename()), text, Visibility::Public)?;
    visible(command).try_for_each(|inner| write_pages(call, inner, folder))
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set())
}
