//! The rules that types alone do not express.

mod addons;
mod cluster;
mod components;
mod inventory;
mod networking;
mod node;

use std::fmt::Display;
use std::path::Path;

use super::decoded::Decoded;
use super::problems::{Report, is_full};
use super::{Document, ExtraArgs};

pub use components::{kube_proxy, kubelet};
pub use networking::endpoint_against_cluster;
pub use node::discovery_is_given;

pub trait Validate: Document {
    /// Reports what is wrong, and settles what follows from other fields.
    fn validate(&mut self, checks: &mut Checks<'_>);
}

/// Files each finding under the place where its field was written.
pub struct Checks<'a> {
    written: &'a Decoded,
    report: &'a mut Report,
}

impl<'a> Checks<'a> {
    pub fn new(written: &'a Decoded, report: &'a mut Report) -> Self {
        Self { written, report }
    }

    /// An error wherever the value came from.
    fn refuse(&mut self, field: &str, message: impl Display) {
        if !is_full(&self.report.errors) {
            self.report.errors.push(self.written.problem(field, message));
        }
    }

    /// An error, unless the value is stored: a cluster that runs with it must stay manageable.
    fn error(&mut self, field: &str, message: impl Display) {
        if is_full(&self.report.errors) {
            return;
        }
        if !self.written.is_stored(field) {
            self.refuse(field, message);
        } else if !is_full(&self.report.warnings) {
            self.report.warnings.push(self.written.problem(field, message));
        }
    }

    /// A likely mistake. It is not repeated once the value is stored.
    fn warn(&mut self, field: &str, message: impl Display) {
        if !is_full(&self.report.warnings) && !self.written.is_stored(field) {
            self.report.warnings.push(self.written.problem(field, message));
        }
    }

    fn absolute(&mut self, field: &str, path: impl AsRef<Path>) {
        if !path.as_ref().is_absolute() {
            self.error(field, format!("{:?} must be an absolute path", path.as_ref()));
        }
    }

    fn extra_args(&mut self, field: &str, args: &ExtraArgs) {
        for (index, arg) in args.iter().enumerate() {
            if arg.name.is_empty() || arg.name.contains(|c: char| c == '=' || c.is_whitespace()) {
                self.error(
                    &format!("{field}[{index}].name"),
                    "must be a flag's name alone; its value goes in `value`",
                );
            }
        }
    }
}
