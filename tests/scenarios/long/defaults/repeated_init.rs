//! The same init again, on a cluster that has changed since, or with a file that has.

use crate::harness::Host;
use crate::long::checks::cluster::{Cluster, INIT};

/// The refusal's advice must make the same init succeed.
#[track_caller]
fn is_refused_until_advice_is_followed(node: &Host, words: &str) {
    node.follow(node.run(INIT).fails_with(2, words).error());
    node.sh(INIT);
}

pub fn an_addon_from_a_phase_stays(cluster: &Cluster) {
    let node = cluster.first();
    node.sh("kubestrap init phase addon kube-proxy");
    node.sh(INIT);
    assert_eq!(node.stored_addons(), ["kube-proxy"]);

    node.sh(r"sed '/^kind: ClusterConfiguration/a scheduler: {extraArgs: [{name: v, value: \x271\x27}]}' /root/init.yaml >/root/other.yaml");
    let refusal = node
        .run("kubestrap init --config /root/other.yaml")
        .fails_with(2, "add kube-proxy to `addons`");
    assert!(!refusal.error().contains("kubestrap re"), "{refusal}");
}

pub fn a_new_addon_is_refused_with_the_phase_that_installs_it(cluster: &Cluster) {
    let node = cluster.first();
    node.write(
        "/root/cni.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: cni, namespace: default}}",
    );
    node.sh(r"sed -i 's#^addons: \[\]#addons: [{name: cni, manifests: [/root/cni.yaml]}]#' /root/init.yaml");
    is_refused_until_advice_is_followed(node, "addons: cni is not among the cluster's");
    node.kubectl("get configmap cni");
}

pub fn new_kubelet_arguments_get_advice_that_applies_them(cluster: &Cluster) {
    let node = cluster.first();
    node.sh(r"sed -i '/^kind: InitConfiguration/a nodeRegistration: {kubeletExtraArgs: [{name: max-pods, value: \x2777\x27}]}' /root/init.yaml");
    node.run("kubestrap reconfigure --config /root/init.yaml --dry-run")
        .succeeds()
        .warns(1, "are not used")
        .stderr_has("max-pods");
    is_refused_until_advice_is_followed(node, "kubeletExtraArgs.max-pods");
    node.await_kubectl(
        &format!("get node {} -o 'jsonpath={{.status.capacity.pods}}'", node.name()),
        "77",
    );
}

pub fn dropped_taints_and_new_patches_get_advice_that_applies_them(cluster: &Cluster) {
    let node = cluster.first();
    node.sh("sed -i 's/^nodeRegistration: {/&taints: [], /' /root/init.yaml");
    is_refused_until_advice_is_followed(node, "taints");
    assert!(!node.kubectl(&format!("get node {} -o yaml", node.name())).contains("NoSchedule"));

    node.sh(
        r"cp -r /root/patches /root/more; sed -i 's/^addons: \[/&kube-proxy, /' /root/init.yaml",
    );
    node.write("/root/more/kube-scheduler.yaml", "metadata: {labels: {more: patched}}");
    let init = format!("{INIT} --patches /root/more");
    node.follow(node.run(&init).fails_with(2, "patches").error());
    node.sh(&init);
    node.follow(node.run(INIT).fails_with(2, "--patches /root/patches").error());
}

pub fn lost_objects_are_found_and_made_again(cluster: &Cluster) {
    let (node, binding) =
        (cluster.first(), "clusterrolebinding kubeadm:node-autoapprove-certificate-rotation");
    node.sh("kubestrap init phase addon coredns");
    node.kubectl("-n kube-system set resources deployment coredns --limits memory=200Mi");
    node.kubectl(&format!("delete {binding}"));
    node.kubectl("-n kube-system delete service kube-dns");

    let hardened = "clusterrolebinding kubeadm:node-autoapprove-bootstrap";
    node.kubectl(&format!("delete {hardened}"));
    node.follow_finding(&["Object", "node-autoapprove-certificate-rotation"]);
    node.follow_finding(&["Object", "node-autoapprove-bootstrap"]);
    node.follow_finding(&["Object", "kube-dns"]);

    assert!(
        node.kubectl("-n kube-system get deployment coredns -o yaml").contains("memory: 200Mi")
    );
    node.kubectl(&format!("delete {binding}"));
    node.run(INIT).succeeds().stderr_has("is made again");
    node.kubectl(&format!("get {binding}"));
}
