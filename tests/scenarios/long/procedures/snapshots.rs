//! A scheduled, encrypted snapshot outlives all control-plane nodes.

use age::secrecy::ExposeSecret;
use serde_json::json;

use crate::harness::{Fleet, Host, Lab, TIMEOUT, eventually};
use crate::restore::secrets;

const DIRECTORY: &str = "/var/back ups";

fn archives(cp: &Host) -> Vec<String> {
    cp.sh(&format!("ls '{DIRECTORY}'")).lines().map(String::from).collect()
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn an_encrypted_scheduled_snapshot_is_restored_at_another_address() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, blank, machine] =
        lab.hosts(["cp1", "cp2", "cp3", "w1", "blank", "laptop"]);
    let (mut fleet, key) = (Fleet::new(&machine, &cp1), age::pq::Identity::generate());
    let snapshots = json!({"schedule": "yearly", "directory": DIRECTORY, "keep": 2, "recipients": [key.to_public().to_string()]});
    fleet.change_cluster(json!({"encryptSecrets": true, "snapshots": snapshots}));
    fleet.add("control-plane", &[&cp1, &cp2, &cp3]);
    fleet.add("worker", &[&w1]);
    fleet.apply();
    cp1.kubectl("create secret generic kept --from-literal word=before");
    assert_eq!(cp3.sh("systemctl is-enabled kubestrap-snapshot.timer"), "enabled");

    fleet.change_cluster(json!({"snapshots": {"schedule": "*:*:0/10"}}));
    fleet.apply();
    let first =
        eventually("there is a snapshot", TIMEOUT, || archives(&cp2).pop().ok_or_else(String::new));
    eventually("the first one is pruned", TIMEOUT, || match archives(&cp2) {
        kept if kept.len() == 2 && !kept.contains(&first) => Ok(()),
        kept => Err(kept.join(" ")),
    });
    a_full_disk_costs_no_snapshot(&cp3);

    cp2.sh("systemctl stop kubestrap-snapshot.timer");
    let archive =
        cp2.sh(&format!("base64 '{DIRECTORY}/{}'", archives(&cp2).pop().expect("an archive")));
    blank.write("/root/a.txt", &archive);
    blank.sh("base64 -d /root/a.txt >/root/a.age; ! grep -qa 'PRIVATE KEY' /root/a.age");
    blank.write("/root/key.txt", key.to_string().expose_secret());
    [cp1, cp2, cp3].into_iter().for_each(Host::destroy);
    blank.run("kubestrap etcd restore /root/a.age --yes").fails_with(3, "--identity");
    blank.sh("apt-get update -q; apt-get install -qy --no-install-recommends keepalived");
    let restore = "kubestrap etcd restore /root/a.age --identity /root/key.txt --assume-members-stopped --yes";
    blank.interrupt_in(restore, "start", false);
    blank.sh(restore);

    assert_eq!(
        (secrets(&blank).as_str(), blank.healthy_members().as_str()),
        ("kept=before", "cp2")
    );
    blank.await_lease_renewal(&w1);
    blank.start_web_pod("later", &w1);
    blank.await_kubectl("logs later", "later started");
    assert_eq!(blank.sh("systemctl is-active kubestrap-snapshot.timer"), "active");
}

fn a_full_disk_costs_no_snapshot(cp: &Host) {
    let take = format!("kubestrap etcd snapshot '{DIRECTORY}' --keep 1");
    cp.sh(&format!(
        "systemctl stop kubestrap-snapshot.timer kubestrap-snapshot.service
        mount -t tmpfs -o size=300M small '{DIRECTORY}'; {take}; cat /dev/zero >'{DIRECTORY}/other' || true"
    ));
    let before = cp.sh(&format!("sleep 1; sha256sum '{DIRECTORY}'/kubestrap*"));
    assert_ne!(cp.run(&take).code, Some(0));
    assert_eq!(cp.sh(&format!("sha256sum '{DIRECTORY}'/kubestrap*")), before);
    eventually("doctor misses a snapshot", TIMEOUT, || {
        let findings = cp.findings().join("\n");
        if findings.contains("Snapshot: ") { Ok(()) } else { Err(findings) }
    });
}
