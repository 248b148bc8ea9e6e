//! `restart`, `abandon` and `certs renew --restart`, on a cluster that tokens.rs lends.

use serde_json::json;

use crate::harness::Host;

const RESTART: &str = "kubestrap restart kube-scheduler";
const ABANDON: &str = "kubestrap abandon";

pub fn components_restart_and_an_unfinished_restart_is_abandoned(cp: &Host, worker: &Host) {
    cp.await_doctor_ok();
    only_what_is_named_restarts(cp, worker);
    abandon_ends_what_a_kill_left(cp);
    a_renewal_restarts_the_certificates_user(cp);
    cp.await_doctor_ok();
}

fn only_what_is_named_restarts(cp: &Host, worker: &Host) {
    let containers = || ["kube-scheduler", "kube-apiserver"].map(|name| cp.container_id(name));
    let before = containers();
    cp.run(RESTART).fails_with(1, "not confirmed");
    cp.sh(&format!("{RESTART} --dry-run"));
    assert_eq!(containers(), before);

    assert_eq!(cp.json(&format!("{RESTART} --yes"))["restarted"], json!(["kube-scheduler"]));
    let after = containers();
    assert!(after[0] != before[0] && after[1] == before[1], "{before:?} became {after:?}");

    let kubelet = || worker.sh("systemctl show -p MainPID kubelet");
    let before = kubelet();
    assert_eq!(worker.json("kubestrap restart kubelet --yes")["restarted"], json!(["kubelet"]));
    assert_ne!(kubelet(), before);
}

fn abandon_ends_what_a_kill_left(cp: &Host) {
    cp.kill_holding_the_lease("kubestrap restart kube-controller-manager --yes");
    cp.assert_findings(&[&["Unfinished", "kubestrap restart"]]);
    cp.run(ABANDON).fails_with(1, "not confirmed");
    cp.sh(&format!("{ABANDON} --dry-run"));
    assert_eq!(cp.lease_holder().as_deref(), Ok(cp.name()));

    let result = cp.json(&format!("{ABANDON} --yes"));
    assert!(result["abandoned"].as_str().is_some_and(|it| it.contains("restart")), "{result}");
    assert_eq!(cp.lease_holder().as_deref(), Ok(""));
    assert_eq!(cp.json(&format!("{ABANDON} --yes"))["abandoned"], json!(null));
    cp.await_doctor_ok();
}

fn a_renewal_restarts_the_certificates_user(cp: &Host) {
    let before = cp.container_id("kube-scheduler");
    let result = cp.json("kubestrap certs renew scheduler.conf --restart --yes");
    assert_eq!(result["renewed"], json!(["scheduler.conf"]));
    assert_ne!(cp.container_id("kube-scheduler"), before);
}
