//! `virtual-ip`.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::display::RESULT_FORMAT;
use super::flag::{self, group, operands};
use super::help::Examples;
use crate::node::virtual_ip;
use crate::report::error::{Code, Failure};

pub fn command() -> Command {
    let api = flag::command(
        "check-api",
        "Exit 0 if this node's API server is ready. keepalived runs this",
        &[],
    )
    .example("See why this node does not take the address", "virtual-ip check-api");
    let free =
        flag::command("check-free", "Exit 0 if no machine answers at an address", &[RESULT_FORMAT])
            .arg(operands("ADDRESS:PORT", "The controlPlaneEndpoint to be").required(true))
            .example("Before init", "virtual-ip check-free 192.0.2.100:6443");
    group("virtual-ip", "The checks of the addon virtual-ip", [api, free])
}

pub async fn check_api(invocation: &Invocation) -> Result<()> {
    virtual_ip::require_ready_api_server(&invocation.host).await
}

pub async fn check_free(invocation: &Invocation) -> Result<()> {
    let text = invocation.arguments.operands().pop().unwrap_or_default();
    let endpoint = text.parse().map_err(|_| {
        Failure::new(Code::Usage, format!("{text:?} is not an IP address with a port"))
    })?;
    Ok(virtual_ip::require_free(&invocation.host, endpoint).await?)
}
