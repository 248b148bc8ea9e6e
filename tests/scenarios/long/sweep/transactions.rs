//! Sweeps of `reconfigure`, `certs renew --restart` and `restart`.

use serde_json::json;

use super::cluster::{self, RESTART};
use crate::harness::{Host, Lab};
use crate::sweep::config;
use crate::sweep::plan::{Baseline, Plan};
use crate::sweep::rounds::Sweep;

const RENEW: &str = "kubestrap certs renew scheduler.conf --restart --yes";
const FOLLOW: &str = "kubestrap reconfigure --yes";

pub fn reconfigure(lab: &Lab, control_plane: Plan, workers: Plan) -> usize {
    let [cp, worker] = &lab.hosts_from(10, ["changed", "w1"]);
    cluster::start(cp, &[worker]);
    let command = "kubestrap reconfigure --config /root/init.yaml --yes";
    let ask_for = |burst: usize| {
        let flag = json!({"name": "kube-api-burst", "value": burst.to_string()});
        config(cp).cluster(json!({"scheduler": {"extraArgs": [flag]}})).write_to(cp);
    };
    let mut burst = 7000;
    ask_for(burst);
    let mut sweep = Sweep::new(cp, command, control_plane.chains(&Baseline::of(cp, command)))
        .watching_the_lease_from(cp)
        .followed_by(RESTART)
        .abandoning();
    while sweep.has_cuts() {
        burst += 1;
        ask_for(burst);
        sweep.round(|after| cluster::await_boot(cp, after));
        cp.sh(&format!("grep -q kube-api-burst={burst} /proc/$(pidof kube-scheduler)/cmdline"));
        cp.run("kubestrap config view").succeeds().stdout_has(&burst.to_string());
        cluster::assert_intact(cp);
    }
    sweep.hits() + cluster::sweep_worker(cp, worker, FOLLOW, workers)
}

pub fn renew(lab: &Lab, plan: Plan) -> usize {
    let [cp] = &lab.hosts_from(20, ["renewed"]);
    cluster::start(cp, &[]);
    let kubeconfig = || cp.sh("sha256sum /etc/kubernetes/scheduler.conf");
    let mut sweep = Sweep::new(cp, RENEW, plan.chains(&Baseline::of(cp, RENEW)))
        .watching_the_lease_from(cp)
        .followed_by(FOLLOW);
    while sweep.has_cuts() {
        let before = kubeconfig();
        scheduler_round(&mut sweep, cp);
        assert_ne!(kubeconfig(), before);
        cp.sh("kubectl --kubeconfig /etc/kubernetes/scheduler.conf get nodes");
    }
    sweep.hits()
}

pub fn restart(lab: &Lab, scheduler: Plan, kubelet: Plan) -> usize {
    let [cp, worker] = &lab.hosts_from(30, ["restarted", "w2"]);
    cluster::start(cp, &[worker]);
    let mut sweep = Sweep::new(cp, RESTART, scheduler.chains(&Baseline::of(cp, RESTART)))
        .watching_the_lease_from(cp)
        .followed_by(RENEW);
    while sweep.has_cuts() {
        scheduler_round(&mut sweep, cp);
    }
    sweep.hits() + restart_kubelet(cp, worker, kubelet)
}

fn scheduler_round(sweep: &mut Sweep, cp: &Host) {
    cluster::clear_back_off(cp);
    let before = cp.container_id("kube-scheduler");
    sweep.round(|after| cluster::await_boot(cp, after));
    assert_ne!(cp.container_id("kube-scheduler"), before);
    cluster::assert_intact(cp);
}

fn restart_kubelet(cp: &Host, worker: &Host, plan: Plan) -> usize {
    let command = "kubestrap restart kubelet --yes";
    let invocation = || worker.sh("systemctl show -p InvocationID kubelet");
    let mut sweep = Sweep::new(worker, command, plan.chains(&Baseline::of(worker, command)))
        .watching_the_lease_from(cp)
        .followed_by("kubestrap upgrade node");
    while sweep.has_cuts() {
        let before = invocation();
        sweep.round(|after| cluster::await_boot(worker, after));
        assert_ne!(invocation(), before);
        cluster::await_kubelet(worker);
        worker.assert_nothing_unfinished();
    }
    cp.await_lease_renewal(worker);
    sweep.hits()
}
