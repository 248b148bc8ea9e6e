//! `addon list`.

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::display::RESULT_FORMAT;
use super::flag::{self, Flag, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CONFIG, KUBECONFIG};
use super::help::Examples;
use crate::config::Kind;
use crate::fleet::{self, ClusterFile};
use crate::node;
use crate::phases::addon_list;

const FAIL_ON_DRIFT: Flag = Flag::switch(
    "fail-on-drift",
    "Exit with 1 if an addon has drifted, or is only listed or only installed",
);

pub fn command() -> Command {
    let about = "Show the listed and the installed addons, with their version, health and drift";
    let list = flag::command(
        "list",
        about,
        &[ALLOW_UNKNOWN_FIELDS, CONFIG, FAIL_ON_DRIFT, KUBECONFIG, RESULT_FORMAT],
    )
    .example("On a control-plane node, go by the cluster's stored list", "addon list")
    .example(
        "Go by a file; with an Inventory, this works over SSH",
        "addon list --config cluster.yaml",
    );
    group("addon", "Inspect the cluster's addons", [list])
}

pub async fn list(invocation: &Invocation) -> Result<()> {
    let (host, kubeconfig, sources) =
        (&invocation.host, invocation.kubeconfig(), invocation.sources(&[])?);
    let result = if sources.has(Kind::Inventory)
        && kubeconfig.is_none()
        && !node::is_control_plane(&invocation.reader())
    {
        fleet::addons::list(host, &ClusterFile::load(host, sources)?).await?
    } else {
        let has_file = invocation.arguments.text(CONFIG).is_some();
        let cluster = has_file
            .then(|| sources.cluster())
            .transpose()?
            .map(|it| it.accept(&invocation.events));
        addon_list::observe(host, kubeconfig, cluster.and_then(|it| it.addons).as_deref()).await?
    };
    invocation.events.result(&result);
    if invocation.arguments.is_on(FAIL_ON_DRIFT) { result.require_no_drift() } else { Ok(()) }
}
