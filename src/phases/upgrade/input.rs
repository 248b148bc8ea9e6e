//! What the phases of an upgrade share, and how it follows from what was asked for and is stored.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use super::Context;
use crate::cluster::kubelets;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::versions::skew::Allowed;
use crate::components::kubelet::Baseline;
use crate::components::patches::Patches;
use crate::components::static_pods::Component;
use crate::config::release::Version;
use crate::config::{InitConfig, PullPolicy, Timeouts};
use crate::io::host::Host;
use crate::io::kube::Cluster;
use crate::node::record::Record;
use crate::node::{self, settings};
use crate::pki::KeyPool;
use crate::report::error::{Code, Failure};
use crate::report::redaction::Redaction;
use crate::rollout::Rollout;
use crate::rollout::etcd_guard::{self, Pulls};
use crate::rollout::manifests::{self, Change};
use crate::workflow::{Selection, Session};

/// What `apply` and `node` each take from their own section of UpgradeConfiguration.
pub struct Options {
    /// `None` follows the cluster.
    pub version: Option<Version>,
    pub print_config: bool,
    pub kubeconfig: Option<PathBuf>,
    pub patches_directory: Option<PathBuf>,
    pub timeouts: Timeouts,
    pub program: &'static str,
    /// `upgrade apply`, which moves the cluster's version. `upgrade node` follows it.
    pub leads: bool,
    pub asks_first: bool,
    pub allowed: Allowed,
    pub renew_certificates: bool,
    pub upgrade_etcd: bool,
    pub ignored_checks: Vec<String>,
    pub pull_policy: PullPolicy,
    pub pull_serially: bool,
    /// For the manifests that a dry run shows.
    pub diff_context: usize,
}

pub struct Upgrade {
    /// The stored configuration at the new version, with this node's facts and the timeouts.
    pub target: InitConfig,
    pub options: Options,
    pub patches: Patches,
    pub is_control_plane: bool,
    pub cluster: Cluster,
    pub rollout: Rc<Rollout>,
    pub keys: KeyPool,
    pub changes: OnceCell<Vec<Change>>,
}

impl Context {
    pub(super) fn node_name(&self) -> &str {
        &self.input.target.init.node_registration.name
    }

    /// What becomes of each manifest. Fails, before any change, if hand edits cannot be kept.
    pub(super) async fn changes(&self) -> Result<&[Change]> {
        self.input.changes.get_or_try_init(|| self.plan_changes()).await.map(Vec::as_slice)
    }

    pub(super) async fn kubelet_baseline(&self) -> Result<Baseline> {
        let earlier = kubelets::earlier_settings(&self.input.cluster).await?;
        Ok(Record::load(&self.host)?.kubelet_baseline(earlier))
    }

    async fn plan_changes(&self) -> Result<Vec<Change>> {
        let Upgrade { target, patches, options, .. } = &self.input;
        let recorded = Record::load(&self.host)?.manifests;
        let mut changes =
            manifests::plan(&self.host, &target.cluster, self.node_name(), &recorded, patches)?;
        let version = &target.cluster.kubernetes_version;
        let pulls = Pulls { policy: options.pull_policy, ignored_checks: &options.ignored_checks };
        if let Some(etcd) = changes.iter().position(|change| change.component == Component::Etcd) {
            if !options.upgrade_etcd {
                self.events.step("etcd is left as it is, as asked");
                changes.remove(etcd);
            } else if !etcd_guard::may_upgrade(&self.host, &mut changes[etcd], version, &pulls)
                .await?
            {
                changes.remove(etcd);
            }
        }
        manifests::accept_edits(&changes, &self.events)?;
        Ok(changes)
    }
}

pub async fn prepare(
    host: &Host,
    session: &Session,
    selection: &Selection,
    options: Options,
) -> Result<Upgrade> {
    if !selection.is_whole() {
        session.rollout.set_single_phase();
    }
    let patches = settings::patches(host, options.patches_directory.as_deref())?;
    let LiveConfig { cluster, config: mut target, is_control_plane, .. } =
        LiveConfig::read(host, options.kubeconfig.as_deref(), &options.timeouts).await?;
    let stored = target.cluster.kubernetes_version.clone();
    let running = node::version(host)?;
    if options.leads && !is_control_plane {
        bail!(Failure::new(Code::Usage, "this node is a worker").next_step(
            "run `upgrade apply` on a control-plane node, and then `upgrade node` here"
        ));
    }
    if !options.leads
        && let Some(running) =
            running.as_ref().filter(|running| running.upstream() > stored.upstream())
    {
        let message = format!(
            "this node runs {running}, but the cluster's configuration still says {stored}"
        );
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step(format!("finish `{} upgrade apply {running}` first", options.program))
        );
    }
    // The later phases of `apply`, run alone, follow what the control-plane phase has put in place.
    let in_place = running.filter(|running| options.leads && *running > stored);
    let version = options.version.clone().or(in_place).unwrap_or(stored);
    target.cluster = target.cluster.upgraded_to(&version);
    if options.print_config {
        let mut text = target.cluster.to_stored_yaml()?;
        Redaction::default().apply_to_text(&mut text);
        host.events().output(text);
    }
    Ok(Upgrade {
        keys: KeyPool::new(target.cluster.key_algorithm()),
        target,
        options,
        patches,
        is_control_plane,
        cluster,
        rollout: session.rollout.clone(),
        changes: OnceCell::new(),
    })
}
