//! `init` and a worker's `join`, from blank hosts to a working cluster.

use crate::harness::{ClusterConfig, Host, Lab};

pub const BOTH_ADDONS: &[&str] = &["coredns", "kube-proxy"];

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn init_and_join_give_a_working_cluster_and_can_be_repeated() {
    let lab = Lab::acquire();
    let [cp, worker, theirs] = lab.hosts(["cp1", "w1", "w2"]);
    let config = ClusterConfig::new(&cp).addons(BOTH_ADDONS);

    let join = cp.init(&config).last_two_lines();
    assert!(join.starts_with("kubestrap join 192.0.2.10:6443 "), "{join}");
    worker.run(&join).succeeds().warns(0, "kube-proxy");

    cp.await_ready(&[&cp, &worker]);
    cp.assert_service_answers_by_name(&worker, &cp);
    assert_eq!(cp.kubectl("logs client"), "client started");
    assert_eq!(cp.kubectl("exec client -- busybox hostname"), "client");
    assert_eq!(cp.stored_addons(), BOTH_ADDONS);
    assert_eq!(control_plane_marks(&cp, &cp), (true, true));
    assert_eq!(control_plane_marks(&cp, &worker), (false, false));

    // init makes accounts ahead of the controller manager: it must be none that a controller lacks.
    let accounts = "-n kube-system get serviceaccounts -o 'jsonpath={.items[*].metadata.name}'";
    let bound =
        cp.kubectl("get clusterrolebindings,rolebindings -A -o 'jsonpath={..subjects[*].name}'");
    for account in cp.kubectl(accounts).split(' ').filter(|name| *name != "default") {
        assert!(bound.split(' ').any(|name| name == account), "nothing binds {account}");
    }

    cp.kubectl("-n kube-system rollout status deployment/coredns --timeout=3m");
    let state = || [&cp, &worker].map(|host| (host.running_processes(), host.node_files()));
    let before = state();
    let join_again = cp.init(&config).last_two_lines();
    assert!(join_again.starts_with("kubestrap join "), "{join_again}");
    worker.sh(&join);
    // Gives the kubelets the time to act on a manifest, had one been touched.
    cp.await_lease_renewal(&cp);
    assert_eq!(state(), before);

    kubeadm_joins_a_worker(&cp, &theirs, &join);
}

fn kubeadm_joins_a_worker(cp: &Host, worker: &Host, join: &str) {
    worker.sh(&join.replacen("kubestrap", "kubeadm", 1));

    cp.await_ready(&[cp, worker]);
    cp.kubectl("delete pod/web pod/client service/web");
    cp.assert_service_answers_by_name(worker, cp);
}

/// Whether the node has the control plane's label, and its taint.
fn control_plane_marks(cp: &Host, node: &Host) -> (bool, bool) {
    let role = "node-role.kubernetes.io/control-plane";
    let node = cp.get(&format!("node {}", node.name()));
    let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
    (node["metadata"]["labels"].get(role).is_some(), taints.any(|taint| taint["key"] == role))
}
