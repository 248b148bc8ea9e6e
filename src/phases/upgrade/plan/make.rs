//! Gathering what a plan is made from.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{PlanInput, Planner, UpgradePlan};
use crate::cluster::live_config::LiveConfig;
use crate::cluster::stored_config;
use crate::cluster::versions::Survey;
use crate::cluster::versions::skew::Allowed;
use crate::components::patches::Patches;
use crate::config;
use crate::config::release::Version;
use crate::io::host::Host;
use crate::node::record::Record;
use crate::report::error::{Code, Failure};

pub struct PlanRequest {
    pub program: &'static str,
    pub asked: config::UpgradePlan,
    /// `None` asks which versions are possible.
    pub requested: Option<Version>,
    pub patches: Patches,
    /// Where the patches are, if they were given.
    pub directory: Option<PathBuf>,
}

pub fn require_admin(current: &LiveConfig) -> Result<()> {
    if !current.is_admin {
        let failure = Failure::new(Code::Usage, "a worker may not look at the other nodes");
        bail!(failure.next_step("run this on a control-plane node, or pass --kubeconfig"));
    }
    Ok(())
}

pub async fn make(host: &Host, current: LiveConfig, request: PlanRequest) -> Result<UpgradePlan> {
    let PlanRequest { program, asked, requested, patches, directory } = request;
    let LiveConfig { cluster, config, .. } = current;
    let input = PlanInput {
        program,
        survey: Survey::take(&cluster).await?,
        stored: config.cluster,
        own_node: config.init.node_registration.name,
        installed_kubelet: host.kubelet_version().await?,
        has_prepared_kubelet: crate::node::prepare::kubelet::is_ours(host),
        allowed: Allowed {
            experimental: asked.allow_experimental_upgrades,
            release_candidates: asked.allow_rc_upgrades,
            skew: false,
        },
        upgrade_etcd: asked.etcd_upgrade,
        ignored_checks: asked.ignore_preflight_errors,
        patches_directory: directory.map(|directory| directory.display().to_string()),
    };
    let planner = Planner {
        input,
        host,
        cluster: &cluster,
        addons: &stored_config::addon_list(&cluster).await?,
        patches: &patches,
        recorded: &Record::load(host)?.manifests,
    };
    Ok(UpgradePlan::new(planner.plan(requested).await?, program))
}
