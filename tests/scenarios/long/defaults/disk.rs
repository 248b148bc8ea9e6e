//! etcd's disk, too small from the start or filled later.

use serde_json::json;

use crate::harness::Kubernetes::V1_33;
use crate::harness::{ClusterConfig, Lab};

const INIT: &str = "kubestrap init --config /root/init.yaml";
const FULL: &str = "the disk that holds /var/lib/etcd is full";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_full_disk_is_named_by_preflight_by_doctor_and_by_a_wait() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts_with(["cp1"], |host| host.kubernetes(V1_33));
    ClusterConfig::new(&cp)
        .addons(&[])
        .cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}))
        .write_to(&cp);
    cp.sh("mount --mkdir -t tmpfs -o mode=700,size=40m tmpfs /var/lib/etcd");
    cp.verdict("a small disk", INIT, 2, &["[DiskSpace]", FULL]);
    let unchecked = format!("{INIT} --ignore-preflight-errors DiskSpace");
    let error = cp
        .verdict("a small disk, unchecked", &unchecked, 1, &[FULL, "no space left"])
        .error()
        .to_owned();
    assert!(!error.contains("goroutine") && !error.contains("extraArgs"), "{error}");
    cp.sh(&format!("mount -o remount,size=500m /var/lib/etcd; {INIT}"));
    cp.await_doctor_ok();

    let fill = "cat /dev/zero >/var/lib/etcd/filler || true";
    // etcd stops while a command waits for the API, and is still down as the next one begins.
    cp.sh("pkill -STOP -x kube-apiserver");
    let waiting = cp.spawn("kubestrap reconfigure --yes");
    assert!(waiting.line_with("waiting for").is_some(), "{}", waiting.finish());
    cp.sh(&format!("pkill -STOP -x etcd; {fill}"));
    waiting.finish().fails_with(2, FULL);
    cp.run("kubestrap reconfigure --yes").fails_with(2, FULL);
    cp.sh("rm /var/lib/etcd/filler; pkill -CONT -x 'etcd|kube-apiserver'");
    cp.await_doctor_ok();

    cp.sh(fill);
    cp.assert_findings(&[&["DiskSpace", FULL]]);
    let upgrade = "kubestrap upgrade apply v1.34.3 --yes";
    cp.run(upgrade).fails_with(2, FULL);
    cp.sh("rm /var/lib/etcd/filler");
    cp.await_doctor_ok();

    let run = cp.spawn(upgrade);
    assert!(run.line_with("apiserver.crt").is_some(), "{}", run.finish());
    // Large values use up the log that etcd has set aside.
    cp.sh(fill);
    cp.sh("cd /etc/kubernetes/pki/etcd; for key in $(seq 99); do
        head -c 1000000 /dev/zero | tr '\\0' x | etcdctl --cacert ca.crt --cert peer.crt --key peer.key put filler$key || break
    done");
    run.finish().fails_with(1, FULL);
}
