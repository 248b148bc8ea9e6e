//! `endpoint change`.

use anyhow::Result;
use clap::Command;

use super::flag::{Flag, group, operands};
use super::help::Examples;
use super::{Invocation, procedure};
use crate::cluster::operation::Request;
use crate::report::error::{Code, Failure};

pub const VIRTUAL_IP: Flag = Flag::switch(
    "virtual-ip",
    "Have the addon virtual-ip hold the new address. Without this, that addon is removed",
);

pub fn command() -> Command {
    let change = procedure::command(
        "change",
        "Give the cluster another controlPlaneEndpoint, or its first one",
        &[VIRTUAL_IP],
    )
    .arg(operands("ENDPOINT", "The new one, as host or host:port").required(true))
    .example(
        "Make room for more control-plane nodes",
        "endpoint change 192.0.2.100:6443 --virtual-ip",
    )
    .example(
        "Move all nodes to a load balancer",
        "endpoint change api.example.com:6443 --config cluster.yaml",
    );
    group("endpoint", "Change the address that nodes and users reach the API at", [change])
}

pub async fn change(invocation: &Invocation) -> Result<()> {
    let to = invocation
        .arguments
        .operands()
        .concat()
        .parse()
        .map_err(|error| Failure::new(Code::Usage, error))?;
    procedure::run(
        invocation,
        Request::ChangeEndpoint { to, virtual_ip: invocation.arguments.is_on(VIRTUAL_IP) },
    )
    .await
}
