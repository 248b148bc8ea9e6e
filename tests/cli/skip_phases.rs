use crate::sandbox::{CLUSTER, INIT, Sandbox};

#[test]
fn a_skipped_phase_leaves_nothing_and_its_neighbours_run() {
    let sandbox = Sandbox::with_cluster("");
    let outcome =
        sandbox.dry_run("--skip-phases control-plane/scheduler,mark-control-plane").succeeds();
    assert!(!sandbox.path("dry-run/kube-scheduler.yaml").exists());
    assert!(sandbox.path("dry-run/kube-apiserver.yaml").exists());
    assert_eq!(outcome.object("Node", "localhost"), None);
}

#[test]
fn skipping_a_group_skips_its_members() {
    for name in ["addon", "addon/all"] {
        let sandbox = Sandbox::with_cluster("addons: [coredns, kube-proxy]");
        let outcome = sandbox.dry_run(&format!("--skip-phases {name}")).succeeds();
        assert!(outcome.workloads().is_empty() && outcome.stored_addons().is_empty(), "{name}");
    }
}

#[test]
fn the_flag_replaces_the_files_list() {
    let text =
        format!("{CLUSTER}addons: [coredns, kube-proxy]\n---\n{INIT}skipPhases: [addon/coredns]");
    let dry_run = |flags| Sandbox::new().file("cluster.yaml", &text).dry_run(flags).succeeds();
    assert_eq!(dry_run("").workloads(), ["kube-proxy"]);
    assert_eq!(dry_run("--skip-phases addon/kube-proxy").workloads(), ["coredns"]);
}

#[test]
fn an_unknown_name_is_refused_with_the_nearest() {
    for name in ["addon/kubeproxy", "kube-proxy"] {
        let sandbox = Sandbox::with_cluster("");
        let outcome = sandbox.dry_run(&format!("--skip-phases {name}"));
        outcome.exits(3).says("did you mean addon/kube-proxy?");
        assert!(!sandbox.path("dry-run").exists());
    }
}
