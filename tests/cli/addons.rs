//! The rows of the table in docs/addons.md that need no cluster.

use crate::sandbox::Sandbox;

const NOT_CHOSEN: &str = "addons are opt-in";
const KUBE_PROXY: &str = "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\nmode: nftables";

#[test]
fn with_no_list_nothing_is_installed_and_a_warning_shows_how() {
    let sandbox = Sandbox::with_cluster("");
    let outcome =
        sandbox.dry_run("").succeeds().says(NOT_CHOSEN).says("--addons coredns,kube-proxy");
    assert!(outcome.workloads().is_empty() && outcome.stored_addons().is_empty());
    let cluster = outcome.stored_cluster();
    assert!(cluster["dns"]["disabled"] == true && cluster["proxy"]["disabled"] == true);
    sandbox.run("config images list --config cluster.yaml").succeeds().says(NOT_CHOSEN);
}

#[test]
fn an_empty_list_is_silent() {
    let sandbox = Sandbox::with_cluster("addons: []");
    assert!(sandbox.dry_run("").succeeds().never_shows(NOT_CHOSEN).workloads().is_empty());
    assert_eq!(sandbox.run("config images list --config cluster.yaml").succeeds().stderr, "");
}

#[test]
fn only_listed_addons_are_installed_stored_and_pulled() {
    let sandbox = || Sandbox::with_cluster("addons: [kube-proxy]");
    let outcome = sandbox().dry_run("").succeeds();
    assert_eq!(outcome.workloads(), ["kube-proxy"]);
    assert_eq!(outcome.stored_addons(), ["kube-proxy"]);
    assert_eq!(outcome.stored_cluster().get("addons"), None, "kubeadm would erase it");
    assert_eq!(sandbox().dry_run("phase addon all").succeeds().workloads(), ["kube-proxy"]);
    let images = sandbox().run("config images list --config cluster.yaml").succeeds();
    images.prints("/kube-proxy:").never_shows("coredns");
}

#[test]
fn naming_an_addons_phase_opts_in() {
    for name in ["coredns", "kube-proxy"] {
        let outcome = Sandbox::with_cluster("addons: []").dry_run(&format!("phase addon {name}"));
        assert_eq!(outcome.succeeds().workloads(), [name]);
    }
}

#[test]
fn print_manifest_prints_only_the_objects() {
    let sandbox =
        Sandbox::with_cluster(&format!("networking: {{podSubnet: 10.1.0.0/16}}\n{KUBE_PROXY}"));
    let outcome = sandbox.dry_run("phase addon kube-proxy --print-manifest").succeeds();
    let settings = outcome.never_shows("# would").stored("kube-proxy", "config.conf");
    assert!(
        settings["clusterCIDR"] == "10.1.0.0/16" && settings["mode"] == "nftables",
        "{settings}"
    );
}

#[test]
fn settings_of_an_unlisted_addon_draw_a_warning_and_are_stored() {
    let sandbox =
        Sandbox::with_cluster(&format!("addons: []\ndns: {{imageTag: v1.11.1}}\n{KUBE_PROXY}"));
    let outcome = sandbox
        .dry_run("")
        .succeeds()
        .says("cluster.yaml:5: dns: `coredns` is not in `addons`")
        .says("cluster.yaml:7: `kube-proxy` is not in `addons`");
    assert!(outcome.workloads().is_empty());
    assert_eq!(outcome.stored_cluster()["dns"]["imageTag"], "v1.11.1");
    assert_eq!(outcome.stored("kubeadm-config", "kubeProxyConfiguration")["mode"], "nftables");
}

#[test]
fn coredns_alone_gets_a_remark_about_services() {
    Sandbox::with_cluster("addons: [coredns]")
        .dry_run("")
        .succeeds()
        .says("must implement Services");
}

#[test]
fn an_addon_both_listed_and_disabled_is_refused() {
    for field in ["dns", "proxy"] {
        let sandbox = Sandbox::with_cluster(&format!(
            "addons: [coredns, kube-proxy]\n{field}: {{disabled: true}}"
        ));
        sandbox.dry_run("").exits(3).says(&format!("cluster.yaml:5: {field}.disabled"));
    }
}

#[test]
fn a_misspelt_name_is_refused_where_it_was_written() {
    let hint = "addons[0]: unknown addon \"kubeproxy\"; did you mean `kube-proxy`?";
    for (outcome, origin) in [
        (Sandbox::with_cluster("addons: [kubeproxy]").dry_run(""), "cluster.yaml:4"),
        (Sandbox::with_cluster("").dry_run("--addons kubeproxy"), "--addons"),
        (
            Sandbox::with_cluster("").variable("KUBESTRAP_ADDONS", "kubeproxy").dry_run(""),
            "KUBESTRAP_ADDONS",
        ),
    ] {
        outcome.exits(3).says(&format!("{origin}: {hint}"));
    }
}

#[test]
fn a_skipped_addon_is_left_out_of_the_stored_list() {
    let sandbox = Sandbox::with_cluster("addons: [coredns, kube-proxy]");
    let outcome = sandbox.dry_run("--skip-phases=addon/kube-proxy").succeeds();
    assert_eq!(outcome.workloads(), ["coredns"]);
    assert_eq!(outcome.stored_addons(), ["coredns"]);
    assert_eq!(outcome.stored_cluster()["proxy"]["disabled"], true);
}

#[test]
fn manifests_are_found_beside_the_file_and_namespaces_go_first() {
    let sandbox = Sandbox::with_cluster("addons: [{name: cni, manifests: [cni]}]");
    let text = sandbox.read("cluster.yaml");
    let outcome = sandbox
        .file("site/cluster.yaml", text)
        .file(
            "site/cni/a.yaml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: net, namespace: net}",
        )
        .file("site/cni/b.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: net}")
        .run("init --dry-run --config site/cluster.yaml")
        .succeeds();
    let applied = outcome.objects().into_iter().filter(|it| it["metadata"]["name"] == "net");
    assert_eq!(
        applied.map(|it| it["kind"].clone()).collect::<Vec<_>>(),
        ["Namespace", "ConfigMap"]
    );
    assert_eq!(outcome.stored_addons(), ["cni"]);
    let list = outcome.stored("kubeadm-config", "addons").to_string();
    assert!(list.contains("Namespace") && !list.contains("site"), "{list}");
}

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: agent}, spec: {
  initContainers: [{name: a, image: 'example.com/first:1'}], containers: [{name: b, image: 'second:2'}]}}";

#[test]
fn the_images_of_an_addon_are_listed() {
    let addons = "addons: [{name: cni, manifests: [cni.yaml], images: ['example.com/third:3']}]";
    let sandbox = Sandbox::with_cluster(addons).file("cni.yaml", POD);
    let listed = sandbox.run("config images list --config cluster.yaml").succeeds();
    listed.prints("example.com/first:1\n").prints("second:2\n").prints("example.com/third:3\n");
}

#[test]
fn the_phase_of_a_custom_addon_applies_only_that() {
    let addons = "addons: [{name: one, manifests: [one.yaml]}, {name: two, manifests: [two.yaml]}]";
    let sandbox = Sandbox::with_cluster(addons)
        .file("one.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: first}}")
        .file("two.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: second}}");
    let outcome = sandbox.dry_run("phase addon two").succeeds();
    assert!(outcome.object("Namespace", "second").is_some());
    assert_eq!(outcome.object("Namespace", "first"), None);
    sandbox.dry_run("phase addon three").exits(3).says("three");
}

#[test]
fn a_chart_without_helm_is_refused_and_its_values_are_not_shown() {
    let addons = "addons: [{name: hello, chart: ./hello, values: {login: correct-horse}}]";
    let sandbox = Sandbox::with_cluster(addons);
    sandbox.dry_run("").exits(3).says("hello does not exist");
    let sandbox = sandbox.file("hello/Chart.yaml", "{apiVersion: v2, name: hello, version: 1.0.0}");
    sandbox.dry_run("").exits(2).says("no `helm`").never_shows("correct-horse");
}

#[test]
fn validate_refuses_broken_manifests_and_only_warns_of_absent_ones() {
    let sandbox = Sandbox::with_cluster("addons: [{name: cni, manifests: [cni.yaml]}]");
    sandbox.run("config validate --config cluster.yaml").succeeds().says("init would refuse");
    let sandbox = sandbox.file("cni.yaml", "{kind: Pod");
    sandbox.run("config validate --config cluster.yaml").exits(3).says("cni.yaml");
}
