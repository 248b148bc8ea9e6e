//! Moving the workloads off a node, as far as their disruption budgets allow.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use tokio::time::Instant;

use super::marks::taints_of;
use crate::components::static_pods::{Component, MIRROR_ANNOTATION};
use crate::io::kube::{Cluster, ResourceExt, SYSTEM};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

/// A kubelet renews its Lease four times in the Lease's duration, which is this unless it says so.
const USUAL_LEASE_SECONDS: i32 = 40;
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// After that, a drain goes on without the controller manager.
const LONGEST_ELECTION: Duration = Duration::from_secs(45);
const OWN_CORDON: &str = "kubestrap.io/cordoned";

/// A Pod that a drain evicts.
struct EvictablePod {
    namespace: String,
    name: String,
    is_leaving: bool,
    /// Nothing will make it again.
    is_unmanaged: bool,
    has_empty_dir: bool,
}

/// What the operator allows to be lost with a node's Pods.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub empty_dir_data: bool,
    pub unmanaged_pods: bool,
    /// A Pod whose loss is not allowed stays on the node, and is no reason to stop.
    pub keeps_the_rest: bool,
}

impl EvictablePod {
    fn stays(&self, allowed: Losses) -> bool {
        let would_be_lost = self.losses(allowed).next().is_some();
        allowed.keeps_the_rest && would_be_lost && !self.is_leaving
    }

    /// Each loss that is not allowed, with the flag that would allow it.
    fn losses(&self, allowed: Losses) -> impl Iterator<Item = (&'static str, &'static str)> {
        let data = (self.has_empty_dir && !allowed.empty_dir_data)
            .then_some(("has data in an emptyDir", "--delete-emptydir-data"));
        let pod = (self.is_unmanaged && !allowed.unmanaged_pods)
            .then_some(("has no controller to make it again", "--delete-unmanaged-pods"));
        data.into_iter().chain(pod)
    }

    fn of(pod: Pod) -> Option<Self> {
        let owner = pod.owner_references().iter().find(|it| it.controller == Some(true));
        let is_mirror = pod.annotations().contains_key(MIRROR_ANNOTATION);
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        let has_ended = matches!(phase, Some("Succeeded" | "Failed"));
        let is_leaving = pod.metadata.deletion_timestamp.is_some();
        // An evicted Pod ends before its kubelet has let go of its volumes.
        if is_mirror || has_ended && !is_leaving || owner.is_some_and(|it| it.kind == "DaemonSet") {
            return None;
        }
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        Some(Self {
            has_empty_dir: volumes.any(|volume| volume.empty_dir.is_some()),
            is_unmanaged: owner.is_none(),
            is_leaving,
            namespace: pod.metadata.namespace?,
            name: pod.metadata.name?,
        })
    }
}

impl fmt::Display for EvictablePod {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

/// Returns a line for each loss that is allowed.
pub async fn refuse_losses(cluster: &Cluster, node: &str, allowed: Losses) -> Result<Vec<String>> {
    let pods = pods_to_evict(cluster, node).await?;
    let staying = pods.iter().filter(|pod| pod.stays(allowed)).map(|pod| format!("\n{pod}"));
    let lines: String = staying.collect();
    if !lines.is_empty() {
        let message = format!(
            "these Pods stay on {node}, since they or their emptyDir would be lost:{lines}"
        );
        cluster.events().warn("pods-kept", message);
    }
    check_losses(&pods, node, allowed)?;
    let mut losses = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.is_leaving && !pod.stays(allowed)) {
        losses.extend(pod.losses(Losses::default()).map(|(reason, _)| format!("{pod} {reason}")));
    }
    Ok(losses)
}

/// Who has cordoned a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cordon {
    Kubestrap,
    SomeoneElse,
}

impl Cordon {
    pub fn of(node: &Node) -> Option<Self> {
        node.spec.as_ref()?.unschedulable.filter(|it| *it)?;
        let is_ours = node.annotations().contains_key(OWN_CORDON);
        Some(if is_ours { Self::Kubestrap } else { Self::SomeoneElse })
    }
}

/// The `--owner` of the drain that has cordoned the node, or `true` if it had none.
pub fn cordon_owner(node: &Node) -> Option<&str> {
    Cordon::of(node).and(node.annotations().get(OWN_CORDON)).map(String::as_str)
}

/// A cordon that is there already stays whoever's it is.
async fn cordon(cluster: &Cluster, node: &str, owner: Option<&str>) -> Result<()> {
    change_cordon(cluster, node, "cordon", |node| {
        if Cordon::of(node).is_none() {
            node.spec.get_or_insert_default().unschedulable = Some(true);
            node.annotations_mut()
                .insert(OWN_CORDON.to_owned(), owner.unwrap_or("true").to_owned());
        }
    })
    .await
}

pub async fn uncordon(cluster: &Cluster, node: &str) -> Result<()> {
    change_cordon(cluster, node, "uncordon", |node| {
        node.spec.get_or_insert_default().unschedulable = None;
        if let Some(annotations) = &mut node.metadata.annotations {
            annotations.remove(OWN_CORDON);
        }
    })
    .await
}

async fn change_cordon(
    cluster: &Cluster,
    node: &str,
    verb: &str,
    change: impl Fn(&mut Node),
) -> Result<()> {
    if cluster.is_dry_run() {
        cluster.events().step(format!("would {verb} {node}"));
        return Ok(());
    }
    let edit = |node: &mut Node| {
        change(node);
        Ok(())
    };
    cluster.modify("", node, edit).await.map(drop)
}

fn check_losses(pods: &[EvictablePod], node: &str, allowed: Losses) -> Result<(), Failure> {
    let (mut lines, mut flags) = (String::new(), BTreeSet::new());
    for pod in pods.iter().filter(|pod| !pod.is_leaving && !pod.stays(allowed)) {
        for (reason, flag) in pod.losses(allowed) {
            lines += &format!("\n{pod} {reason}");
            flags.insert(flag);
        }
    }
    if flags.is_empty() {
        return Ok(());
    }
    let message = format!("draining {node} would lose these for good:{lines}");
    let step = format!("save what you need of them; then pass {}", Vec::from_iter(flags).join(" "));
    Err(Failure::new(Code::Preflight, message).next_step(step))
}

async fn pods_to_evict(cluster: &Cluster, node: &str) -> Result<Vec<EvictablePod>> {
    let selector = format!("spec.nodeName={node}");
    let pods = cluster.list_as("", &[("fieldSelector", &selector)], EvictablePod::of).await?;
    Ok(pods.into_iter().flatten().collect())
}

/// Returns false if the kubelet turned out to be dead, so that its Pods will never end.
pub async fn drain(
    cluster: &Cluster,
    node: &str,
    owner: Option<&str>,
    allowed: Losses,
    limit: Duration,
) -> Result<bool> {
    let was_cordoned = cluster.get::<Node>("", node).await?.as_ref().and_then(Cordon::of).is_some();
    cordon(cluster, node, owner).await?;
    await_controllers(cluster, node, was_cordoned).await?;
    let mut heartbeat = Heartbeat { renewed: None, seen: Instant::now() };
    let poll = async || {
        let mut blocked = Vec::new();
        // A Pod may have arrived since the operator was asked.
        let pods = pods_to_evict(cluster, node).await?;
        check_losses(&pods, node, allowed)?;
        for pod in pods.iter().filter(|pod| !pod.stays(allowed)) {
            let refusal = if pod.is_leaving {
                None
            } else {
                cluster.evict(&pod.namespace, &pod.name).await?
            };
            let reason = refusal.as_deref().unwrap_or("it is ending");
            blocked.push((refusal.is_none(), format!("{pod}: {reason}")));
        }
        let Some((_, first)) = blocked.iter().min().filter(|_| !cluster.is_dry_run()) else {
            return Ok(PollResult::Ready(true));
        };
        Ok(match heartbeat.has_stopped(cluster, node).await? {
            true => PollResult::Ready(false),
            false => PollResult::pending(format!("{} left; {first}", blocked.len())),
        })
    };
    Wait::new(cluster.events(), format!("the Pods to leave {node}"), limit)
        .next_step(format!(
            "make room or loosen the disruption budget, and run this again. \
             To use the node as before, run `kubestrap node uncordon {node}`"
        ))
        .until(poll)
        .await
}

/// A Pod that is evicted while the controller manager restarts stays in its Services after it has
/// ended. The taint that follows a cordon shows that the controllers are at work. After an
/// earlier cordon, only a renewal of their Lease does.
async fn await_controllers(cluster: &Cluster, node: &str, was_cordoned: bool) -> Result<()> {
    // There is none without leader election, and the caller may not be allowed to read it.
    let renewal = async || {
        cluster
            .get::<Lease>(SYSTEM, Component::ControllerManager.name())
            .await
            .ok()??
            .spec?
            .renew_time
    };
    let (started, earlier) = (Instant::now(), if was_cordoned { renewal().await } else { None });
    let poll = async || {
        let node = cluster.get::<Node>("", node).await?;
        let is_tainted =
            node.is_none_or(|it| taints_of(&it).iter().any(|it| it.key == CORDON_TAINT));
        let has_waited = started.elapsed() > LONGEST_ELECTION;
        let is_at_work = is_tainted && (earlier.is_none() || renewal().await > earlier);
        Ok(PollResult::ready_if(is_at_work || has_waited, "it gives no sign of being at work"))
    };
    Wait::new(cluster.events(), "the controller manager", LONGEST_ELECTION + cluster.timeout())
        .until_in_effect(poll)
        .await
}

/// A Node stays Ready for most of a minute after its machine has died. Going by our own clock, a
/// Lease that stands still tells sooner.
struct Heartbeat {
    renewed: Option<jiff::Timestamp>,
    seen: Instant,
}

impl Heartbeat {
    async fn has_stopped(&mut self, cluster: &Cluster, node: &str) -> Result<bool> {
        let lease = cluster.get::<Lease>("kube-node-lease", node).await?;
        let lease = lease.and_then(|it| it.spec).unwrap_or_default();
        let renewed = lease.renew_time.map(|time| time.0);
        if renewed != self.renewed {
            *self = Self { renewed, seen: Instant::now() };
        }
        let seconds = lease.lease_duration_seconds.unwrap_or(USUAL_LEASE_SECONDS);
        Ok(self.seen.elapsed().as_secs_f64() > f64::from(seconds) * 0.6)
    }
}
