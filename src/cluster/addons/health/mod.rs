//! Whether an addon is ready, and waiting until it is.

mod rollout;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail};
use derive_more::Display;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::images;
use crate::io::kube::{Cluster, ObjectId};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure, Report};
use crate::report::text::quote_log;
use rollout::{FaultKind, NodeView, PodFault, WORKLOADS};

/// A container without a probe counts as ready until it exits.
const PROVING_TIME: Duration = Duration::from_secs(3);
/// The kubelet has tried three times by then.
const LONGEST_START_FAULT: Duration = Duration::from_secs(40);
/// A program may exit a few times while something that it needs is starting.
const MOST_RESTARTS: i32 = 3;
/// For a kubelet to notice a network plugin.
const LONGEST_NETWORK_DELAY: Duration = Duration::from_secs(30);
const POLL_PAUSE: Duration = Duration::from_millis(300);
const LOG_LINES: usize = 5;

/// The better ones come first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Health {
    #[default]
    Ready,
    /// No node takes its Pods, or none has a Pod network.
    NoNode,
    Starting,
    Failing,
}

#[derive(Default)]
pub struct Observation {
    pub health: Health,
    /// Why it is not ready.
    pub problem: Option<String>,
    /// The tag of its first container's image.
    pub version: Option<String>,
    /// With its namespace, of the Pod that was made last.
    fault: Option<(String, PodFault)>,
    is_lasting: bool,
    progress: i64,
    has_workloads: bool,
    /// It may be a network plugin that no node has taken up yet.
    may_bring_network: bool,
}

/// An object that is gone does not count here.
pub async fn observe(cluster: &Cluster, ids: &[ObjectId]) -> Result<Observation> {
    let has_status = |id: &&ObjectId| {
        WORKLOADS.contains(&id.kind.as_str()) || id.kind == "APIService" || !id.is_built_in()
    };
    let objects = try_join_all(ids.iter().filter(has_status).map(|id| cluster.get_any(id))).await?;
    let objects: Vec<_> = objects.into_iter().flatten().collect();
    let is_workload = |live: &Value| WORKLOADS.iter().any(|kind| live["kind"] == *kind);
    let workloads: Vec<_> = objects.iter().filter(|it| is_workload(it)).collect();
    let mut seen = Observation {
        version: images::of(workloads.iter().copied())
            .first()
            .and_then(|it| images::tag(it))
            .map(String::from),
        progress: objects.iter().map(rollout::progress).sum(),
        has_workloads: !workloads.is_empty(),
        ..Observation::default()
    };
    let nodes = match seen.has_workloads {
        true => cluster.list_as("", &[], NodeView::of).await?,
        false => Vec::new(),
    };
    let is_agent = |live: &&Value| {
        live["kind"] == "DaemonSet" && rollout::pod_spec(live)["hostNetwork"] == true
    };
    seen.may_bring_network = workloads.iter().any(is_agent) && !nodes.iter().any(|it| it.is_ready);
    for live in objects.iter().filter(|it| is_workload(it)) {
        let Some(lack) = rollout::shortfall(live, &nodes) else { continue };
        let health =
            if rollout::has_a_node(live, &nodes) { Health::Starting } else { Health::NoNode };
        seen.examine(cluster, live, health, lack).await?;
    }
    let runs_nowhere = |live: &&Value| live["status"]["desiredNumberScheduled"] == 0;
    if seen.has_workloads && workloads.iter().all(runs_nowhere) {
        seen.worsen(Health::NoNode, "no node takes its Pods".to_owned());
    }
    // The other objects wait for the Pods, and would only hide why those do not run.
    if seen.health == Health::Ready
        && let Some((live, lack)) =
            objects.iter().find_map(|it| Some((it, rollout::shortfall(it, &nodes)?)))
    {
        seen.worsen(Health::Starting, format!("{}: {lack}", ObjectId::of(live)?));
    }
    Ok(seen)
}

/// The first of these Jobs and Pods that no node would run.
pub async fn without_a_node(cluster: &Cluster, workloads: &[Value]) -> Result<Option<ObjectId>> {
    if workloads.is_empty() || cluster.is_dry_run() {
        return Ok(None);
    }
    let nodes = cluster.list_as("", &[], NodeView::of).await?;
    workloads.iter().find(|it| !rollout::has_a_node(it, &nodes)).map(ObjectId::of).transpose()
}

impl Observation {
    async fn examine(
        &mut self,
        cluster: &Cluster,
        live: &Value,
        health: Health,
        lack: String,
    ) -> Result<()> {
        let id = ObjectId::of(live)?;
        if health == Health::NoNode {
            self.worsen(
                health,
                format!("{id} waits for a node that takes its Pods and has a Pod network"),
            );
        } else if let Some(why) = rollout::condition(live, "Failed", "True") {
            self.is_lasting = true;
            self.worsen(Health::Failing, format!("{id} has failed: {why}"));
        } else if let Some(fault) = newest_fault(cluster, &id, live).await? {
            let health =
                if fault.kind == FaultKind::Unscheduled { health } else { Health::Failing };
            if self.worsen(health, format!("{id}: Pod {}: {}", fault.pod, fault.text))
                && rollout::has_new_pods(live)
            {
                self.fault = Some((id.namespace.unwrap_or_default(), fault));
            }
        } else {
            self.worsen(health, format!("{id}: {lack}"));
        }
        Ok(())
    }

    /// Returns whether it is the worst so far.
    fn worsen(&mut self, health: Health, problem: String) -> bool {
        let is_worst = health > self.health;
        if is_worst {
            (self.health, self.problem) = (health, Some(problem));
        }
        is_worst
    }
}

/// Older Pods may be the very ones that a change is replacing.
async fn newest_fault(cluster: &Cluster, id: &ObjectId, live: &Value) -> Result<Option<PodFault>> {
    if id.kind == "Pod" {
        return Ok(rollout::fault_of(&serde_json::from_value(live.clone())?));
    }
    let labels = live["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels: Vec<_> =
        labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    if labels.is_empty() {
        return Ok(None);
    }
    let summary = |pod: Pod| (pod.metadata.creation_timestamp.clone(), rollout::fault_of(&pod));
    let namespace = id.namespace.as_deref().unwrap_or_default();
    let pods = cluster.list_as(namespace, &[("labelSelector", &labels.join(","))], summary).await?;
    let newest = pods.into_iter().max_by_key(|(made, fault)| (made.clone(), fault.is_some()));
    Ok(newest.and_then(|(_, fault)| fault))
}

/// Ends with `Ready` or `NoNode`. It fails once nothing has moved for `limit`, so a rollout over many
/// nodes may take longer. `hide` gets each text that comes from the cluster.
pub async fn wait(
    cluster: &Cluster,
    name: &str,
    ids: &[ObjectId],
    limit: Duration,
    hide: &dyn Fn(&str) -> String,
) -> Result<Observation> {
    let mut watch = Watch::default();
    loop {
        let poll = async || {
            sleep(POLL_PAUSE).await;
            let seen = observe(cluster, ids).await?;
            let problem = hide(seen.problem.as_deref().unwrap_or("it has just started"));
            if watch.gives_up(&seen) {
                let log = watch.last_log(cluster, hide).await;
                bail!(Failure::new(
                    Code::ComponentFailed,
                    format!("addon {name} does not start: {problem}{log}")
                ));
            }
            Ok(if watch.is_settled(&seen) {
                PollResult::Ready(Some(seen))
            } else if watch.has_moved_on(&seen) {
                PollResult::Ready(None)
            } else {
                PollResult::Pending(problem)
            })
        };
        let limit = limit.max(2 * PROVING_TIME);
        match Wait::new(cluster.events(), format!("addon {name}"), limit).until(poll).await {
            Ok(Some(seen)) => return Ok(seen),
            Ok(None) => {}
            Err(error) => {
                let Report { cause: Code::Timeout, message, .. } = Report::from(&error) else {
                    return Err(error);
                };
                bail!(Failure::new(Code::Timeout, message + &watch.last_log(cluster, hide).await));
            }
        }
    }
}

#[derive(Default)]
struct Watch {
    ready_since: Option<Instant>,
    most_progress: i64,
    /// With its namespace.
    last_exit: Option<(String, PodFault)>,
    /// By Pod, when its fault was first seen, and as what.
    faults: HashMap<String, (Instant, FaultKind)>,
}

impl Watch {
    async fn last_log(&self, cluster: &Cluster, hide: &dyn Fn(&str) -> String) -> String {
        let Some((namespace, PodFault { pod, container, .. })) = &self.last_exit else {
            return String::new();
        };
        let log = cluster.log_tail(namespace, pod, container, LOG_LINES).await;
        quote_log(&Vec::from_iter(log.iter().map(|line| hide(line))))
    }

    fn gives_up(&mut self, seen: &Observation) -> bool {
        if let Some(fault) = &seen.fault {
            self.last_exit = matches!(fault.1.kind, FaultKind::Exit(_)).then(|| fault.clone());
        }
        let Some((_, fault)) =
            seen.fault.as_ref().filter(|(_, it)| it.kind != FaultKind::Unscheduled)
        else {
            return seen.is_lasting;
        };
        let (since, first) =
            *self.faults.entry(fault.pod.clone()).or_insert((Instant::now(), fault.kind));
        match (first, fault.kind) {
            (FaultKind::Exit(before), FaultKind::Exit(now)) => now - before >= MOST_RESTARTS,
            (_, FaultKind::Exit(now)) => now >= MOST_RESTARTS,
            (_, FaultKind::Start) => since.elapsed() >= LONGEST_START_FAULT,
            _ => true,
        }
    }

    fn has_moved_on(&mut self, seen: &Observation) -> bool {
        let has_moved = seen.progress > self.most_progress;
        self.most_progress = self.most_progress.max(seen.progress);
        // Waiting for the network is no fault of the addon's, so it does not use up the time.
        has_moved || seen.may_bring_network && seen.health <= Health::NoNode
    }

    fn is_settled(&mut self, seen: &Observation) -> bool {
        if seen.health > Health::NoNode {
            self.ready_since = None;
            return false;
        }
        let waited = self.ready_since.get_or_insert_with(Instant::now).elapsed();
        match seen.health {
            _ if seen.may_bring_network && seen.progress > 0 => waited >= LONGEST_NETWORK_DELAY,
            Health::Ready if seen.has_workloads => waited >= PROVING_TIME,
            _ => true,
        }
    }
}
