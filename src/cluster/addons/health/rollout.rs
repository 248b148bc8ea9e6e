//! Whether one object is ready, and why a Pod is not: pure functions of what the API server says.

use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod, Taint};
use serde_json::Value;

use crate::cluster::nodes;
use crate::io::kube::ResourceExt;

pub const WORKLOADS: [&str; 5] = ["DaemonSet", "Deployment", "StatefulSet", "Job", "Pod"];

pub struct NodeView {
    pub is_ready: bool,
    /// A node may have one and not be Ready yet, as in the first seconds after it has registered.
    has_network: bool,
    /// Its kubelet does not report, so no Pod there is replaced or becomes ready.
    is_lost: bool,
    taints: Vec<Taint>,
}

/// Why a container does not run.
#[derive(Clone, Debug, PartialEq)]
pub struct PodFault {
    pub pod: String,
    pub container: String,
    pub kind: FaultKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// No retry can help.
    Lasting,
    /// Its image cannot be pulled, or the container cannot be made.
    Start,
    /// With the number of its restarts.
    Exit(i32),
    Unscheduled,
}

impl NodeView {
    pub fn of(node: Node) -> Self {
        let is_ready = nodes::is_ready(&node);
        let why_not_ready = nodes::ready_condition(&node)
            .filter(|it| it.status == "False")
            .and_then(|it| it.message.as_ref());
        let has_network = is_ready || why_not_ready.is_some_and(|it| !it.contains("network"));
        let mut taints = nodes::taints_of(&node).to_vec();
        // That one goes a moment after the node is Ready.
        taints.retain(|it| {
            it.effect != "PreferNoSchedule" && !(has_network && it.key.ends_with("/not-ready"))
        });
        Self { is_ready, has_network, is_lost: nodes::is_lost(&node), taints }
    }
}

/// What the object lacks, or `None` if it is ready. A kind without a status is always ready.
pub fn shortfall(live: &Value, nodes: &[NodeView]) -> Option<String> {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let strategy = &spec["updateStrategy"];
    let is_rolled_out = strategy["type"] != "OnDelete";
    let (ready, needed, updated, to_update) = match live["kind"].as_str()? {
        "Deployment" if spec["paused"] == true => return None,
        // As many as a rolling update keeps: a second replica may need a node that is yet to join.
        "Deployment" => {
            let spare = share(&spec["strategy"]["rollingUpdate"]["maxUnavailable"], replicas);
            let needed = (replicas - spare).max(replicas.min(1));
            (
                count("availableReplicas"),
                needed,
                count("updatedReplicas"),
                count("replicas").max(replicas),
            )
        }
        "DaemonSet" => {
            let (desired, lost) =
                (count("desiredNumberScheduled"), nodes.iter().filter(|it| it.is_lost).count());
            let needed = (desired - lost as i64).max(desired.min(1));
            (
                count("numberAvailable"),
                needed,
                count("updatedNumberScheduled"),
                if is_rolled_out { needed } else { 0 },
            )
        }
        "StatefulSet" => {
            let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            (
                count("readyReplicas"),
                replicas,
                count("updatedReplicas"),
                if is_rolled_out { replicas - held_back } else { 0 },
            )
        }
        "Job" => {
            return (spec["suspend"] != true && condition(live, "Complete", "True").is_none())
                .then(|| "it has not completed".to_owned());
        }
        "Pod" => {
            return (status["phase"] != "Succeeded" && condition(live, "Ready", "True").is_none())
                .then(|| "it is not ready".to_owned());
        }
        _ => {
            return ["Ready", "Available"].iter().find_map(|kind| {
                Some(format!("it is not {kind}: {}", condition(live, kind, "False")?))
            });
        }
    };
    if count("observedGeneration") < live["metadata"]["generation"].as_i64().unwrap_or(0) {
        Some("its controller has yet to see it".to_owned())
    } else if let Some(why) = condition(live, "ReplicaFailure", "True") {
        Some(why.to_owned())
    } else if updated < to_update {
        Some(format!("{updated} of {to_update} Pods are up to date"))
    } else {
        (ready < needed).then(|| format!("{ready} of {needed} Pods are ready"))
    }
}

/// It grows as a rollout goes on.
pub fn progress(live: &Value) -> i64 {
    let fields = [
        "updatedReplicas",
        "readyReplicas",
        "updatedNumberScheduled",
        "numberAvailable",
        "succeeded",
    ];
    fields.iter().filter_map(|field| live["status"][field].as_i64()).sum()
}

/// Whether the Pods that were made last are those of its present template.
pub fn has_new_pods(live: &Value) -> bool {
    let is_updated = ["updatedReplicas", "updatedNumberScheduled"]
        .iter()
        .any(|it| live["status"][it].as_i64() > Some(0));
    let is_seen = live["status"]["observedGeneration"] == live["metadata"]["generation"];
    is_updated && is_seen || live["kind"] == "Job" || live["kind"] == "Pod"
}

/// The message of that condition, if the object has it with that status.
pub fn condition<'a>(live: &'a Value, kind: &str, status: &str) -> Option<&'a str> {
    let mut conditions = live["status"]["conditions"].as_array()?.iter();
    let found = conditions.find(|it| it["type"] == kind && it["status"] == status)?;
    Some(found["message"].as_str().unwrap_or_default())
}

pub fn pod_spec(workload: &Value) -> &Value {
    workload["spec"].get("template").map_or(&workload["spec"], |template| &template["spec"])
}

/// Whether some node could run its Pods, as far as taints and the Pod network go.
pub fn has_a_node(workload: &Value, nodes: &[NodeView]) -> bool {
    let spec = pod_spec(workload);
    let is_tolerated = |taint: &Taint| {
        let mut tolerations = spec["tolerations"].as_array().into_iter().flatten();
        tolerations.any(|it| {
            let text = |field: &str| it[field].as_str().unwrap_or_default();
            ["", &taint.effect].contains(&text("effect"))
                && ["", &taint.key].contains(&text("key"))
                && (text("operator") == "Exists"
                    || text("value") == taint.value.as_deref().unwrap_or_default())
        })
    };
    // A DaemonSet's controller has counted the nodes that take its Pods.
    let is_placed = workload["kind"] == "DaemonSet" || spec["nodeName"].is_string();
    nodes.iter().any(|node| {
        (node.has_network || spec["hostNetwork"] == true)
            && (is_placed || node.taints.iter().all(is_tolerated))
    })
}

pub fn fault_of(pod: &Pod) -> Option<PodFault> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    let fault = |container: &str, (kind, text)| PodFault {
        pod: pod.name_any(),
        container: container.to_owned(),
        kind,
        text,
    };
    let mut containers =
        status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    if let Some(found) = containers.find_map(|it| Some(fault(&it.name, container_fault(it)?))) {
        return Some(found);
    }
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .find(|it| it.type_ == "PodScheduled" && it.status == "False")?;
    Some(fault("", (FaultKind::Unscheduled, unscheduled.message.clone()?)))
}

fn container_fault(status: &ContainerStatus) -> Option<(FaultKind, String)> {
    let state = status.state.as_ref().filter(|_| !status.ready)?;
    let waiting = state.waiting.as_ref();
    let reason = waiting.and_then(|it| it.reason.as_deref()).unwrap_or_default();
    let said =
        format!("{reason}: {}", waiting.and_then(|it| it.message.as_deref()).unwrap_or_default());
    let ended = state
        .terminated
        .as_ref()
        .or(status.last_state.as_ref().and_then(|it| it.terminated.as_ref()));
    match reason {
        "InvalidImageName" | "ErrImageNeverPull" => Some((FaultKind::Lasting, said)),
        "ErrImagePull"
        | "ImagePullBackOff"
        | "CreateContainerConfigError"
        | "CreateContainerError" => Some((FaultKind::Start, said)),
        _ => {
            let ended = ended.filter(|it| it.exit_code != 0 || reason == "CrashLoopBackOff")?;
            let why =
                ended.message.as_ref().filter(|_| ended.reason.as_deref() == Some("StartError"));
            let why = why.or(ended.reason.as_ref()).map_or("", String::as_str);
            let text =
                format!("container {} exits with code {} ({why})", status.name, ended.exit_code);
            Some((FaultKind::Exit(status.restart_count), text))
        }
    }
}

/// A number, or a percentage of `whole` that is rounded down.
fn share(value: &Value, whole: i64) -> i64 {
    let percent = value.as_str().and_then(|it| it.strip_suffix('%')?.parse::<i64>().ok());
    percent.map(|it| whole * it / 100).or(value.as_i64()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn node(ready: &str, taints: Value) -> NodeView {
        let (status, message) = ready.split_once(": ").unwrap_or((ready, "network not ready"));
        let conditions = json!([{"type": "Ready", "status": status, "message": message}]);
        NodeView::of(
            from_value(json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}))
                .unwrap(),
        )
    }

    #[test]
    fn a_workload_is_ready_once_its_new_pods_are() {
        let nodes = [node("True", json!([])), node("Unknown", json!([]))];
        let half = json!({"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": "50%"}}});
        for (kind, spec, status, expected) in [
            (
                "Deployment",
                json!({}),
                json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}),
                None,
            ),
            (
                "Deployment",
                json!({}),
                json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}),
                Some("1 of 2 Pods are up to date"),
            ),
            ("Deployment", json!({"replicas": 0}), json!({}), None),
            (
                "Deployment",
                half.clone(),
                json!({"replicas": 2, "updatedReplicas": 2, "availableReplicas": 1}),
                None,
            ),
            (
                "Deployment",
                half,
                json!({"replicas": 2, "updatedReplicas": 2}),
                Some("0 of 1 Pods are ready"),
            ),
            (
                "DaemonSet",
                json!({}),
                json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 1, "numberAvailable": 1}),
                None,
            ),
            (
                "DaemonSet",
                json!({}),
                json!({"desiredNumberScheduled": 1, "updatedNumberScheduled": 1}),
                Some("0 of 1 Pods are ready"),
            ),
            (
                "DaemonSet",
                json!({"updateStrategy": {"type": "OnDelete"}}),
                json!({"desiredNumberScheduled": 1, "numberAvailable": 1}),
                None,
            ),
            (
                "StatefulSet",
                json!({"replicas": 3}),
                json!({"readyReplicas": 3, "updatedReplicas": 1}),
                Some("1 of 3 Pods are up to date"),
            ),
            ("Job", json!({}), json!({}), Some("it has not completed")),
            (
                "Issuer",
                json!({}),
                json!({"conditions": [{"type": "Ready", "status": "False", "message": "no key"}]}),
                Some("it is not Ready: no key"),
            ),
            ("Issuer", json!({}), json!({}), None),
        ] {
            let live = json!({"kind": kind, "spec": spec, "status": status});
            assert_eq!(shortfall(&live, &nodes).as_deref(), expected, "{live}");
        }
        let unseen = json!({"kind": "DaemonSet", "metadata": {"generation": 1}});
        assert!(shortfall(&unseen, &nodes).is_some());
    }

    #[test]
    fn pods_need_a_node_whose_taints_they_tolerate_and_a_network_unless_they_use_the_hosts() {
        let taint = |key: &str| json!([{"key": key, "effect": "NoSchedule"}]);
        let (control_plane, no_network) =
            (taint("node-role.kubernetes.io/control-plane"), taint("node.kubernetes.io/not-ready"));
        let all = json!([{"operator": "Exists"}]);
        for (spec, node, expected) in [
            (json!({}), node("True", json!([])), true),
            (json!({}), node("True", no_network.clone()), true),
            (json!({}), node("False: CSINode is not yet initialized", no_network.clone()), true),
            (json!({}), node("False: container runtime network not ready", json!([])), false),
            (json!({}), node("Unknown: Kubelet stopped posting node status.", json!([])), false),
            (json!({}), node("True", control_plane.clone()), false),
            (json!({"tolerations": control_plane}), node("True", control_plane.clone()), true),
            (json!({"tolerations": all}), node("False", no_network.clone()), false),
            (json!({"tolerations": all, "hostNetwork": true}), node("False", no_network), true),
        ] {
            let workload = json!({"kind": "Deployment", "spec": {"template": {"spec": spec}}});
            assert_eq!(has_a_node(&workload, &[node]), expected, "{workload}");
        }
    }
}
