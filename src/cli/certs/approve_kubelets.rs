//! `certs approve-kubelets`.

use anyhow::{Result, bail};
use clap::Command;

use crate::cli::Invocation;
use crate::cli::flag::Flag;
use crate::cli::flags::DRY_RUN;
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::config::Kind;
use crate::fleet::through;
use crate::node;
use crate::phases::approve_kubelets::{self, ApproveKubelets};
use crate::phases::maintenance;
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

const HOSTS: Flag = Flag::one(
    "config",
    "FILE",
    "A file with the Inventory that lists each host's names [default: only this node is known]",
);
const WAIT: Flag = Flag::switch(
    "wait",
    "Go on until every listed node has its certificate, or a request that is refused",
);

pub fn command() -> Command {
    let about = "Approve the kubelets' requests for serving certificates whose names are listed for their hosts";
    whole_command("approve-kubelets", about, &[HOSTS, DRY_RUN, WAIT], &approve_kubelets::workflow())
        .example(
            "Over SSH, or on a control-plane node",
            "certs approve-kubelets --config cluster.yaml",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (sources, waits) = (invocation.sources(&[])?, invocation.arguments.is_on(WAIT));
    let inventory = invocation
        .arguments
        .text(HOSTS)
        .map(|_| sources.inventory())
        .transpose()?
        .map(|it| it.accept(&invocation.events));
    if inventory.is_some() && !sources.has(Kind::Inventory) {
        bail!(
            Failure::new(Code::InvalidConfiguration, "the file has no Inventory").next_step(
                "start from `kubestrap config view --inventory`, and check its addresses"
            )
        );
    }
    let host = invocation.host_or_dry_run()?;
    let hosts = match inventory {
        Some(inventory) if !node::is_control_plane(&invocation.reader()) => {
            let flags = [waits.then_some("--wait"), host.is_dry_run().then_some("--dry-run")];
            let approvals = through::approve_kubelets(
                &host,
                &inventory,
                &Vec::from_iter(flags.into_iter().flatten()),
            )
            .await?;
            invocation.events.result(&approvals);
            return Ok(());
        }
        Some(inventory) => inventory.hosts,
        None => approve_kubelets::only_this_node(&host)?,
    };
    let input = ApproveKubelets { api: maintenance::connect(&host, None).await?, hosts, waits };
    approve_kubelets::workflow().run(&Context::new(&host, input)).await
}
