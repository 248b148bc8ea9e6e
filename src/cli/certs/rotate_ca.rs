//! `certs rotate-ca`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Command;

use crate::cli::flag::Flag;
use crate::cli::help::Examples;
use crate::cli::{Invocation, procedure};
use crate::cluster::operation::Request;

pub const ONLY: Flag = Flag::many(
    "only",
    "NAMES",
    "Which of ca, etcd-ca, front-proxy-ca and sa, the service-account key, to replace [default: all]",
);

pub fn command() -> Command {
    procedure::command(
        "rotate-ca",
        "Replace the CAs and the service-account key, while the cluster serves",
        &[ONLY],
    )
    .example(
        "See the stages, and what stops working",
        "certs rotate-ca --config cluster.yaml --dry-run",
    )
    .example("Replace etcd's CA alone", "certs rotate-ca --config cluster.yaml --only etcd-ca")
}

pub fn request(invocation: &Invocation) -> Result<Request> {
    let only: Result<BTreeSet<_>, _> =
        invocation.arguments.list(ONLY).unwrap_or_default().iter().map(|it| it.parse()).collect();
    Ok(Request::RotateCa { only: only?.into_iter().collect() })
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    procedure::run(invocation, request(invocation)?).await
}
