//! A cluster that kubeadm made, with packaged kubelets, comes under one file.

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Fleet, Lab};

const BLOCKED: &str = "create deployment stuck --image=lab.test/busybox:1 -- busybox sleep 1d";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn kubeadms_cluster_is_adopted_changed_and_upgraded() {
    let lab = Lab::acquire();
    let [cp1, w1, w2, machine] =
        lab.hosts_with(["cp1", "w1", "w2", "laptop"], |it| it.kubernetes(V1_33));
    cp1.kubeadm_init(&ClusterConfig::new(&cp1));
    let join = cp1.sh("kubeadm token create --print-join-command");
    w1.sh(&join);
    cp1.kubectl("label node w1 disk=ssd");
    cp1.kubectl(BLOCKED);
    cp1.kubectl("patch deployment stuck -p '{\"spec\":{\"template\":{\"spec\":{\"terminationGracePeriodSeconds\":1}}}}'");
    cp1.kubectl("rollout status deployment/stuck --timeout=3m");
    cp1.kubectl("create poddisruptionbudget strict --selector app=stuck --min-available 1");
    w2.sh(&join);
    cp1.await_ready(&[&cp1, &w1, &w2]);
    cp1.kubectl("-n kube-system rollout status deployment/coredns --timeout=3m");
    cp1.kubectl("-n kube-system rollout status daemonset/kube-proxy --timeout=3m");

    let mirror = Fleet::new(&machine, &cp1).inventory["kubernetesDownloads"].take();
    [&cp1, &w1, &w2].iter().for_each(|host| host.admit(&machine));
    let file = cp1.sh("kubestrap config view --inventory");
    [&cp1, &w1].iter().for_each(|host| drop(host.sh("rm /usr/local/bin/kubestrap")));
    assert!(file.contains("disk: ssd"), "{file}");
    let apply = |file: &str, flags: &str| {
        machine.write("/home/me/cluster.yaml", file);
        machine.run(&Fleet::line(&format!("apply {flags}")))
    };
    let state = || [&cp1, &w1, &w2].map(|it| (it.node_files(), it.running_processes()));
    let before = state();
    apply(&file, "-o json")
        .succeeds()
        .stdout_has(r#""changed": false"#)
        .stdout_has(r#""plan": []"#);
    assert_eq!(state(), before);

    let file =
        file.replace("kind: KubeletConfiguration", "kind: KubeletConfiguration\nmaxPods: 77");
    let file = file
        .replace("- kube-proxy\n", "- kube-proxy\n- {name: own, manifests: [own.yaml]}\n")
        + "\n---\n{apiVersion: kubeadm.k8s.io/v1beta4, kind: InitConfiguration, patches: {directory: patches}}\n";
    machine.write("/home/me/own.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: own}}");
    machine.write("/home/me/patches/kube-scheduler.yaml", "metadata: {labels: {patched: here}}");
    apply(&file, "--yes").succeeds().stdout_has("maxPods").stdout_has("kube-scheduler");
    cp1.kubectl("get namespace own");
    cp1.await_kubectl("-n kube-system get pods -l patched=here -o name", "pod/kube-scheduler-cp1");
    assert_eq!(cp1.sh("ls /run/kubestrap-apply"), "dry-run");
    cp1.await_kubectl("get nodes -o 'jsonpath={..status.capacity.pods}'", "77 77 77");

    let file = file
        .replace(V1_33.version(), V1_34.version())
        .replace("https://dl.k8s.io", &format!("{mirror}\ndrain: {{timeout: 20s}}"));
    apply(&file, "--yes").fails_with(1, "192.0.2.11: cannot drain").fails_with(1, "strict");
    assert_eq!(cp1.nodes(), "cp1:v1.34.3 w1:v1.33.4true w2:v1.33.4");
    cp1.kubectl("delete poddisruptionbudget strict");
    apply(&file.replace("timeout: 20s", "timeout: 3m"), "--yes").succeeds();
    assert_eq!(cp1.nodes(), "cp1:v1.34.3 w1:v1.34.3 w2:v1.34.3");
    cp1.assert_control_plane_runs(V1_34);
    assert_eq!(w1.sh("/usr/bin/kubelet --version"), "Kubernetes v1.33.4");
    apply(&file, "").succeeds().stdout_has("Nothing to do");
}
