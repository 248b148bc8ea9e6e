//! Flags that behave as a Go program's do, and the parsed command line.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};

use super::help;
use crate::config::Kind;
use crate::report::error::{Code, Failure};

const OPERANDS: &str = "operands";
const NO_EFFECT: &str = "Has no effect; accepted because kubeadm has it";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    /// Nothing, or `=true` or `=false`.
    Switch,
    /// One value; the last one given counts.
    One(&'static str),
    /// Values, by repeating the flag or between commas.
    Many(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Flag {
    pub name: &'static str,
    short: Option<char>,
    takes: Takes,
    help: &'static str,
    hidden: bool,
}

impl Flag {
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, short: None, takes: Takes::Switch, help, hidden: false }
    }

    pub const fn one(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { name, short: None, takes: Takes::One(value), help, hidden: false }
    }

    pub const fn many(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { name, short: None, takes: Takes::Many(value), help, hidden: false }
    }

    pub const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    /// Left out of the help.
    pub const fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// For a command that has no use for the flag. The help says so, and so does a warning.
    pub const fn without_effect(self) -> Self {
        Self { help: NO_EFFECT, ..self }
    }

    pub fn has_effect(&self) -> bool {
        self.help != NO_EFFECT
    }

    pub fn long(&self) -> String {
        format!("--{}", self.name)
    }
}

impl From<Flag> for Arg {
    fn from(flag: Flag) -> Self {
        let arg = Arg::new(flag.name).long(flag.name).short(flag.short).help(flag.help);
        let arg = arg.hide(flag.hidden);
        let hint = |value| {
            if matches!(value, "FILE" | "DIR") { ValueHint::AnyPath } else { ValueHint::Other }
        };
        match flag.takes {
            Takes::Switch => arg
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .hide_possible_values(true)
                .value_parser(BoolishValueParser::new())
                .overrides_with(flag.name),
            Takes::One(value) => {
                arg.value_name(value).value_hint(hint(value)).overrides_with(flag.name)
            }
            Takes::Many(value) => arg
                .value_name(value)
                .value_hint(hint(value))
                .action(ArgAction::Append)
                .value_delimiter(','),
        }
    }
}

/// A flag, and the field of the configuration that it sets.
pub type Binding = (Flag, Kind, &'static str);

pub fn bound_and(bindings: &[Binding], others: &[Flag]) -> Vec<Flag> {
    bindings.iter().map(|(flag, ..)| flag).chain(others).copied().collect()
}

pub fn has_no_effect(argument: &Arg) -> bool {
    argument.get_help().is_some_and(|help| help.to_string() == NO_EFFECT)
}

/// A command that does something.
pub fn command(name: &'static str, about: impl Into<String>, flags: &[Flag]) -> Command {
    Command::new(name).about(about.into()).args(flags.iter().copied())
}

/// A command that only leads to others. Its examples are those of its first members.
pub fn group(
    name: &'static str,
    about: impl Into<String>,
    members: impl IntoIterator<Item = Command>,
) -> Command {
    const MOST_EXAMPLES: usize = 3;
    let mut group =
        command(name, about, &[]).subcommand_required(true).arg_required_else_help(true);
    for (position, member) in members.into_iter().enumerate() {
        if position < MOST_EXAMPLES
            && let Some(example) = help::examples(&member).first()
        {
            group = help::with_example(group, example);
        }
        group = group.subcommand(member);
    }
    group
}

/// A command's positional arguments.
pub fn operands(name: &'static str, help: &'static str) -> Arg {
    Arg::new(OPERANDS).value_name(name).help(help)
}

/// The words that name the command that was called, and what was passed to it.
/// Asking for a flag that this command does not have finds nothing.
pub struct Arguments {
    pub words: Vec<String>,
    /// The names of the flags that were given although they do nothing here.
    pub without_effect: Vec<String>,
    matches: ArgMatches,
}

impl Arguments {
    pub fn new(mut command: &Command, mut matches: ArgMatches) -> Self {
        let mut words = Vec::new();
        while let Some((word, inner)) = matches.remove_subcommand() {
            command = command.find_subcommand(&word).unwrap_or(command);
            words.push(word);
            matches = inner;
        }
        let without_effect = command
            .get_arguments()
            .filter(|flag| has_no_effect(flag) && matches.contains_id(flag.get_id().as_str()))
            .map(|flag| flag.get_id().to_string())
            .collect();
        Self { words, without_effect, matches }
    }

    pub fn words(&self) -> Vec<&str> {
        self.words.iter().map(String::as_str).collect()
    }

    pub fn switch(&self, flag: Flag) -> Option<bool> {
        self.matches.try_get_one(flag.name).ok().flatten().copied()
    }

    pub fn is_on(&self, flag: Flag) -> bool {
        self.switch(flag) == Some(true)
    }

    /// Scripts pass `--flag="$UNSET"`, and to kubeadm an empty value is no value.
    pub fn text(&self, flag: Flag) -> Option<&str> {
        if self.without_effect.iter().any(|name| name == flag.name) {
            return None;
        }
        let text = self.matches.try_get_one::<String>(flag.name).ok().flatten();
        text.map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn path(&self, flag: Flag) -> Option<PathBuf> {
        self.text(flag).map(PathBuf::from)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, flag: Flag) -> Result<Option<T>> {
        let parsed = self.text(flag).map(str::parse).transpose();
        Ok(parsed
            .map_err(|error| Failure::new(Code::Usage, format!("{}: {error}", flag.long())))?)
    }

    pub fn list(&self, flag: Flag) -> Option<Vec<String>> {
        self.values(flag.name).filter(|values| !values.is_empty())
    }

    pub fn operands(&self) -> Vec<String> {
        self.values(OPERANDS).unwrap_or_default()
    }

    /// Whatever was given for the flag, in the form that the configuration takes.
    pub fn value(&self, flag: Flag) -> Option<serde_json::Value> {
        match flag.takes {
            Takes::Switch => self.switch(flag).map(Into::into),
            Takes::One(_) => self.text(flag).map(Into::into),
            Takes::Many(_) => self.list(flag).map(Into::into),
        }
    }

    fn values(&self, id: &str) -> Option<Vec<String>> {
        let values = self.matches.try_get_many::<String>(id).ok().flatten()?;
        Some(
            values.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()).collect(),
        )
    }
}
