//! A second control-plane node: joining it, and taking either out.

use serde_json::json;

use crate::harness::{ClusterConfig, Lab};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_failed_or_killed_join_and_a_reset_leave_etcd_whole() {
    let lab = Lab::acquire();
    let [cp1, cp2] = lab.hosts(["cp1", "cp2"]);
    let join = cp1.init_and_upload(&ClusterConfig::new(&cp1).addons(&[])).control_plane_join();

    let bad_flag =
        json!([{"op": "add", "path": "/spec/containers/0/command/-", "value": "--no-such-flag"}]);
    cp2.write("/root/patches/etcd+json.json", &bad_flag.to_string());
    cp2.run(&format!("{join} --patches /root/patches")).fails_with(1, "no-such-flag");
    assert_eq!(cp1.etcd_members(), "cp1");
    assert!(!cp2.exists("/etc/kubernetes/manifests/etcd.yaml"));

    let killed = cp2.spawn(&join);
    assert!(killed.line_with("etcd.yaml").is_some());
    killed.signal("KILL");
    assert_eq!(killed.finish().code, None);
    assert!(cp1.etcd_members().contains("learner:"));
    cp2.run(&join).succeeds().stderr_has("adopted etcd member");
    assert_eq!(cp1.etcd_members(), "cp1 cp2");

    // The first member's manifest does not name the second.
    cp1.sh("kubestrap reset --force");
    assert_eq!(cp2.etcd_members(), "cp2");
    cp2.etcdctl("put still writable");
    assert_eq!(cp1.sh("ls -d /var/lib/etcd*/* 2>/dev/null || true"), "");

    // Its manifest names a peer, and with etcd down only its data can say that the peer has left.
    cp2.sh("systemctl stop kubelet; kill -KILL $(pidof etcd)");
    cp2.run("echo n | kubestrap reset").fails_with(1, "not confirmed");
    assert!(cp2.exists("/var/lib/etcd/member"));
    cp2.run("kubestrap reset --force").succeeds().stderr_has("/var/lib/etcd.kept-");
    cp2.sh("test -s /var/lib/etcd.kept-*/member/snap/db; test ! -e /var/lib/etcd/member");
}
