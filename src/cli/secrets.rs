//! `secrets`.

use anyhow::Result;
use clap::Command;

use super::display::RESULT_FORMAT;
use super::flag::{self, group};
use super::help::Examples;
use super::{Invocation, procedure};
use crate::fleet::through;
use crate::phases::secrets_status;

pub fn command() -> Command {
    let members = [
        procedure::command(
            "encrypt",
            "Encrypt every Secret in etcd, while the cluster serves",
            &[],
        )
        .example("On all control-plane nodes, over SSH", "secrets encrypt --config cluster.yaml")
        .example("On the only control-plane node", "secrets encrypt"),
        procedure::command(
            "rotate-key",
            "Encrypt every Secret with a new key, and drop the old one",
            &[],
        )
        .example("See the stages first", "secrets rotate-key --config cluster.yaml --dry-run"),
        flag::command(
            "status",
            "Show which keys the Secrets in etcd need, and which the API servers have",
            &[procedure::INVENTORY, RESULT_FORMAT],
        )
        .example("On a control-plane node", "secrets status"),
    ];
    group("secrets", "Encrypt Secrets at rest, and rotate the key", members)
}

pub async fn status(invocation: &Invocation) -> Result<()> {
    invocation.events.result(&match procedure::file(invocation)? {
        Some(file) => {
            through::result_of(&invocation.host, &file.inventory, &["secrets", "status"], false)
                .await?
        }
        None => secrets_status::observe(&invocation.host).await?,
    });
    Ok(())
}
