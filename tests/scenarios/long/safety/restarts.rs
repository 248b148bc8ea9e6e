//! Restarting components while the node looks worse, or better, than it is.

use serde_json::json;

use super::inspect::{LEASE, assert_members_with_quorum, running_flags};
use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{
    DEAD_PROXY, MANIFESTS, RECONFIGURE, await_exit, edit_configuration, flag,
};

/// After so many failures to list Nodes, the kubelet pauses for at least 25 seconds.
const FAILED_LISTS: &str = "6";
const KUBELET_LOG: &str =
    "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -p InvocationID --value kubelet)";

pub fn the_api_server_is_replaced_while_the_kubelet_backs_off(cluster: &Cluster) {
    let [node] = cluster.nodes();
    edit_configuration(node, json!({"apiServer": flag("event-ttl", "2h")}));
    node.sh(&format!(
        "systemctl stop kubelet; mv {MANIFESTS}/kube-apiserver.yaml /root
        pkill -KILL -x kube-apiserver"
    ));
    await_exit(node, "kube-apiserver");
    node.sh("systemctl start kubelet");
    let count = |text: &str| format!("{KUBELET_LOG} | grep -cF '{text}' || true");
    node.await_output(&count("failed to list *v1.Node:"), FAILED_LISTS);
    node.sh(&format!("mv /root/kube-apiserver.yaml {MANIFESTS}"));
    node.await_kubectl("get --raw /readyz", "ok");
    assert_eq!(node.sh(&count("Watching apiserver")), "0", "the kubelet has synced too early");

    // A kubelet that is stuck would otherwise be waited for over several minutes.
    node.sh(&format!("timeout --signal KILL 120 {RECONFIGURE}"));

    assert!(running_flags(node, "kube-apiserver").contains("--event-ttl=2h"));
}

pub fn renewal_behind_a_proxy_takes_the_lease(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    let version = "--ignore-not-found -o 'jsonpath={.metadata.resourceVersion}'";
    let lease_version = || first.kubectl(&format!("get {LEASE} {version}"));
    let (before, api_server) = (lease_version(), first.container_id("kube-apiserver"));

    let renewal =
        first.run(&format!("{DEAD_PROXY} kubestrap certs renew all --restart --yes -v 1"));

    assert_ne!(lease_version(), before, "the Lease was not taken by {renewal}");
    renewal.succeeds();
    assert_ne!(first.container_id("kube-apiserver"), api_server);
    first.assert_lease_is_free();
    assert_members_with_quorum(&[first, second, third]);
}
