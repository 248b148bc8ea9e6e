//! What must hold for the help of every command.

use clap::Command;

use super::visible;
use crate::cli::command_line::{Parsed, parse, split};
use crate::cli::{help, root};

/// Every command, with the words that call it.
fn commands(command: &Command, path: Vec<String>) -> Vec<(Vec<String>, Command)> {
    let mut all = vec![(path.clone(), command.clone())];
    for inner in visible(command) {
        all.extend(commands(inner, [&path[..], &[inner.get_name().to_owned()]].concat()));
    }
    all
}

fn parse_words(root: &Command, words: &[String]) -> anyhow::Result<Parsed> {
    parse(root.clone(), split(root, words.iter().map(Into::into).collect()))
}

#[test]
fn every_command_has_examples_that_call_it() {
    let root = root("kubestrap");
    for (path, command) in commands(&root, Vec::new()) {
        let examples = help::examples(&command);
        assert!(!examples.is_empty(), "{path:?} has no example");
        for example in examples {
            let mut words = shlex::split(&example.replace("\\\n", "")).unwrap();
            words.truncate(words.iter().position(|word| word == ">").unwrap_or(words.len()));
            assert_eq!(words.remove(0), "kubestrap", "{example}");
            let called = match parse_words(&root, &words) {
                Ok(Parsed::Command(called)) => called,
                Ok(Parsed::Text(_)) => panic!("{example} only prints a help"),
                Err(error) => panic!("{example}\n{error:#}"),
            };
            let is_group = command.is_subcommand_required_set();
            assert!(
                called.words == path || is_group && called.words.starts_with(&path),
                "{example}"
            );
            assert!(called.without_effect.is_empty(), "{example}");
        }
    }
}

#[test]
fn every_help_fits_80_columns() {
    let root = root("kubestrap");
    for (path, _) in commands(&root, Vec::new()) {
        let words = [path, vec!["--help".to_owned()]].concat();
        let Ok(Parsed::Text(text)) = parse_words(&root, &words) else { panic!("{words:?}") };
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }
}
