//! `config schema`.

use anyhow::Result;
use clap::Command;

use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::config;

pub fn command() -> Command {
    flag::command("schema", "Print a JSON Schema of configuration files, for editors", &[]).example(
        "Save the schema for your editor's YAML plugin",
        "config schema > kubestrap.schema.json",
    )
}

pub fn run(invocation: &Invocation) -> Result<()> {
    invocation.events.output(serde_json::to_string_pretty(&config::schema())?);
    Ok(())
}
