//! `reconfigure` on two control planes that kubeadm made.

use serde_json::{Value, json};

use crate::harness::{ClusterConfig, Host, Lab};
use crate::reconfigure::{APPLY, FOLLOW, edit};

fn api_server(names: &[&str], flag: &str, value: &str) -> Value {
    json!({"apiServer": {"certSANs": names, "extraArgs": [{"name": flag, "value": value}]}})
}

fn stored(cp: &Host) -> String {
    cp.kubectl(
        "-n kube-system get configmap kubeadm-config kubelet-config -o 'jsonpath={.items[*].data}'",
    )
}

fn serves_as(cp: &Host, name: &str) -> bool {
    let request = format!(
        "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --resolve {name}:6443:{} https://{name}:6443/readyz",
        cp.address()
    );
    cp.run(&request).code == Some(0)
}

fn running_flags(cp: &Host) -> String {
    cp.sh("tr '\\0' ' ' </proc/$(pidof kube-apiserver)/cmdline")
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn settings_reach_both_of_kubeadms_control_planes() {
    let lab = Lab::acquire();
    let [cp1, cp2] = lab.hosts(["cp1", "cp2"]);
    ClusterConfig::new(&cp1)
        .cluster(api_server(&["old.test"], "audit-log-maxage", "3"))
        .write_to(&cp1);
    let init = cp1.run("kubeadm init --config /root/init.yaml --upload-certs").succeeds();
    cp1.fit_corefile_to_the_lab();
    cp2.sh(&init.control_plane_join().replacen("kubeadm", "kubestrap", 1));
    // With no record, it is what kubeadm's slower join would have left.
    cp2.sh("rm -r /var/lib/kubestrap");
    cp1.await_doctor_ok();
    cp2.await_doctor_ok();
    let state = || (cp1.node_files(), stored(&cp1));
    let before = state();
    edit(&cp1, json!({}));
    cp1.run(APPLY).succeeds().stderr_has("nothing differs");
    edit(&cp1, json!({"ClusterConfiguration": {"networking": {"dnsDomain": "other.test"}}}));
    cp1.run(&format!("{APPLY} --yes")).fails_with(2, "running Pods search that domain");

    edit(
        &cp1,
        json!({"ClusterConfiguration": {"etcd": {"local": {"extraArgs": [{"name": "wal-dir", "value": "/wal"}]}}}}),
    );
    cp1.run(&format!("{APPLY} --yes")).fails_with(2, "--wal-dir");

    let volume = json!({"name": "policy", "hostPath": "/absent", "mountPath": "/policy", "pathType": "File"});
    edit(
        &cp1,
        json!({"ClusterConfiguration": {"scheduler": {"extraVolumes": [volume]}}, "KubeletConfiguration": {"evictionHard": {"memory.available": "1Mi"}}}),
    );
    cp1.run(&format!("{APPLY} --yes"))
        .fails_with(2, "/absent is to be mounted")
        .warns(1, "--eviction-hard overrides");

    let cluster = api_server(&["new.test"], "event-ttl", "2h");
    edit(&cp1, json!({"ClusterConfiguration": cluster, "KubeletConfiguration": {"maxPods": 77}}));
    cp1.run(APPLY).fails_with(1, "not confirmed").stdout_has("+new.test -old.test");
    cp1.run(&format!("{APPLY} --dry-run")).succeeds().stdout_has("+    - --event-ttl=2h");
    assert_eq!(state(), before);
    cp1.interrupt_in(&format!("{APPLY} --yes"), "commit", false);
    cp1.assert_findings(&[&["Unfinished", "kubestrap reconfigure"]]);
    assert_eq!(cp1.json(&format!("{APPLY} --yes"))["otherNodes"], json!(["cp2"]));
    cp2.assert_findings(&[
        &["CertificateNames", "+new.test"],
        &["Drift", "maxPods"],
        &["Drift", "kube-apiserver"],
    ]);
    cp2.interrupt_in(FOLLOW, "certificates", false);
    cp2.sh(FOLLOW);
    for cp in [&cp1, &cp2] {
        assert!(serves_as(cp, "new.test") && !serves_as(cp, "old.test"));
        let flags = running_flags(cp);
        assert!(flags.contains("--event-ttl=2h") && !flags.contains("audit-log-maxage"), "{flags}");
        cp1.await_kubectl(
            &format!("get node {} -o 'jsonpath={{.status.capacity.pods}}'", cp.name()),
            "77",
        );
        cp.await_doctor_ok();
    }

    let settings = || {
        (
            cp1.sh(
                "cat /etc/kubernetes/{manifests/*,pki/apiserver.crt} /var/lib/kubelet/config.yaml",
            ),
            stored(&cp1),
        )
    };
    let before = settings();
    edit(&cp1, json!({"ClusterConfiguration": api_server(&["bad.test"], "no-such-flag", "1")}));
    cp2.sh("systemctl stop kubelet");
    cp2.write("/root/new.yaml", &cp1.read("/root/new.yaml"));
    cp2.run(&format!("{APPLY} --yes")).fails_with(2, "the kubelet is stopped");
    cp2.sh("systemctl start kubelet");
    cp1.run(&format!("{APPLY} --yes"))
        .fails_with(1, "unknown flag: --no-such-flag")
        .fails_with(1, "Rolled back");
    assert_eq!(settings(), before);
    assert!(serves_as(&cp1, "new.test"));
    edit(&cp1, json!({"KubeletConfiguration": {"cpuManagerPolicy": "no-such-policy"}}));
    cp1.run(&format!("{APPLY} --yes")).fails_with(1, "no-such-policy").fails_with(1, "Rolled back");
    assert_eq!(settings(), before);
    cp1.await_doctor_ok();
}
