//! Sweeps of `etcd restore`, `etcd snapshot`, `node remove` and `abandon`.

use serde_json::Value;

use super::cluster::{self, RESTART};
use crate::harness::{Host, Lab};
use crate::sweep::plan::{Baseline, Plan};
use crate::sweep::rounds::Sweep;

const SNAPSHOT: &str = "kubestrap etcd snapshot /root/archives/a.tar --yes";

pub fn restore(lab: &Lab, plan: Plan) -> usize {
    let [cp] = &lab.hosts_from(10, ["restored"]);
    cluster::start(cp, &[]);
    cp.sh(&format!("mkdir /root/archives; {SNAPSHOT}"));
    let command = "kubestrap etcd restore /root/archives/a.tar --yes";
    let mut sweep =
        Sweep::new(cp, command, plan.chains(&Baseline::of(cp, command))).followed_by(RESTART);
    while sweep.has_cuts() {
        cp.kubectl("-n kube-system create configmap later");
        sweep.round(|_| {
            // etcd must never start without data.
            cp.sh("test -d /var/lib/etcd/member -o ! -e /etc/kubernetes/manifests/etcd.yaml");
        });
        assert_eq!(cp.kubectl("-n kube-system get configmap later --ignore-not-found"), "");
        assert_eq!(cp.lease_holder().as_deref(), Ok(""));
        cluster::assert_intact(cp);
    }
    sweep.hits()
}

pub fn snapshot_and_node_remove(lab: &Lab, snapshots: Plan, removals: Plan) -> usize {
    let [cp, worker] = &lab.hosts_from(20, ["cp", "w1"]);
    cluster::start(cp, &[worker]);
    cp.sh("mkdir /root/archives");
    snapshot(cp, snapshots) + node_remove(cp, worker, removals)
}

fn snapshot(cp: &Host, plan: Plan) -> usize {
    let assert_archive_whole = || {
        cp.sh("cd $(mktemp -d); tar xf /root/archives/a.tar; sha256sum -c SHA256SUMS; rm -r $PWD");
    };
    let mut sweep = Sweep::new(cp, SNAPSHOT, plan.chains(&Baseline::of(cp, SNAPSHOT)))
        .watching_the_lease_from(cp)
        .followed_by("kubestrap reconfigure --yes");
    while sweep.has_cuts() {
        sweep.round(|after| {
            assert_archive_whole();
            cluster::await_boot(cp, after);
        });
        assert_archive_whole();
        assert_eq!(cp.sh("ls -A /root/archives"), "a.tar", "no partial file stays");
        cluster::assert_intact(cp);
    }
    sweep.hits()
}

fn node_remove(cp: &Host, worker: &Host, plan: Plan) -> usize {
    let (command, join) = ("kubestrap node remove w1 --yes", cp.join_command());
    let mut sweep = Sweep::new(cp, command, plan.chains(&Baseline::by_lines(cp, command)))
        .watching_the_lease_from(cp)
        .followed_by(SNAPSHOT);
    while sweep.has_cuts() {
        worker.sh(&format!("kubestrap reset --force; {join}"));
        cp.await_ready(&[worker]);
        sweep.round(|after| cluster::await_boot(cp, after));
        assert_eq!(cp.kubectl("get nodes -o name"), "node/cp");
        cluster::assert_intact(cp);
    }
    sweep.hits()
}

pub fn abandon(lab: &Lab, plan: Plan) -> usize {
    let [cp] = &lab.hosts_from(30, ["abandoned"]);
    cluster::start(cp, &[]);
    let command = "kubestrap abandon --yes";
    cp.kill_holding_the_lease(RESTART);
    // The Lease is the killed restart's, so an interrupted abandon need not have released it.
    let mut sweep =
        Sweep::new(cp, command, plan.chains(&Baseline::by_lines(cp, command))).followed_by(RESTART);
    while sweep.has_cuts() {
        await_scheduler(cp);
        cp.kill_holding_the_lease(RESTART);
        sweep.round(|after| cluster::await_boot(cp, after));
        assert_eq!(cp.lease_holder().as_deref(), Ok(""));
        await_scheduler(cp);
        cluster::assert_intact(cp);
    }
    sweep.hits()
}

/// `abandon` does not wait for the component whose restart it leaves to the kubelet.
fn await_scheduler(cp: &Host) {
    cluster::clear_back_off(cp);
    // The old scheduler answers until the kubelet has seen the new manifest.
    let manifest = cp.read("/etc/kubernetes/manifests/kube-scheduler.yaml");
    let manifest: Value = serde_yaml::from_str(&manifest).expect("a Pod");
    let mark = manifest["metadata"]["annotations"]["kubestrap.io/handover"].as_str();
    let query = r"-o 'jsonpath={.metadata.annotations.kubestrap\.io/handover}'";
    let pod = format!("-n kube-system get pod kube-scheduler-{}", cp.name());
    cp.await_kubectl(&format!("{pod} {query}"), mark.unwrap_or_default());
    cp.await_doctor_ok();
}
