//! `token`.

pub mod create;
pub mod delete;
pub mod generate;
pub mod list;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flag::{Flag, group};
use crate::io::host::paths;
use crate::phases::token::Connection;

const KUBECONFIG: Flag = Flag::one(
    "kubeconfig",
    "FILE",
    "The kubeconfig to reach the cluster with [default: $KUBECONFIG, ~/.kube/config or /etc/kubernetes/admin.conf]",
);
const DRY_RUN: Flag =
    Flag::switch("dry-run", "Change nothing: show what would be sent to the cluster");

pub fn command() -> Command {
    let members = [create::command(), list::command(), delete::command(), generate::command()];
    group("token", "Manage the bootstrap tokens that nodes join with", members)
        .args([KUBECONFIG, DRY_RUN])
}

async fn connect(invocation: &Invocation) -> Result<Connection> {
    let path =
        invocation.arguments.path(KUBECONFIG).unwrap_or_else(|| default_kubeconfig(invocation));
    Connection::open(&invocation.host, &path, invocation.arguments.is_on(DRY_RUN)).await
}

fn default_kubeconfig(invocation: &Invocation) -> PathBuf {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut candidates: Vec<_> =
        std::env::split_paths(&listed).filter(|path| path != Path::new("")).collect();
    // A mistyped KUBECONFIG must not lead to some other cluster.
    if candidates.is_empty() {
        candidates
            .extend(std::env::var_os("HOME").map(|home| Path::new(&home).join(".kube/config")));
        candidates.push(paths::ADMIN_KUBECONFIG.into());
    }
    let found = candidates.iter().find(|path| invocation.host.exists(path));
    found.or(candidates.last()).cloned().unwrap_or_default()
}
