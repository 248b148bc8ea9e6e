//! The operator's changes to what is rendered, from a directory of files named as kubeadm names them.

mod file_name;
mod operations;
#[cfg(test)]
mod properties;
mod shape;
mod strategic;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use file_name::Target;
use file_name::{Format, Name};
use operations::Budget;

use crate::config::yaml::{self, Limits};
use crate::io::host::Host;
use crate::report::error::{Code, Failure};

/// Patches, or operations of `+json` ones, in one file. Each may walk the whole target.
const MOST_STEPS: usize = 1000;

/// In the order they apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Patches(Vec<Patch>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Patch {
    file: String,
    target: Target,
    format: Format,
    body: Value,
}

impl Patches {
    pub fn load(host: &Host, directory: Option<&Path>) -> Result<Self> {
        let mut patches = Self::default();
        if let Some(directory) = directory {
            if !host.is_directory(directory) {
                bail!(invalid(
                    directory.display(),
                    "the patches directory is missing or not a directory"
                ));
            }
            patches.add_directory(host, directory)?;
        }
        Ok(patches)
    }

    pub fn apply(&self, target: Target, document: &mut Value) -> Result<()> {
        let (mut last, mut budget) = (None, Budget::default());
        for patch in self.0.iter().filter(|patch| patch.target == target) {
            patch.apply(document, &mut budget).map_err(|error| invalid(&patch.file, error))?;
            last = Some(patch);
        }
        // Only the end result has to be sound: one patch may prepare for the next.
        if let Some(patch) = last {
            shape::check(target, document).map_err(|error| {
                let name = target.name();
                invalid(&patch.file, format!("this or an earlier patch breaks {name}: {error}"))
            })?;
        }
        Ok(())
    }

    fn add_directory(&mut self, host: &Host, directory: &Path) -> Result<()> {
        for path in host.list(directory)? {
            let skipped = match (host.is_directory(&path), path.is_symlink()) {
                (true, true) => Some("links to directories are not followed".to_owned()),
                (true, false) => self.add_directory(host, &path).map(|()| None)?,
                (false, _) => self.add_file(host, &path)?,
            };
            if let Some(reason) = skipped {
                let message = format!("{} is not used as a patch: {reason}", path.display());
                host.events().warn("patch-skipped", message);
            }
        }
        Ok(())
    }

    /// Returns the reason if the file is skipped.
    fn add_file(&mut self, host: &Host, path: &Path) -> Result<Option<String>> {
        let file = path.display().to_string();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (target, format) = match Name::read(&name) {
            Name::Patch(target, format) => (target, format),
            Name::Other(reason) => return Ok(Some(reason)),
            Name::Malformed(reason) => bail!(invalid(file, reason)),
        };
        let bytes = host.require(path).map_err(|error| invalid(&file, error.root_cause()))?;
        let documents = yaml::documents(&file, &bytes, Limits::CONFIGURATION)
            .map_err(|problems| Failure::new(Code::InvalidConfiguration, problems))?;
        let steps: usize = documents.iter().map(|body| body.as_array().map_or(1, Vec::len)).sum();
        if steps > MOST_STEPS {
            bail!(invalid(
                file,
                format!("holds more than the limit of {MOST_STEPS} patches or operations")
            ));
        }
        let count_before = self.0.len();
        for body in documents.into_iter().filter(|body| !body.is_null()) {
            let patch = Patch { file: file.clone(), target, format, body };
            patch.check().map_err(|error| invalid(&file, error))?;
            if format != Format::Json
                && let [first, more @ ..] = &shape::unknown_fields(target, &patch.body)[..]
            {
                let more = if more.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", more.len())
                };
                // The kubelet gains fields with every release, and a static Pod seldom needs a new one.
                if target != Target::KubeletConfiguration {
                    bail!(invalid(&file, format!("unknown field {first}{more}")).next_step(
                        "correct it; a `+json` patch can set a field that kubestrap does not know"
                    ));
                }
                let message = format!(
                    "{file}: unknown field {first}{more}; if it is misspelt, it has no effect"
                );
                host.events().warn("patch-unknown-field", message);
            }
            self.0.push(patch);
        }
        Ok((self.0.len() == count_before).then(|| "it is empty".to_owned()))
    }
}

impl Patch {
    fn check(&self) -> Result<()> {
        if self.format == Format::Json {
            ensure!(self.body.is_array(), "a `+json` patch is a list of operations");
            json_patch::Patch::deserialize(&self.body)?;
        } else {
            let hint = "a list of operations needs `+json` in the file's name";
            ensure!(self.body.is_object(), "this patch must be a mapping; {hint}");
        }
        Ok(())
    }

    fn apply(&self, document: &mut Value, budget: &mut Budget) -> Result<()> {
        match self.format {
            Format::Strategic => strategic::merge(document, &self.body)?,
            Format::Merge => json_patch::merge(document, &self.body),
            Format::Json => operations::apply(document, &self.body, budget)?,
        }
        Ok(())
    }
}

fn invalid(file: impl Display, problem: impl Display) -> Failure {
    Failure::new(Code::InvalidConfiguration, format!("{file}: {problem:#}"))
}
