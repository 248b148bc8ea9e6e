use serde_json::json;

use crate::sandbox::{Sandbox, yaml};

#[test]
fn a_flag_wins_over_the_file_and_leaves_its_other_fields() {
    let sandbox =
        Sandbox::with_cluster("networking: {podSubnet: 10.1.0.0/16, dnsDomain: file.test}");
    let outcome =
        sandbox.dry_run("--pod-network-cidr 10.2.0.0/16 --apiserver-bind-port 7443").succeeds();
    assert_eq!(
        outcome.stored_cluster()["networking"],
        json!({"podSubnet": "10.2.0.0/16", "dnsDomain": "file.test", "serviceSubnet": "10.96.0.0/12"})
    );
    assert!(
        sandbox.read("dry-run/kube-controller-manager.yaml").contains("--cluster-cidr=10.2.0.0/16")
    );
    outcome.prints("join 192.0.2.10:7443");
}

#[test]
fn a_list_in_flags_replaces_the_files() {
    let sandbox = Sandbox::with_cluster("apiServer: {certSANs: [file.test]}");
    let flags = "--apiserver-cert-extra-sans a.test,b.test --apiserver-cert-extra-sans c.test";
    let cluster = sandbox.dry_run(flags).succeeds().stored_cluster();
    assert_eq!(cluster["apiServer"]["certSANs"], json!(["a.test", "b.test", "c.test"]));
}

#[test]
fn addons_come_from_the_flag_then_the_file_then_the_variable() {
    let workloads = |fields: &str, flags: &str| {
        let sandbox =
            Sandbox::with_cluster(fields).variable("KUBESTRAP_ADDONS", "coredns,kube-proxy");
        sandbox.dry_run(flags).succeeds().workloads().join(" ")
    };
    assert_eq!(workloads("", ""), "coredns kube-proxy");
    assert_eq!(workloads("proxy: {disabled: true}", ""), "coredns");
    assert_eq!(workloads("addons: [kube-proxy]", "--addons="), "kube-proxy");
    assert_eq!(workloads("addons: [kube-proxy]", "--addons coredns"), "coredns");
    assert_eq!(workloads("", "--addons none"), "");
}

#[test]
fn the_version_comes_from_the_flag_then_the_file_then_the_kubelet() {
    let sandbox = Sandbox::with_cluster("kubernetesVersion: v1.33.1").kubelet("v1.32.7");
    for (flags, version) in [
        ("", "v1.32.7"),
        ("--config cluster.yaml", "v1.33.1"),
        ("--config cluster.yaml --kubernetes-version 1.34.2", "v1.34.2"),
    ] {
        let outcome = sandbox.run(&format!("config images list {flags}")).succeeds();
        outcome.prints(&format!("kube-apiserver:{version}\n"));
    }
}

#[test]
fn flags_combine_with_a_piped_file() {
    let sandbox = Sandbox::with_cluster("clusterName: piped");
    sandbox
        .pipe("cluster.yaml", "init --dry-run --config - --service-dns-domain flag.test")
        .succeeds();
    assert_eq!(yaml(&sandbox.read("dry-run/admin.conf"))["clusters"][0]["name"], "piped");
    assert_eq!(yaml(&sandbox.read("dry-run/config.yaml"))["clusterDomain"], "flag.test");
}
