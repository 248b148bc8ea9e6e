//! From the words typed to parsed arguments.

use std::ffi::OsString;

use anyhow::Result;
use clap::{Arg, Command};

use super::flag::Arguments;
use super::{help, removed};
use crate::report::error::{Code, Failure};

pub enum Parsed {
    Command(Arguments),
    /// Help or the version was asked for.
    Text(String),
}

/// Takes what [`split`] returns.
pub fn parse(root: Command, (names, rest): (Vec<OsString>, Vec<OsString>)) -> Result<Parsed> {
    let words = [names, rest].concat();
    let mut root = root.no_binary_name(true);
    if words.is_empty() {
        return Ok(Parsed::Text(root.render_help().to_string()));
    }
    match root.try_get_matches_from_mut(&words) {
        Ok(matches) => Ok(Parsed::Command(Arguments::new(&root, matches))),
        Err(error) if !error.use_stderr() => {
            Ok(Parsed::Text(help::wrap_usage(&error.render().to_string())))
        }
        Err(error) => {
            let words: Vec<_> = words.iter().map(|word| word.to_string_lossy().into()).collect();
            if let Some(failure) = removed::explain(&words) {
                return Err(failure.into());
            }
            let text = error.render().to_string();
            let text = match text.strip_prefix("error: ") {
                Some(error) => error.to_owned(),
                None => format!("a subcommand is needed\n\n{text}"),
            };
            Err(Failure::new(Code::Usage, without_secrets(&text)).into())
        }
    }
}

/// Go programs take a command's flags anywhere, even before its name. clap wants them after it.
/// Returns the subcommands' names, and all other words.
pub fn split(root: &Command, words: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let (mut command, mut names, mut rest) = (root, Vec::new(), Vec::new());
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        if let Some(subcommand) = command.find_subcommand(&text) {
            command = subcommand;
            names.push(word);
            continue;
        }
        // A custom addon's name is not known before the file is read.
        if names == ["init", "phase", "addon"] && !text.starts_with('-') && text != "help" {
            names.push("manifests".into());
        }
        rest.push(word);
        if text == "--" || !text.starts_with('-') {
            break;
        }
        if takes_next_word(root, &text) || takes_next_word(command, &text) {
            rest.extend(words.next());
        }
    }
    (names, rest.into_iter().chain(words).collect())
}

fn takes_next_word(command: &Command, flag: &str) -> bool {
    let is_named = |arg: &&Arg| {
        arg.get_long().is_some_and(|long| flag.strip_prefix("--") == Some(long))
            || arg.get_short().is_some_and(|short| flag == format!("-{short}"))
    };
    match command.get_arguments().find(is_named) {
        Some(arg) => !arg.is_require_equals_set() && arg.get_action().takes_values(),
        None => command.get_subcommands().any(|inner| takes_next_word(inner, flag)),
    }
}

/// clap quotes the word it stumbled over, and a token or key in the wrong place is such a word.
fn without_secrets(text: &str) -> String {
    const SHORTEST_SECRET: usize = 16;
    let parts = text.split_inclusive(|letter: char| !letter.is_ascii_alphanumeric());
    let mut after_dot = false;
    let mask = |part: &str| {
        let word = part.trim_end_matches(|letter: char| !letter.is_ascii_alphanumeric());
        let is_key = word.chars().all(|letter| letter.is_ascii_hexdigit());
        let is_secret = word.len() >= SHORTEST_SECRET && (after_dot || is_key);
        after_dot = part.ends_with('.');
        if is_secret { part.replacen(word, "<withheld>", 1) } else { part.to_owned() }
    };
    parts.map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{flags, root};

    fn invocation(line: &str) -> Result<Arguments> {
        match parse(
            root("kubestrap"),
            split(&root("kubestrap"), line.split(' ').map(Into::into).collect()),
        )? {
            Parsed::Command(arguments) => Ok(arguments),
            Parsed::Text(text) => panic!("{text}"),
        }
    }

    #[test]
    fn flags_may_stand_before_between_or_after_subcommands() {
        for line in [
            "init phase certs all --config phase --dry-run",
            "--config phase init --dry-run phase certs all",
            "-v 5 init phase --config=phase certs --dry-run=true all",
        ] {
            let arguments = invocation(line).unwrap();
            assert_eq!(arguments.words, ["init", "phase", "certs", "all"], "{line}");
            assert_eq!(arguments.text(flags::CONFIG), Some("phase"), "{line}");
            assert!(arguments.is_on(flags::DRY_RUN), "{line}");
        }
    }

    #[test]
    fn lists_add_up_and_the_last_single_value_wins() {
        let arguments =
            invocation("init --skip-phases a,b --skip-phases=c --dry-run --dry-run=false").unwrap();
        assert_eq!(arguments.list(flags::SKIP_PHASES).unwrap(), ["a", "b", "c"]);
        assert_eq!(arguments.switch(flags::DRY_RUN), Some(false));
    }

    #[test]
    fn a_misplaced_token_is_not_repeated() {
        let error =
            invocation("join 192.0.2.1:6443 abcdef.0123456789wxyzab").err().unwrap().to_string();
        assert!(error.contains("abcdef.<withheld>") && !error.contains("wxyz"), "{error}");
    }
}
