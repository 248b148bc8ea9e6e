//! The Node object.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};

use crate::config::NodeRegistration;
use crate::io::host::Host;
use crate::io::kube::{Cluster, ResourceExt, meta};
use crate::io::wait::{PollResult, Wait};
use crate::node::health::KubeletWatch;

pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
const NO_BALANCER_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Waits until the kubelet has created the Node.
pub async fn await_registration(
    host: &Host,
    cluster: &Cluster,
    name: &str,
    limit: impl Into<Duration>,
) -> Result<Node> {
    let mut kubelet = KubeletWatch::new(host);
    let poll = async || {
        kubelet.check().await?;
        Ok(match cluster.get("", name).await? {
            Some(node) => PollResult::Ready(node),
            None if cluster.is_dry_run() => PollResult::Ready(
                cluster.assume(Node { metadata: meta("", name), ..Node::default() })?,
            ),
            None => PollResult::pending("there is no Node of that name yet"),
        })
    };
    Wait::new(host.events(), format!("the kubelet to register {name}"), limit)
        .next_step("see `journalctl -u kubelet`, and check that the kubelet goes by that name")
        .until(poll)
        .await
}

/// A Node stays Ready for a while after its kubelet is cut off. Its Lease shows at once that it is not.
pub async fn await_lease_renewal(cluster: &Cluster, name: &str, since: Timestamp) -> Result<()> {
    let poll = async || {
        let renewed =
            cluster.get::<Lease>("kube-node-lease", name).await?.and_then(|it| it.spec?.renew_time);
        Ok(PollResult::ready_if(
            renewed.is_some_and(|it| it.0 > since),
            "it has not renewed its Lease",
        ))
    };
    Wait::new(cluster.events(), "the kubelet to reach the API", cluster.timeout())
        .next_step("see `journalctl -u kubelet`")
        .until_in_effect(poll)
        .await
}

pub async fn mark_control_plane(
    cluster: &Cluster,
    registration: &NodeRegistration,
    earlier_taints: &[Taint],
) -> Result<()> {
    let wanted = control_plane_taints(registration);
    let mark = |node: &mut Node| {
        for label in [CONTROL_PLANE_LABEL, NO_BALANCER_LABEL] {
            node.labels_mut().insert(label.to_owned(), String::new());
        }
        if let Some(taints) = node.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
            taints.retain(|taint| wanted.contains(taint) || !earlier_taints.contains(taint));
        }
        for taint in &wanted {
            let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
            match taints.iter_mut().find(|old| old.key == taint.key && old.effect == taint.effect) {
                Some(old) => old.value = taint.value.clone(),
                None => taints.push(taint.clone()),
            }
        }
        Ok(())
    };
    let name = &registration.name;
    cluster.modify("", name, mark).await?.with_context(|| format!("Node {name} was deleted"))?;
    let taints: Vec<_> =
        wanted.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)).collect();
    let taints = if taints.is_empty() { "no taint".to_owned() } else { taints.join(", ") };
    cluster.events().step(format!("{name} is labelled a control-plane node, with {taints}"));
    Ok(())
}

pub fn control_plane_taints(registration: &NodeRegistration) -> Vec<Taint> {
    let default = Taint {
        key: CONTROL_PLANE_LABEL.to_owned(),
        effect: "NoSchedule".to_owned(),
        ..Taint::default()
    };
    registration.taints.clone().unwrap_or(vec![default])
}

pub fn is_marked(node: &Node) -> bool {
    node.labels().contains_key(CONTROL_PLANE_LABEL)
}

pub fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == "Ready")
}

pub fn is_ready(node: &Node) -> bool {
    ready_condition(node).is_some_and(|it| it.status == "True")
}

/// Whether the cluster has given up on hearing from the kubelet. One that is merely not Ready lives.
pub fn is_lost(node: &Node) -> bool {
    ready_condition(node).is_none_or(|it| it.status == "Unknown")
}

/// Whether the Node was last reported by this machine. Its machine id alone would not tell:
/// cloned machines share one, and a reinstalled machine gets a new one.
pub fn is_this_machine(host: &Host, node: &Node) -> Result<bool> {
    let Some(status) = &node.status else { return Ok(false) };
    let ours = host.addresses()?;
    let holds = |path: &str, id: &str| {
        host.read_text(path).ok().flatten().is_some_and(|text| text.trim() == id)
    };
    Ok(internal_addresses(node).any(|address| ours.contains(&address))
        || status.node_info.as_ref().is_some_and(|info| {
            holds("/etc/machine-id", &info.machine_id)
                && holds("/proc/sys/kernel/random/boot_id", &info.boot_id)
        }))
}

/// Such as " at 192.0.2.20", or nothing if the Node reports no address.
pub fn whereabouts(node: &Node) -> String {
    internal_addresses(node).next().map(|address| format!(" at {address}")).unwrap_or_default()
}

pub fn internal_addresses(node: &Node) -> impl Iterator<Item = IpAddr> {
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    addresses
        .filter(|address| address.type_ == "InternalIP")
        .filter_map(|address| address.address.parse().ok())
}
