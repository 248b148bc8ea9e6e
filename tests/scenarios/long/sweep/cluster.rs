//! What the sweeps of a running cluster share.

use crate::harness::Host;
use crate::sweep::interruption::Means;
use crate::sweep::plan::{Baseline, Plan};
use crate::sweep::rounds::{After, Sweep};
use crate::sweep::{assert_healthy, config};

/// The scheduler is the cheapest component to restart, and nothing here depends on it.
pub const RESTART: &str = "kubestrap restart kube-scheduler --yes";
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// Makes a cluster that has the ConfigMap `earlier`.
pub fn start(cp: &Host, workers: &[&Host]) {
    let join = cp.init(&config(cp)).last_two_lines();
    for worker in workers {
        worker.sh(&join);
    }
    cp.await_ready(&[&[cp], workers].concat());
    cp.kubectl("-n kube-system create configmap earlier");
}

#[track_caller]
pub fn assert_intact(cp: &Host) {
    assert_healthy(cp, &[cp]);
    cp.kubectl("-n kube-system get configmap earlier");
    cp.assert_nothing_unfinished();
}

/// A command that starts afresh may refuse a node that is still booting.
pub fn await_boot(node: &Host, after: After) {
    if matches!(after, After::Cut(cut) if cut.means == Means::PowerCut) {
        await_kubelet(node);
        if node.exists("/etc/kubernetes/admin.conf") {
            node.await_kubectl("get --raw /readyz", "ok");
            node.await_output("curl -fsk https://127.0.0.1:{10257,10259}/healthz", "okok");
        }
    }
}

/// A new kubelet forgets its growing pauses between the restarts of a container.
pub fn clear_back_off(node: &Host) {
    node.sh("systemctl restart kubelet");
    await_kubelet(node);
}

pub fn await_kubelet(node: &Host) {
    node.await_output("curl -fs 127.0.0.1:10248/healthz", "ok");
}

/// Sweeps a command that rebuilds a worker's kubelet configuration from the cluster's.
pub fn sweep_worker(cp: &Host, worker: &Host, command: &str, plan: Plan) -> usize {
    let mut max_pods = 50;
    store_max_pods(cp, max_pods);
    let mut sweep = Sweep::new(worker, command, plan.chains(&Baseline::by_lines(worker, command)))
        .watching_the_lease_from(cp)
        .followed_by("kubestrap restart kubelet --yes");
    let first = worker.read(KUBELET_CONFIG);
    assert!(first.contains("maxPods: 50\n"), "{first}");
    while sweep.has_cuts() {
        max_pods += 1;
        store_max_pods(cp, max_pods);
        sweep.round(|after| await_boot(worker, after));
        let intended = first.replace("maxPods: 50", &format!("maxPods: {max_pods}"));
        assert_eq!(worker.read(KUBELET_CONFIG), intended);
        await_kubelet(worker);
        worker.assert_nothing_unfinished();
    }
    cp.await_lease_renewal(worker);
    sweep.hits()
}

fn store_max_pods(cp: &Host, count: u32) {
    let edit = format!(r#".data.kubelet |= sub("maxPods: .*\n"; "") + "maxPods: {count}\n""#);
    let get = "-n kube-system get configmap kubelet-config -o json";
    cp.write("/root/kubelet-config.json", &cp.kubectl(&format!("{get} | jq '{edit}'")));
    cp.kubectl("replace -f /root/kubelet-config.json");
}
