//! Command-line flags handed on to a component.

use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvalidValue, invalid};

/// One flag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display("--{name}={value}")]
pub struct Arg {
    /// The flag's name, without leading dashes.
    pub name: String,
    /// Its value, taken as text.
    #[serde(default)]
    pub value: String,
}

impl Arg {
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into() }
    }

    /// kubeadm hands a kubelet's flag to systemd as it is written, and systemd takes quotes and
    /// escapes away. A quote that is never closed is text, and so is a backslash before a letter or digit.
    pub fn remove_quotes(&mut self) {
        let (mut plain, mut open) = (String::new(), None);
        let mut chars = self.value.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\\' => plain.push(chars.next_if(|next| !next.is_alphanumeric()).unwrap_or(c)),
                '"' | '\'' if open.is_none() => open = Some(c),
                _ if open == Some(c) => open = None,
                _ => plain.push(c),
            }
        }
        if open.is_none() {
            self.value = plain;
        }
    }
}

/// Flags in the order given. A name may be repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = "extra-args"))]
pub struct ExtraArgs(pub Vec<Arg>);

impl ExtraArgs {
    /// The last value given for `name`, which is the one a Go program obeys.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().rfind(|arg| arg.name == name).map(|arg| arg.value.as_str())
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Arg> {
        self.0.iter()
    }
}

/// Reads `name=value,name=value`. A piece without `=` continues the value before it.
impl FromStr for ExtraArgs {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut args: Vec<Arg> = Vec::new();
        for piece in text.split(',').filter(|piece| !piece.is_empty()) {
            match (piece.split_once('='), args.last_mut()) {
                (Some((name, value)), _) => args.push(Arg::new(name.trim(), value.trim())),
                (None, Some(last)) => last.value.extend([",", piece]),
                (None, None) => {
                    return Err(invalid!("expected name=value pairs separated by commas"));
                }
            }
        }
        Ok(Self(args))
    }
}
