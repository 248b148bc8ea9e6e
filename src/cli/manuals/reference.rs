//! docs/cli.md: for each command, a table of its subcommands, and each of their flags once.

use std::collections::BTreeSet;

use clap::{Arg, Command};

use super::visible;
use crate::cli::flag::has_no_effect;
use crate::cli::{help, root};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");
const INTRODUCTION: &str = "# Command-line reference

<!-- Generated. To update it: UPDATE_DOCS=1 cargo test cli::manuals -->

Flags may stand before or after a subcommand. A switch also takes `=true` or `=false`, and a list
takes commas or repeats. A flag in (parentheses) is accepted because kubeadm has it: it has no effect
on that command, and a warning says so.

## Every command
";

/// A command that does something, and the words that call it.
struct Entry<'a> {
    path: String,
    command: &'a Command,
}

fn markdown(root: &Command) -> String {
    let mut text = format!("{INTRODUCTION}{}", flag_table(flags(root)));
    let logging = root.get_arguments().filter(|flag| flag.is_hide_set() && has_no_effect(flag));
    let names: Vec<_> =
        flags(root).filter(|it| has_no_effect(it)).chain(logging).map(name).collect();
    text += &format!("\nkubeadm's logging options: {}.\n", names.join(" "));
    for command in visible(root) {
        text += &section(command);
    }
    text
}

fn section(command: &Command) -> String {
    let entries = entries(command, command.get_name().to_owned());
    let (phases, others): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| entry.path.contains(" phase "));
    let mut text = format!("\n## {}\n", command.get_name());
    let inherited: Vec<_> = flags(command).filter(|flag| flag.is_global_set()).map(name).collect();
    if !inherited.is_empty() {
        text += &format!("\nEach of these also takes {}.\n", inherited.join(" "));
    }
    text += &command_table(&others, &[]);
    text += &examples(others.iter().copied().chain(phases.first().copied()));
    if let Some(first) = phases.first() {
        let mut shared: Vec<_> = flags(first.command).map(name).collect();
        shared.retain(|it| phases.iter().all(|phase| flags(phase.command).any(|f| name(f) == *it)));
        text += &format!("\nEach phase takes {}, and:\n", shared.join(" "));
        text += &command_table(&phases, &shared);
    }
    text + &flag_table(entries.iter().flat_map(|entry| flags(entry.command)))
}

fn entries(command: &Command, path: String) -> Vec<Entry<'_>> {
    let inner = visible(command).flat_map(|it| entries(it, format!("{path} {}", it.get_name())));
    let own = Entry { path: path.clone(), command };
    (!command.is_subcommand_required_set()).then_some(own).into_iter().chain(inner).collect()
}

fn examples<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> String {
    // The single certificates' examples differ from that of `all` only in the name.
    let is_shown =
        |entry: &&Entry| !entry.path.starts_with("certs renew") || entry.path.ends_with(" all");
    let all: Vec<_> =
        entries.filter(is_shown).flat_map(|entry| help::examples(entry.command)).collect();
    format!("\n```sh\n{}\n```\n", textwrap::dedent(&all.join("\n\n")))
}

fn command_table(entries: &[&Entry], left_out: &[String]) -> String {
    let row = |Entry { path, command }: &&Entry| {
        let operands: String = command.get_positionals().map(operand).collect();
        let names: Vec<_> = flags(command).map(name).filter(|it| !left_out.contains(it)).collect();
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        row(&[format!("`{path}{operands}`"), about, names.join(" ")])
    };
    format!(
        "\n| Command | What it does | Flags |\n|---|---|---|\n{}",
        entries.iter().map(row).collect::<String>()
    )
}

fn flag_table<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let describe = |flag: &Arg| {
        let short = flag.get_short().map(|letter| format!(", `-{letter}`")).unwrap_or_default();
        let value = if flag.is_require_equals_set() { String::new() } else { value_name(flag) };
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        row(&[format!("`--{}{value}`{short}", flag.get_id()), help])
    };
    let rows: BTreeSet<_> = flags.filter(|flag| !has_no_effect(flag)).map(describe).collect();
    if rows.is_empty() {
        return String::new();
    }
    format!("\n| Flag | Meaning |\n|---|---|\n{}", rows.into_iter().collect::<String>())
}

fn row(cells: &[String]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|flag| !flag.is_positional() && !flag.is_hide_set())
}

fn name(flag: &Arg) -> String {
    let name = format!("`--{}`", flag.get_id());
    if has_no_effect(flag) { format!("({name})") } else { name }
}

fn operand(operand: &Arg) -> String {
    let name = value_name(operand);
    if operand.is_required_set() { name } else { format!(" [{}]", name.trim_start()) }
}

fn value_name(argument: &Arg) -> String {
    argument.get_value_names().unwrap_or_default().iter().map(|name| format!(" {name}")).collect()
}

#[test]
fn the_reference_page_is_up_to_date() {
    let generated = markdown(&root("kubestrap"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, generated).unwrap();
    } else {
        let page = std::fs::read_to_string(PAGE).unwrap();
        assert!(page == generated, "{PAGE} is out of date; its first lines say how to update it");
    }
}
