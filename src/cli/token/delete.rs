//! `token delete`.

use anyhow::Result;
use clap::Command;

use super::{DRY_RUN, KUBECONFIG, connect};
use crate::cli::Invocation;
use crate::cli::flag::{self, operands};
use crate::cli::help::Examples;
use crate::cluster::tokens;

pub fn command() -> Command {
    let help = "Whole tokens, or their ids: the six characters before the dot";
    flag::command("delete", "Delete bootstrap tokens from the cluster", &[KUBECONFIG, DRY_RUN])
        .arg(operands("TOKEN", help).num_args(1..).required(true))
        .example("Delete a token by its id", "token delete k3x9qa")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let operands = invocation.arguments.operands();
    let ids = operands.iter().map(|text| tokens::id_of(text)).collect::<Result<Vec<_>>>()?;
    let connection = connect(invocation).await?;
    for id in ids {
        connection.delete(id).await?;
    }
    Ok(())
}
