//! `doctor`.

use anyhow::{Result, bail};
use clap::Command;

use super::flags::FAIL_ON_DRIFT;
use super::phase_commands::whole_command;
use super::{Invocation, certs};
use crate::cluster::live_config::LiveConfig;
use crate::components::static_pods::Component;
use crate::config::{InitConfig, Kind, Sources};
use crate::io::host::paths;
use crate::node::preflight::Checks;
use crate::node::record::Record;
use crate::node::settings;
use crate::phases::doctor::{self, Doctor};
use crate::report::error::{Code, Failure};
use crate::workflow::{Context, Selection};

pub fn command() -> Command {
    whole_command(
        "doctor",
        "Check this node and the cluster, and say how to fix what is wrong",
        &[FAIL_ON_DRIFT],
        &doctor::workflow(),
    )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (host, mut checks) = (invocation.reader(), Checks::new(&invocation.host, &[]));
    checks.root();
    checks.finish()?;
    let is_control_plane = Component::ALL[1..].iter().any(|it| host.exists(it.manifest_path()));
    let is_begun = Record::load(&host).map_or(true, |it| it.in_progress.is_some());
    if !(is_control_plane || is_begun || host.exists(paths::KUBELET_KUBECONFIG)) {
        let step = "`kubestrap init phase preflight` checks whether it is fit to be";
        bail!(Failure::new(Code::Unhealthy, "this host is not part of a cluster").next_step(step));
    }
    let (config, cluster) = match LiveConfig::ask_briefly(&host).await {
        Ok(current) => (current.config, Ok(current.cluster)),
        Err(error) => (from_files(invocation).await.unwrap_or_default(), Err(format!("{error:#}"))),
    };
    let fails_on_drift = invocation.arguments.is_on(FAIL_ON_DRIFT);
    let input = Doctor { config, cluster, is_control_plane, fails_on_drift };
    doctor::workflow().run(&Context::new(host, Selection::default(), input)).await
}

async fn from_files(invocation: &Invocation) -> Result<InitConfig> {
    let (host, mut sources) = (&invocation.reader(), Sources::new());
    sources.accept_any_release();
    settings::add_documents(&mut sources, &Vec::new(), &settings::current_record(host)?);
    certs::settings::add_from_node(invocation, &mut sources).await?;
    settings::add_registration(&mut sources, host, Kind::Init)?;
    settings::detect_registration(&mut sources, &invocation.host, Kind::Init)?;
    Ok(sources.init()?.value)
}
