use std::os::unix::fs::PermissionsExt;

use base64::prelude::*;
use serde_json::json;

use crate::sandbox::{CLUSTER, INIT, Sandbox, yaml};

#[test]
fn the_objects_are_shown() {
    let outcome =
        Sandbox::with_cluster("addons: []").dry_run("--token abcdef.aaaabbbbccccdddd").succeeds();
    for (kind, name) in [
        ("ClusterRoleBinding", "kubeadm:cluster-admins"),
        ("ClusterRoleBinding", "kubeadm:kubelet-bootstrap"),
        ("ConfigMap", "kubeadm-config"),
        ("ConfigMap", "kubelet-config"),
        ("ConfigMap", "cluster-info"),
        ("Secret", "bootstrap-token-abcdef"),
    ] {
        assert!(outcome.object(kind, name).is_some(), "{kind} {name}");
    }
    assert_eq!(
        outcome.object("Node", "localhost").unwrap()["spec"]["taints"],
        json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}])
    );
}

#[test]
fn the_files_are_left_in_a_named_directory_and_the_secret_ones_are_private() {
    let sandbox = Sandbox::with_cluster("");
    let directory = sandbox.path("dry-run");
    sandbox
        .dry_run("--cert-dir pki")
        .succeeds()
        .says(&format!("files are in {}", directory.display()));
    assert!(!sandbox.path("pki").exists());
    for component in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        let pod = yaml(&sandbox.read(&format!("dry-run/{component}.yaml")));
        assert_eq!(pod["spec"]["containers"][0]["name"], component);
    }
    assert_eq!(yaml(&sandbox.read("dry-run/config.yaml"))["kind"], "KubeletConfiguration");
    for name in
        ["ca.key", "sa.key", "etcd/ca.key", "apiserver.key", "admin.conf", "super-admin.conf"]
    {
        let mode = directory.join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
    }
}

#[test]
fn no_secret_is_printed_even_when_verbose() {
    let (secret, key) = ("aaaabbbbccccdddd", "5e".repeat(32));
    let text = format!("{CLUSTER}addons: [coredns, kube-proxy]\n---\n{INIT}certificateKey: {key}");
    let sandbox = Sandbox::new().file("cluster.yaml", text);
    let outcome = sandbox.dry_run(&format!("-v 5 --token abcdef.{secret}")).succeeds();
    outcome
        .never_shows(secret)
        .never_shows(&BASE64_STANDARD.encode(secret))
        .never_shows(&key)
        .never_shows("PRIVATE KEY")
        .never_shows("client-key-data");
}

#[test]
fn the_last_two_lines_are_the_join_command() {
    let outcome =
        Sandbox::with_cluster("controlPlaneEndpoint: api.example.com").dry_run("").succeeds();
    let [.., first, second] = outcome.stdout.lines().collect::<Vec<_>>()[..] else { panic!() };
    assert!(first.starts_with("kubestrap join api.example.com:6443 --token "), "{first}");
    assert!(second.starts_with("\t--discovery-token-ca-cert-hash sha256:"), "{second}");
}

#[test]
fn a_failed_preflight_check_is_a_warning() {
    let outcome = Sandbox::with_cluster("").dry_run("").succeeds();
    outcome.says("warning: [CRI]").says("a real run would stop here");
}

#[test]
fn an_ipv6_address_is_bracketed_in_urls() {
    let sandbox = Sandbox::with_cluster("networking: {serviceSubnet: 'fd00:96::/112'}");
    sandbox
        .dry_run("--apiserver-advertise-address 2001:db8::10")
        .succeeds()
        .prints("[2001:db8::10]:6443");
    assert!(sandbox.read("dry-run/admin.conf").contains("https://[2001:db8::10]:6443"));
    assert!(sandbox.read("dry-run/etcd.yaml").contains("https://[2001:db8::10]:2380"));
}

#[test]
fn values_reach_manifests_as_they_were_typed() {
    let sandbox = Sandbox::with_cluster(
        "certificateValidityPeriod: 90d\napiServer:\n  extraArgs:\n  - {name: a, value: no}\n  - {name: b, value: 1.30}",
    );
    let outcome = sandbox.dry_run("").succeeds();
    assert_eq!(outcome.stored_cluster()["certificateValidityPeriod"], "2160h0m0s");
    let manifest = sandbox.read("dry-run/kube-apiserver.yaml");
    assert!(manifest.contains("--a=no\n") && manifest.contains("--b=1.30\n"), "{manifest}");
}

#[test]
fn accounts_are_made_ahead_only_for_the_default_controllers() {
    let words = "the controllers' ServiceAccounts";
    Sandbox::with_cluster("").dry_run("").succeeds().says(words);
    let fewer = "controllerManager: {extraArgs: [{name: controllers, value: '*,-job'}]}";
    Sandbox::with_cluster(fewer).dry_run("").succeeds().never_shows(words);
}
