//! Each tool upgrades a cluster that the other made.

use crate::harness::Kubernetes::{V1_32, V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, HostSpec, Lab};

pub fn we_upgrade_kubeadms_twice_and_find_no_edits(lab: &Lab) {
    let hosts = lab.hosts_with(["cp1", "w1"], |host| host.kubernetes(V1_32));
    let [cp, worker] = &hosts;
    cp.kubeadm_init(&ClusterConfig::new(cp));
    worker.sh(&cp.sh("kubeadm token create --print-join-command"));
    cp.await_ready(&[cp, worker]);
    let skipping = cp.run("kubestrap upgrade apply v1.34.3 --force");
    assert!(skipping.code != Some(0), "{skipping}");

    for kubernetes in [V1_33, V1_34] {
        let apply = cp.run(&format!("kubestrap upgrade apply {} --yes", kubernetes.version()));
        let apply = apply.succeeds().warns(0, "kube-proxy");
        assert!(!apply.stderr.contains("hand edit"), "{apply}");
        cp.assert_control_plane_runs(kubernetes);
        assert_eq!(cp.kube_proxy_version(), kubernetes.version());
        worker.run("kubestrap upgrade node").succeeds().warns(0, "kube-proxy");
        worker.upgrade_kubelet(kubernetes, cp);
        cp.upgrade_kubelet(kubernetes, cp);
    }

    cp.assert_service_answers_by_name(worker, cp);
    cp.await_doctor_ok();
    hosts.into_iter().for_each(Host::destroy);
}

pub fn kubeadm_upgrades_ours_and_the_addons_list_survives(lab: &Lab) {
    let cp = &lab.host(HostSpec::new("ours", 20).kubernetes(V1_33));
    cp.init(&ClusterConfig::new(cp).addons(&["coredns"]));
    cp.await_ready(&[cp]);
    cp.install("kubeadm", V1_34);

    cp.sh("kubeadm upgrade apply v1.34.3 --yes");

    assert_eq!(cp.stored_addons(), ["coredns"]);
    assert_eq!(cp.kubectl("get daemonsets -A -o name"), "", "kube-proxy is not listed");
    // Our record is now of manifests that kubeadm has replaced.
    let diff = cp.run("kubestrap upgrade diff v1.34.3").succeeds();
    assert!(diff.stdout.is_empty() && !diff.stderr.contains("hand edit"), "{diff}");
}
