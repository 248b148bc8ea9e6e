//! Restarting components while the node looks worse, or better, than it is.

use std::thread;
use std::time::Duration;

use serde_json::json;

use super::cluster::Cluster;
use super::inspect::{LEASE, assert_members_with_quorum, running_flags};
use super::steps::{DEAD_PROXY, MANIFESTS, RECONFIGURE, await_exit, edit_configuration, flag};

/// After this long, the kubelet's pause between attempts to list Nodes is 30 to 60 seconds.
const OUTAGE: Duration = Duration::from_secs(60);

pub fn the_api_server_is_replaced_while_the_kubelet_backs_off(cluster: &Cluster) {
    let [node] = cluster.nodes();
    edit_configuration(node, json!({"apiServer": flag("event-ttl", "2h")}));
    node.sh(&format!(
        "systemctl stop kubelet; mv {MANIFESTS}/kube-apiserver.yaml /root
        pkill -KILL -x kube-apiserver"
    ));
    await_exit(node, "kube-apiserver");
    node.sh("systemctl start kubelet");
    thread::sleep(OUTAGE);
    node.sh(&format!("mv /root/kube-apiserver.yaml {MANIFESTS}"));
    node.await_kubectl("get --raw /readyz", "ok");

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
