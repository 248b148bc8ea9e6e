//! `bundle status`, `bundle pin` and `bundle unpin`.

use anyhow::Result;
use clap::Command;

use crate::cli::Invocation;
use crate::cli::display::RESULT_FORMAT;
use crate::cli::flag::{self, operands};
use crate::cli::flags::CRI_SOCKET;
use crate::cli::help::Examples;
use crate::phases::bundle::on_host;
use crate::report::error::{Code, Failure};

pub fn commands() -> [Command; 3] {
    let command = |name, about: &str| flag::command(name, about, &[CRI_SOCKET, RESULT_FORMAT]);
    let images = operands("IMAGE", "The images' names").required(true).num_args(1..);
    [
        command("status", "Show the images and downloaded kubelets that this host has")
            .example("See what is pinned", "bundle status"),
        command("pin", "Keep the kubelet from deleting images of this host")
            .arg(images.clone())
            .example("Pin one that was pulled", "bundle pin registry.k8s.io/kube-proxy:v1.34.3"),
        command(
            "unpin",
            "Let the kubelet delete images that kubestrap has pinned, once they are unused",
        )
        .arg(images)
        .example("After an upgrade", "bundle unpin registry.k8s.io/kube-proxy:v1.33.4"),
    ]
}

pub async fn status(invocation: &Invocation) -> Result<()> {
    invocation.events.result(
        &on_host::status(&invocation.host, invocation.arguments.parsed(CRI_SOCKET)?).await?,
    );
    Ok(())
}

pub async fn set_pinned(invocation: &Invocation, is_pinned: bool) -> Result<()> {
    let names: Result<Vec<_>, _> =
        invocation.arguments.operands().iter().map(|it| it.parse()).collect();
    let (names, socket) = (
        names.map_err(|error| Failure::new(Code::Usage, error))?,
        invocation.arguments.parsed(CRI_SOCKET)?,
    );
    invocation
        .events
        .result(&on_host::set_pinned(&invocation.host, socket, &names, is_pinned).await?);
    Ok(())
}
