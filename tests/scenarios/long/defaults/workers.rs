//! A worker's settings, Pods and units.

use serde_json::json;

use crate::harness::Host;
use crate::long::checks::cluster::Cluster;

const SETTINGS: &str = "/var/lib/kubelet/config.yaml";

fn joined<'a>(cluster: &'a Cluster) -> (&'a Host<'a>, &'a Host<'a>) {
    let (node, worker) = (cluster.first(), cluster.spare());
    worker.sh(&node.join_command());
    node.await_ready(&[worker]);
    (node, worker)
}

pub fn a_disabled_kubelet_is_enabled(cluster: &Cluster) {
    cluster.spare().sh("systemctl disable kubelet");
    let (_, worker) = joined(cluster);
    assert_eq!(worker.sh("systemctl is-enabled kubelet"), "enabled");
    worker.sh("systemctl disable containerd");
    worker.follow_finding(&["Service-containerd", "reboot"]);
}

pub fn the_kubelets_hand_edits_are_merged(cluster: &Cluster) {
    let (node, worker) = joined(cluster);
    let store = |settings: &str| {
        node.write("/root/kubelet.yaml", &format!("{{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, {settings}}}"));
        node.sh("kubestrap reconfigure --config /root/kubelet.yaml --yes");
    };
    let settings = || {
        worker
            .sh(&format!("grep -E '^(failSwapOn|maxPods|podsPerCore):' {SETTINGS} | sort | xargs"))
    };
    worker.sh(&format!("printf 'failSwapOn: false\\nmaxPods: 33\\n' >>{SETTINGS}"));
    worker.sh("kubestrap upgrade node");
    assert_eq!(settings(), "failSwapOn: false maxPods: 33");

    store("podsPerCore: 90");
    worker.sh("kubestrap reconfigure --yes");
    assert_eq!(settings(), "failSwapOn: false maxPods: 33 podsPerCore: 90");

    // As on a node that kubeadm has set up.
    worker.sh("rm /var/lib/kubestrap/record.json");
    store("podsPerCore: 80, maxPods: 44");
    for command in ["upgrade node", "reconfigure --yes"] {
        worker.run(&format!("kubestrap {command}")).fails_with(2, "maxPods: 33 -> 44");
    }
    worker.sh(&format!("sed -i 's/maxPods: 33/maxPods: 44/' {SETTINGS}; kubestrap upgrade node"));
    assert_eq!(settings(), "failSwapOn: false maxPods: 44 podsPerCore: 80");
}

pub fn pods_with_data_keep_a_node_from_being_removed(cluster: &Cluster) {
    let (node, worker) = joined(cluster);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "notes"}, "spec": {
        "nodeName": worker.name(),
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "a", "image": "lab.test/busybox:1", "command": ["busybox", "sleep", "9999"]}],
        "volumes": [{"name": "notes", "emptyDir": {}}],
    }});
    node.write("/root/pod.json", &pod.to_string());
    node.await_kubectl("apply -f /root/pod.json -o name", "pod/notes");
    let remove = format!("kubestrap node remove {} --yes", worker.name());

    for flags in ["", "--drain=false", "--delete-unmanaged-pods"] {
        node.run(&format!("{remove} {flags}"))
            .fails_with(2, "default/notes has data in an emptyDir");
    }
    node.run(&format!("{remove} --delete-emptydir-data"))
        .fails_with(2, "default/notes has no controller");

    assert_eq!(node.get(&format!("node {}", worker.name()))["spec"]["unschedulable"], json!(null));
    node.sh(&format!("{remove} --delete-emptydir-data --delete-unmanaged-pods"));
}

pub fn a_reset_that_leaves_pods_fails(cluster: &Cluster) {
    let (node, worker) = joined(cluster);
    node.start_web_pod("left", worker);
    worker.sh("systemctl stop containerd");

    let outcome = worker.run("kubestrap reset --force").fails_with(1, "still has this node's Pods");

    assert_eq!(worker.sh("pgrep --count -f '[b]usybox httpd -f -p 808[0]' || true"), "0");
    worker.follow(outcome.error());
    worker.sh("kubestrap reset --force --cleanup-tmp-dir");
    worker.assert_blank();
}
