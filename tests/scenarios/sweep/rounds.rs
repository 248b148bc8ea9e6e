//! Taking one command through its chains of cuts, until every cut has hit.

use std::collections::VecDeque;

use serde_json::Value;

use super::interruption::{Interruption, document};
use super::plan::Chain;
use crate::harness::{Host, TIMEOUT, eventually};

/// How often in a row a cut may miss before the sweep gives up.
const MISS_LIMIT: usize = 6;

pub struct Sweep<'a> {
    host: &'a Host<'a>,
    command: &'a str,
    chains: VecDeque<Chain>,
    /// A control plane from which to look at the Lease.
    observer: Option<&'a Host<'a>>,
    other_command: Option<&'a str>,
    abandons: bool,
    hits: usize,
    misses_in_a_row: usize,
}

/// What has just happened, while the command is unfinished.
pub enum After<'a> {
    Cut(&'a Interruption),
    OtherCommand,
}

impl<'a> Sweep<'a> {
    pub fn new(host: &'a Host<'a>, command: &'a str, chains: Vec<Chain>) -> Self {
        Self {
            host,
            command,
            chains: chains.into(),
            observer: None,
            other_command: None,
            abandons: false,
            hits: 0,
            misses_in_a_row: 0,
        }
    }

    pub fn watching_the_lease_from(self, observer: &'a Host<'a>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Some chains are followed by this. If it refuses, the way out is the command that was cut.
    pub fn followed_by(self, other_command: &'a str) -> Self {
        Self { other_command: Some(other_command), ..self }
    }

    /// Makes `abandon` the way out.
    pub fn abandoning(self) -> Self {
        Self { abandons: true, ..self }
    }

    pub fn has_cuts(&self) -> bool {
        !self.chains.is_empty()
    }

    /// The interruptions that have hit a running command.
    pub fn hits(&self) -> usize {
        self.hits
    }

    pub fn into_remaining(self) -> Vec<Chain> {
        self.chains.into()
    }

    /// Makes the next chain's cuts, if any are left, and lets the command finish. Returns its result.
    pub fn round(&mut self, mut between: impl FnMut(After)) -> Value {
        let finished = self.chains.pop_front().and_then(|chain| self.cut(chain, &mut between));
        let result = finished.unwrap_or_else(|| self.host.json(self.command));
        self.assert_lease_released();
        result
    }

    /// Returns the result if the command finished all the same. The cuts that are left over then
    /// wait for the next round.
    fn cut(&mut self, mut chain: Chain, between: &mut impl FnMut(After)) -> Option<Value> {
        let (mut was_killed, mut is_resumed) = (false, false);
        while !chain.cuts.is_empty() {
            let cut = chain.cuts[0].clone();
            // A run cannot be blamed for a killed one's Lease, unless it got as far as taking over.
            let inherits_lease = was_killed && !cut.means.is_abrupt() && self.may_hold_lease();
            let run = cut.interrupt(self.host, self.command);
            let remark = if run.hit { "" } else { " (too late; to be tried again)" };
            println!("{} on {}: {cut:?}{remark}", self.name(), self.host.name());
            if run.hit {
                chain.cuts.remove(0);
                self.hits += 1;
                self.misses_in_a_row = 0;
            } else {
                self.misses_in_a_row += 1;
                assert!(self.misses_in_a_row < MISS_LIMIT, "{cut:?} never hits {}", self.name());
                // A resumed run may only have had less to do.
                if !is_resumed {
                    chain.cuts[0].advance();
                }
            }
            if run.succeeded() {
                if !chain.cuts.is_empty() {
                    self.chains.push_front(chain);
                } else if let Some(next) = self.chains.front_mut() {
                    next.then_other_command |= chain.then_other_command;
                }
                return Some(run.result);
            }
            if cut.means.is_abrupt() {
                was_killed = true;
            } else if !inherits_lease || run.result["error"]["outcome"] == "rolled-back" {
                self.assert_lease_released();
            }
            between(After::Cut(&cut));
            is_resumed = true;
        }
        if let Some(other) = self.other_command.filter(|_| chain.then_other_command) {
            self.run_other(other);
            between(After::OtherCommand);
        }
        None
    }

    /// It must succeed, or refuse and name a way out after which it does.
    fn run_other(&self, other: &str) {
        // After a power cut, it could otherwise refuse only because the node is still booting.
        if let Some(observer) = self.observer {
            observer.await_kubectl("get --raw /readyz", "ok");
        }
        let outcome = self.host.run(&format!("{other} -o json"));
        println!(
            "{} on {}: then another command, exit {:?}",
            self.name(),
            self.host.name(),
            outcome.code
        );
        if outcome.code == Some(0) {
            return;
        }
        let error = document(&outcome.exits(2))["error"].to_string();
        let (named, way_out) = if self.abandons {
            ("kubestrap abandon".to_owned(), "kubestrap abandon --yes")
        } else {
            (format!("kubestrap {}", self.name()), self.command)
        };
        assert!(error.contains(&named), "`{other}` does not name `{named}`: {error}");
        self.host.sh(way_out);
        self.host.sh(other);
    }

    fn may_hold_lease(&self) -> bool {
        self.observer.is_some_and(|observer| observer.lease_holder() != Ok(String::new()))
    }

    fn assert_lease_released(&self) {
        if let Some(observer) = self.observer {
            let holder = eventually("the API answers", TIMEOUT, || observer.lease_holder());
            assert_ne!(holder, self.host.name(), "{} kept the Lease", self.name());
        }
    }

    /// The command's first word, since a join's further ones are secrets.
    fn name(&self) -> &str {
        self.command.split(' ').nth(1).expect("a command")
    }
}
