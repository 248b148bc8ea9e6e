//! What `apply` refuses, all at once and before it changes anything, and what it goes on without.

use serde_json::json;

use crate::harness::{ClusterConfig, Fleet, Lab, VIRTUAL_IP};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn every_obstacle_is_named_at_once_and_a_broken_worker_stops_no_other() {
    let lab = Lab::acquire();
    let names = ["cp1", "unknown", "changed", "password", "twin", "arm", "foreign", "laptop"];
    let [cp1, unknown, changed, password, twin, arm, foreign, machine] = lab.hosts(names);
    let mut fleet = Fleet::new(&machine, &cp1);
    fleet.add("control-plane", &[&cp1]);
    fleet.add("worker", &[&unknown, &changed, &password, &twin, &arm]);
    foreign.init(&ClusterConfig::new(&foreign).addons(&[]));
    foreign.admit(&machine);
    fleet.hosts().push(json!({"address": foreign.address(), "role": "worker"}));
    fleet.hosts().push(json!({"address": "192.0.2.90", "role": "control-plane"}));
    machine.sh(&format!("sed -i '/^{} /d' /home/me/.ssh/known_hosts", unknown.address()));
    changed.sh("cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key; systemctl restart ssh");
    password.sh("echo 'admin ALL=ALL' >/etc/sudoers.d/admin");
    twin.sh("echo -n cp1 >/proc/sys/kernel/hostname");
    arm.sh(
        "printf '#!/bin/sh\necho aarch64\n' >/usr/local/bin/uname; chmod +x /usr/local/bin/uname",
    );
    machine.sh(&format!("ip address add {VIRTUAL_IP}/32 dev eth0"));

    let mut outcome = fleet.run("apply --yes");
    for cause in [
        "192.0.2.10: something holds the virtual IP",
        "192.0.2.11: its host key is unknown",
        "192.0.2.12: its host key has changed",
        "192.0.2.13: its user cannot become root: sudo: a password is required",
        "192.0.2.14: 192.0.2.10 has the name cp1 too",
        "192.0.2.15: its architecture is arm64",
        "192.0.2.16: it belongs to a cluster",
        "192.0.2.90: ssh cannot reach it",
    ] {
        outcome = outcome.fails_with(2, cause);
    }
    cp1.assert_blank();
    assert!(!cp1.exists("/usr/local/bin/kubelet") && !cp1.exists("/usr/sbin/keepalived"));

    machine.sh(&format!("ip address delete {VIRTUAL_IP}/32 dev eth0"));
    arm.sh("rm /usr/local/bin/uname; echo 'not TOML' >/etc/containerd/config.toml");
    fleet.entry(&twin)["name"] = json!("twin");
    fleet.entry(&twin)["jumpHost"] = json!(cp1.address());
    fleet.hosts().retain(|it| {
        [cp1.address(), twin.address(), arm.address()].iter().any(|kept| it["address"] == *kept)
    });
    fleet.hosts().push(json!({"address": "192.0.2.91", "role": "worker"}));
    fleet
        .run("apply --yes")
        .fails_with(1, "192.0.2.15: cannot prepare")
        .fails_with(1, "192.0.2.91: ssh cannot reach it");
    assert_eq!(cp1.nodes(), "cp1:v1.34.3 twin:v1.34.3");

    fleet.hosts().truncate(1);
    fleet.run("apply").succeeds().warns(1, "not in the file, and are left alone: twin");
    fleet.hosts().push(json!({"address": foreign.address(), "role": "worker", "state": "absent"}));
    fleet.entry(&cp1)["labels"] = json!({"a": "b"});
    fleet.run("apply --yes").fails_with(2, "192.0.2.16: it belongs to another cluster");
    assert!(foreign.exists("/var/lib/etcd/member"));

    let holder = cp1.spawn(
        "while echo; do sleep 1; done | kubestrap lease hold --holder 'playbook 42' -o json",
    );
    assert!(holder.line_with(r#""phase":"hold""#).is_some());
    cp1.run("kubestrap node drain twin").fails_with(1, "playbook 42");
    cp1.run("kubestrap restart kube-scheduler --yes").fails_with(1, "playbook 42");
    cp1.sh("KUBESTRAP_LEASE_HOLDER='playbook 42' kubestrap node drain twin");
    holder.signal("KILL");
    assert_eq!(holder.finish().code, None);
}
