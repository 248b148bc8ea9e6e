//! Our worker in kubeadm's cluster. bring_up.rs has the reverse.

use crate::harness::{ClusterConfig, Lab};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn we_join_a_worker_to_kubeadms_cluster() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts(["cp1", "w1"]);
    cp.kubeadm_init(&ClusterConfig::new(&cp));
    let join = cp.sh("kubeadm token create --print-join-command");

    worker.run(&join.replacen("kubeadm", "kubestrap", 1)).succeeds().warns(0, "kube-proxy");

    cp.await_ready(&[&cp, &worker]);
    cp.assert_service_answers_by_name(&worker, &cp);
}
