//! `doctor`: what is wrong with this node and its cluster. It changes nothing and takes no lock.

mod addons;
mod certificates;
mod cluster;
mod etcd;
mod next_start;
mod objects;
mod this_node;

use std::fmt::Display;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::live_config::LiveConfig;
use crate::components::static_pods;
use crate::config::{InitConfig, Kind, Sources};
use crate::io::host::{Host, paths};
use crate::io::kube::Cluster;
use crate::node::preflight::{Checks, Finding, Severity};
use crate::node::record::Record;
use crate::node::settings;
use crate::report::error::{Code, Failure, Report};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Doctor {
    /// With the API down, only what this node's files tell.
    pub config: InitConfig,
    /// Or why the stored configuration could not be read.
    pub cluster: Result<Cluster, String>,
    pub is_control_plane: bool,
    /// Makes a problem of what departs from the stored configuration.
    pub fails_on_drift: bool,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DoctorResult {
    node: String,
    findings: Vec<Finding>,
}

type Context = crate::workflow::Context<Doctor>;

impl Context {
    fn fails(&self, check: &str, message: impl Display, next_step: impl Display) {
        self.adopt(Finding::failure(check, message).next_step(next_step));
    }

    fn warns(&self, check: &str, message: impl Display, next_step: impl Display) {
        self.adopt(Finding::warning(check, message).next_step(next_step));
    }

    fn drifts(&self, check: &str, message: impl Display, next_step: impl Display) {
        let finding = Finding::failure(check, message).next_step(next_step);
        self.adopt(finding.fatal_if(self.input.fails_on_drift));
    }

    /// Then nothing on a control-plane node answers, which needs no finding of its own.
    fn has_lost_its_address(&self) -> bool {
        self.has_found("Address") && self.input.is_control_plane && self.input.cluster.is_err()
    }

    fn adopt(&self, mut finding: Finding) {
        finding.next_step.get_or_insert_with(|| "fix that".to_owned());
        self.result().findings.push(finding);
    }

    fn has_found(&self, check: &str) -> bool {
        self.result().findings.iter().any(|it| it.check == check)
    }

    /// For a phase that restores something from settings which the cluster can no longer tell.
    fn phase_command(&self, phase: &str) -> String {
        match Record::load(&self.host).is_ok_and(|record| record.configuration.is_some()) {
            true => format!("`kubestrap init phase {phase}`"),
            false => format!(
                "`kubestrap init phase {phase} --config FILE` with the cluster's configuration"
            ),
        }
    }

    fn node_name(&self) -> &str {
        &self.input.config.init.node_registration.name
    }
}

/// What keeps a phase from looking is itself a finding, and the other phases still run.
fn examination(
    name: &'static str,
    about: &str,
    examine: impl AsyncFn(&Context) -> Result<()> + 'static,
) -> Phase<Doctor> {
    Phase::new(name, about, async move |context: &Context| {
        if let Err(error) = examine(context).await {
            let Report { message, next_step, .. } = Report::from(&error);
            if context.result().findings.iter().any(|it| it.message == message) {
                return Ok(());
            }
            context.fails(
                "Unchecked",
                format!("cannot finish checking {name}: {message}"),
                next_step.unwrap_or("fix that, and run `kubestrap doctor` again".to_owned()),
            );
        }
        Ok(())
    })
}

pub fn workflow() -> Workflow<Doctor> {
    let on_a_worker =
        |context: &Context| (!context.input.is_control_plane).then_some("this node is a worker");
    let without_api =
        |context: &Context| context.input.cluster.is_err().then_some("the API does not answer");
    let without_address = |context: &Context| {
        context.has_lost_its_address().then_some("this host has lost the node's address")
    };
    Workflow::new(vec![
        examination(
            "node",
            "Check the runtime, the Pod network, the kubelet, the disks and unfinished operations",
            this_node::host,
        ),
        examination(
            "next-start",
            "Check the units, flags and files that a restart depends on",
            next_start::examine,
        ),
        examination("certificates", "Check when the certificates expire", certificates::expiry),
        examination("components", "Check this node's static Pods", this_node::components)
            .unless(on_a_worker)
            .unless(without_address),
        examination("etcd", "Check etcd's members, quorum and alarms", etcd::members)
            .unless(on_a_worker)
            .unless(without_address)
            .unless(|context| context.has_found("Removed").then_some("this node is no member")),
        examination("cluster", "Check the API, the Nodes and their versions", cluster::nodes)
            .unless(without_address),
        examination(
            "drift",
            "Compare manifests, certificate names and kubelet settings with the stored configuration",
            cluster::drift,
        )
        .unless(without_api)
.unless(|context| context.has_found("Operation").then_some("an operation is changing the nodes")),
 examination("snapshots", "Check that the scheduled snapshots are taken", this_node::snapshots).unless(on_a_worker),
        examination(
            "objects",
            "Check the permissions and ConfigMaps that init has made",
            objects::of_init,
        )
        .unless(on_a_worker)
        .unless(without_api),
        examination("addons", "Check that the listed addons are installed, ready and unedited", addons::examine)
            .unless(on_a_worker)
            .unless(without_api),
    ])
}

impl DoctorResult {
    fn problems(&self) -> usize {
        self.findings.iter().filter(|it| it.severity == Severity::Failure).count()
    }
}

impl CommandResult for DoctorResult {
    const IS_PROSE: bool = true;

    fn text(&self) -> Option<String> {
        let mut lines = Vec::new();
        for Finding { check, severity, message, next_step } in &self.findings {
            let label = if *severity == Severity::Failure { "PROBLEM" } else { "WARNING" };
            let message = message.replace('\n', "\n  ");
            let next_step = next_step.as_deref().unwrap_or_default();
            lines.push(format!("{label} [{check}] {message}\n  next: {next_step}"));
        }
        if self.findings.is_empty() {
            lines.push(format!("No problems found on {}.", self.node));
        } else if self.problems() == 0 {
            lines.push(format!("Nothing worse than warnings on {}.", self.node));
        }
        Some(lines.join("\n"))
    }
}

impl CommandInput for Doctor {
    type Result = DoctorResult;

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        context.result().node = context.node_name().to_owned();
        outcome?;
        let message = match context.result().problems() {
            0 => return Ok(()),
            1 => "found a problem".to_owned(),
            count => format!("found {count} problems; one may be the cause of others"),
        };
        bail!(Failure::new(Code::Unhealthy, message))
    }
}

/// The configuration to check against is the cluster's, or else what the node's files tell.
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
