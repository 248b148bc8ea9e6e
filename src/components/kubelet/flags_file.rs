//! `kubeadm-flags.env`. systemd unquotes it twice: once as an environment file, and again when it
//! splits `$KUBELET_KUBEADM_ARGS` into the kubelet's arguments.

use anyhow::{Context, Result, bail};

use crate::config::Arg;
use crate::report::error::{Code, Failure};

pub(super) const SOCKET_FLAG: &str = "container-runtime-endpoint";
pub(super) const NAME_FLAG: &str = "hostname-override";
pub const PAUSE_FLAG: &str = "pod-infra-container-image";
/// We write these ourselves, so they are not among a node's extra arguments.
pub const DERIVED_FLAGS: [&str; 3] = [SOCKET_FLAG, NAME_FLAG, PAUSE_FLAG];
const ASSIGNMENT: &str = "KUBELET_KUBEADM_ARGS=";
/// What a backslash escapes between an environment file's double quotes.
const SPECIAL_IN_FILE: [char; 4] = ['"', '\\', '$', '`'];
const SPECIAL_IN_WORD: [char; 4] = [' ', '"', '\'', '\\'];

/// One line with no comment, which is all that kubeadm can read.
pub fn render(args: &[Arg]) -> Result<String> {
    let mut words = Vec::new();
    for arg in args {
        let word = arg.to_string();
        if word.contains(char::is_control) {
            let message = format!(
                "nodeRegistration.kubeletExtraArgs: {:?} holds a line break or another control \
                 character, which the kubelet's flags file cannot carry",
                arg.name
            );
            bail!(Failure::new(Code::InvalidConfiguration, message));
        }
        words.push(escape(&word, SPECIAL_IN_WORD));
    }
    Ok(format!("{ASSIGNMENT}\"{}\"\n", escape(&words.join(" "), SPECIAL_IN_FILE)))
}

/// `text` with other flags, keeping whatever else an operator put in the file.
pub fn replace(text: &str, args: &[Arg]) -> Result<String> {
    let (text, assignment) = (text.replace("\\\n", ""), render(args)?);
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    match lines.iter_mut().rfind(|line| line.trim().starts_with(ASSIGNMENT)) {
        Some(line) => *line = &assignment,
        None => lines.insert(0, &assignment),
    }
    Ok(lines.concat())
}

/// The flags as the kubelet receives them, also from a file that kubeadm or an operator wrote.
pub fn parse(text: &str) -> Result<Vec<Arg>> {
    let text = text.replace("\\\n", "");
    let value = text.lines().rev().find_map(|line| line.trim().strip_prefix(ASSIGNMENT));
    let value = value.with_context(|| format!("no line starts with {ASSIGNMENT}"))?;
    let mut words = split(&unquote(value.trim())?).into_iter().peekable();
    let mut args = Vec::new();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            bail!("a word after flag number {} is not a flag", args.len());
        }
        let flag = word.trim_start_matches('-');
        args.push(match flag.split_once('=') {
            Some((name, value)) => Arg::new(name, value),
            None => {
                let value = words.next_if(|next| !next.starts_with('-'));
                Arg::new(flag, value.as_deref().unwrap_or("true"))
            }
        });
    }
    Ok(args)
}

fn escape(text: &str, special: [char; 4]) -> String {
    let escaped = text.chars().map(|c| special.contains(&c).then_some('\\').into_iter().chain([c]));
    escaped.flatten().collect()
}

/// An environment file's value. Quotes count only until the first unquoted character.
fn unquote(value: &str) -> Result<String> {
    let mut text = String::new();
    let mut chars = value.chars().peekable();
    while let Some(quote) = chars.next_if(|c| matches!(c, '"' | '\'')) {
        loop {
            match chars.next().context("a quote is not closed on its line")? {
                c if c == quote => break,
                '\\' if quote == '"' => {
                    text.push(chars.next_if(|c| SPECIAL_IN_FILE.contains(c)).unwrap_or('\\'));
                }
                c => text.push(c),
            }
        }
    }
    while let Some(c) = chars.next() {
        text.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    Ok(text)
}

/// A variable's words. Unlike in a shell, a backslash escapes between single quotes too.
fn split(value: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match c {
            '\\' => word.extend(chars.next()),
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => word.push(c),
        }
    }
    words.extend(word);
    words
}
