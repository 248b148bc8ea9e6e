use serde_json::json;

use crate::sandbox::{CLUSTER, Sandbox, documents};

#[test]
fn every_printed_default_is_valid() {
    for name in ["init-defaults", "join-defaults", "reset-defaults"] {
        let text = Sandbox::new().run(&format!("config print {name}")).succeeds().stdout;
        let outcome = Sandbox::new().file("c.yaml", text).run("config validate --config c.yaml");
        assert_eq!(outcome.succeeds().stdout, "ok\n");
    }
}

#[test]
fn init_defaults_show_the_addons_and_the_components_asked_for() {
    let line = "config print init-defaults --component-configs";
    let outcome =
        Sandbox::new().run(&format!("{line} KubeletConfiguration,KubeProxyConfiguration"));
    let printed = documents(&outcome.succeeds().stdout);
    assert_eq!(
        printed.iter().map(|document| &document["kind"]).collect::<Vec<_>>(),
        [
            "InitConfiguration",
            "ClusterConfiguration",
            "KubeletConfiguration",
            "KubeProxyConfiguration"
        ]
    );
    assert_eq!(printed[1]["addons"], json!(["coredns", "kube-proxy"]));
    let misspelt = Sandbox::new().run(&format!("{line} KubletConfiguration"));
    misspelt.exits(3).says("did you mean KubeletConfiguration?");
}

#[test]
fn a_likely_mistake_is_valid_with_a_warning() {
    for (fields, warning) in [
        (
            "networking: {podSubnet: 'fd00::/56'}",
            "has no IPv4 range to go with the Service range 10.96.0.0/12",
        ),
        ("apiServer: {extraArgs: {profiling: false}}", "`- name: profiling`"),
    ] {
        let outcome = Sandbox::with_cluster(fields).run("config validate --config cluster.yaml");
        outcome.succeeds().prints("ok").says("cluster.yaml:4:").says(warning);
    }
}

#[test]
fn validation_warns_of_manifests_that_init_would_refuse() {
    let sandbox = Sandbox::with_cluster("addons: [{name: cni, manifests: [cni.yaml]}]");
    let line = "config validate --config cluster.yaml";
    sandbox.run(line).succeeds().says("warning: addon cni:").says("cni.yaml");
    let sandbox =
        sandbox.file("cni.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: net}");
    assert_eq!(sandbox.run(line).succeeds().stderr, "");
}

#[test]
fn validation_does_not_look_up_a_version_label() {
    let sandbox = Sandbox::with_cluster("kubernetesVersion: stable-1.34");
    assert_eq!(sandbox.run("config validate --config cluster.yaml").succeeds().stderr, "");
}

#[test]
fn images_are_listed_one_a_line() {
    let line = "config images list --kubernetes-version 1.33.4 --addons coredns,kube-proxy";
    let images = Sandbox::new().run(line).succeeds().stdout;
    assert_eq!(
        images.lines().collect::<Vec<_>>(),
        [
            "registry.k8s.io/kube-apiserver:v1.33.4",
            "registry.k8s.io/kube-controller-manager:v1.33.4",
            "registry.k8s.io/kube-scheduler:v1.33.4",
            "registry.k8s.io/kube-proxy:v1.33.4",
            "registry.k8s.io/coredns/coredns:v1.12.0",
            "registry.k8s.io/pause:3.10",
            "registry.k8s.io/etcd:3.5.21-0",
        ]
    );
    let mirrored = Sandbox::new().run(&format!("{line} --image-repository mirror.test/k8s"));
    mirrored.succeeds().prints("mirror.test/k8s/coredns:v1.12.0\n").never_shows("registry.k8s.io");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = format!("{CLUSTER}imageRepository: mirror.test\n");
    let utf16 = format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("---\n# nothing here\n---\n{text}---\n").into_bytes(),
        documents(&text)[0].to_string().into_bytes(),
        utf16,
    ] {
        let outcome =
            Sandbox::new().file("c.yaml", content).run("config images list --config c.yaml");
        outcome.succeeds().prints("mirror.test/kube-apiserver:");
    }
}

#[test]
fn pulling_without_a_runtime_fails_and_names_the_socket() {
    let outcome =
        Sandbox::with_cluster("addons: []").run("config images pull --config cluster.yaml");
    outcome.exits(1).says("/nonexistent/cri.sock").never_shows("--ignore-preflight-errors");
}
