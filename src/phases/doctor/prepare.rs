//! The configuration that doctor checks against: the cluster's, or else what the node's files tell.

use anyhow::{Result, bail};

use super::Doctor;
use crate::cluster::live_config::LiveConfig;
use crate::components::static_pods;
use crate::config::{InitConfig, Kind, Sources};
use crate::io::host::{Host, paths};
use crate::node::preflight::Checks;
use crate::node::record::Record;
use crate::node::settings;
use crate::report::error::{Code, Failure};

pub async fn prepare(host: &Host, fails_on_drift: bool) -> Result<Doctor> {
    Checks::require_root(host)?;
    let is_control_plane = static_pods::has_any_kubernetes_manifest(host);
    let is_begun = Record::load(host).map_or(true, |it| it.in_progress.is_some());
    if !(is_control_plane || is_begun || host.exists(paths::KUBELET_KUBECONFIG)) {
        let step =
            "run `kubestrap init phase preflight` to check whether this host can become a node";
        bail!(Failure::new(Code::Unhealthy, "this host is not part of a cluster").next_step(step));
    }
    let (config, cluster) = match LiveConfig::ask_briefly(host).await {
        Ok(current) => (current.config, Ok(current.cluster)),
        Err(error) => (from_files(host).await.unwrap_or_default(), Err(format!("{error:#}"))),
    };
    Ok(Doctor { config, cluster, is_control_plane, fails_on_drift })
}

async fn from_files(host: &Host) -> Result<InitConfig> {
    // An unusable record is a finding, not a reason to stop.
    let record = settings::current(host, Record::load(host).unwrap_or_default())?;
    let mut sources = Sources::new();
    sources.accept_any_release();
    settings::add_documents(&mut sources, &Vec::new(), &record);
    settings::add_from_manifest(&mut sources, host, false).await?;
    settings::add_registration(&mut sources, host, Kind::Init)?;
    settings::detect_registration(&mut sources, host, Kind::Init)?;
    Ok(sources.init()?.value)
}
