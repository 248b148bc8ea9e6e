//! `upgrade plan`, and the addons' part of following it.

use serde_json::json;

use crate::harness::{ClusterConfig, HostSpec, Kubernetes, Lab};

const PATCH: &str =
    r#"[{"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": "--v=3"}]"#;

pub fn kubeadms_cluster_is_planned_offline_and_its_addons_keep_the_operators_changes(lab: &Lab) {
    let cp = lab.host(HostSpec::new("planned", 50).kubernetes(Kubernetes::V1_33));
    cp.kubeadm_init(&ClusterConfig::new(&cp));
    cp.await_ready(&[&cp]);
    cp.await_kubectl("-n kube-system get pods -l tier=control-plane -o name | wc -l", "4");

    cp.run("kubestrap upgrade plan").succeeds().stdout_has("kubestrap upgrade apply v1.34.");
    cp.run("kubestrap upgrade plan v1.35.0").exits(2).stdout_has("would skip Kubernetes 1.34");
    let plan = cp.run("kubestrap upgrade plan v1.34.3").succeeds();
    assert!(!plan.stdout.contains("Hand edits"), "{plan}");
    let plan = plan.stdout_has("kube-proxy: v1.33.4 -> v1.34.3").stdout_has("'kubelet=1.34.3-*'");
    assert!(
        plan.stdout.trim_end().ends_with("uncordon planned --kubelet-version v1.34.3"),
        "{plan}"
    );

    let edit_configuration = |script: &str| {
        let get = "-n kube-system get configmap kubeadm-config -o yaml";
        cp.write("/root/stored.yaml", &cp.kubectl(&format!("{get} | sed '{script}'")));
        cp.kubectl("replace -f /root/stored.yaml");
    };
    edit_configuration("s/3.5.16-0/3.6.5-0/");
    cp.run("kubestrap upgrade plan v1.34.3").exits(2).stdout_has("every member at v3.5.20");
    edit_configuration("s/3.6.5-0/3.5.16-0/");

    cp.kubectl("-n kube-system scale deployment coredns --replicas=1");
    cp.kubectl("-n kube-system set resources daemonset kube-proxy --requests=memory=33Mi");
    // Two API server versions print the same template's metadata differently.
    let coredns = || {
        let spec = cp.get("-n kube-system deployment coredns")["spec"].take();
        (spec["replicas"].clone(), spec["template"]["spec"].clone())
    };
    let coredns_before = coredns();
    cp.write("/root/patches/kubeproxydaemonset+json.json", PATCH);
    cp.run("kubestrap upgrade apply v1.34.3 --yes --patches /root/patches")
        .succeeds()
        .warns(0, "config.yaml");
    cp.sh("kubestrap upgrade node phase addon kube-proxy");

    assert_eq!(coredns(), coredns_before);
    let proxy = cp.get("-n kube-system daemonset kube-proxy");
    let container = &proxy["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "registry.k8s.io/kube-proxy:v1.34.3");
    assert_eq!(container["resources"], json!({"requests": {"memory": "33Mi"}}));
    assert_eq!(container["command"].to_string().matches("--v=3").count(), 1);
    cp.kubectl("-n kube-system rollout status daemonset kube-proxy --timeout=3m");

    // The old kubelet has to live with the new files until its package is upgraded.
    assert!(!cp.read("/var/lib/kubelet/kubeadm-flags.env").contains("container-runtime-endpoint"));
    cp.sh("systemctl restart kubelet");
    cp.await_lease_renewal(&cp);
    let rest = cp.run("kubestrap upgrade plan").succeeds().stdout_has("yet to reach it");
    assert!(!rest.stdout.contains("upgrade apply"), "{rest}");
}
