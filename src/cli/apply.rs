//! `apply`.

use anyhow::Result;
use clap::{Arg, Command};

use super::Invocation;
use super::flag::Flag;
use super::flags::{CLUSTER_FILE, DELETE_ADDON_DATA, DRY_RUN, YES};
use super::help::Examples;
use super::phase_commands::whole_command;
use crate::fleet::ClusterFile;
use crate::fleet::apply::{self, Apply, Options};
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

const BUNDLE: Flag = Flag::one(
    "bundle",
    "FILE",
    "Give the hosts their images, kubelets and charts from this file of `bundle create`",
);
const KUBECONFIG_OUT: Flag =
    Flag::one("kubeconfig-out", "FILE", "Write the admin kubeconfig to this file");
const OVERWRITE: Flag =
    Flag::switch("overwrite-kubeconfig", "Replace the file of --kubeconfig-out if it differs");

pub fn command() -> Command {
    let about = "Build, grow, change or upgrade a whole cluster over SSH, as one file describes it";
    whole_command(
        "apply",
        about,
        &[BUNDLE, DELETE_ADDON_DATA, DRY_RUN, KUBECONFIG_OUT, OVERWRITE, YES],
        &apply::workflow(),
    )
    .arg(Arg::from(CLUSTER_FILE).required(true))
    .example("See what would be done", "apply --config cluster.yaml --dry-run")
    .example(
        "Do it, and fetch the kubeconfig",
        "apply --config cluster.yaml --kubeconfig-out admin.conf",
    )
    .example(
        "Where the hosts have no internet access",
        "apply --config cluster.yaml --bundle cluster.tar",
    )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let options = Options {
        is_confirmed: invocation.arguments.is_on(YES),
        kubeconfig: invocation
            .arguments
            .path(KUBECONFIG_OUT)
            .map(std::path::absolute)
            .transpose()?,
        bundle: invocation.arguments.path(BUNDLE),
        deletes_addon_data: invocation.arguments.is_on(DELETE_ADDON_DATA),
        overwrites_kubeconfig: invocation.arguments.is_on(OVERWRITE),
    };
    if options.overwrites_kubeconfig && options.kubeconfig.is_none() {
        return Err(
            Failure::new(Code::Usage, "--overwrite-kubeconfig needs --kubeconfig-out").into()
        );
    }
    let file = ClusterFile::load(&invocation.host, invocation.sources(&[])?)?;
    let host = invocation.host_or_dry_run()?;
    let input = Apply::new(&host, file, options).await?;
    apply::workflow().run(&Context::new(&host, input)).await
}
