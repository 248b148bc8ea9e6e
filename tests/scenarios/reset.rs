//! `reset` makes a host usable again, and destroys nothing else.

use crate::harness::{ClusterConfig, Host, Lab};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn hosts_that_were_reset_join_and_init_again() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts(["cp1", "w1"]);
    let config = ClusterConfig::new(&cp).addons(&["coredns", "kube-proxy"]);
    let join = cp.init(&config).last_two_lines();
    worker.sh(&join);
    cp.await_ready(&[&cp, &worker]);
    cp.start_web_pod("before", &worker);

    let joined = worker.node_files();
    worker.run("kubestrap reset </dev/null").exits(1);
    worker.run("echo n | kubestrap reset").exits(1);
    assert_eq!(worker.node_files(), joined, "nobody said yes");

    worker.sh("echo y | kubestrap reset");
    worker.assert_blank();
    let ready = r#"get node w1 -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'"#;
    assert_eq!(cp.kubectl(ready), "True", "the stale Node still looks alive");
    worker.sh(&join);
    cp.start_web_pod("after", &worker);

    let old_ca = cp.read("/etc/kubernetes/pki/ca.crt");
    for host in [&worker, &cp] {
        // As after a reboot, containerd listens but is still reading its state.
        host.sh("systemctl stop containerd; systemctl start --no-block containerd
            until [ -S /run/containerd/containerd.sock ]; do :; done; kubestrap reset --force");
        host.assert_blank();
    }
    worker.sh(&cp.init(&config).last_two_lines());
    assert_ne!(cp.read("/etc/kubernetes/pki/ca.crt"), old_ca);
    assert_eq!(cp.kubectl("get pods -o name"), "", "nothing is left of the old cluster");
    cp.await_ready(&[&cp, &worker]);
    cp.assert_service_answers_by_name(&cp, &worker);

    reset_ends_a_process_that_the_runtime_does_not_list(&worker);
    reset_spares_the_data_of_a_volume_it_cannot_unmount(&cp);
    a_reset_that_is_killed_once_the_ca_is_gone_is_still_known(&cp);
}

fn reset_ends_a_process_that_the_runtime_does_not_list(node: &Host) {
    let start = "systemd-run --collect --slice kubepods.slice sleep 600";
    node.sh(start);
    node.run("kubestrap reset --force").succeeds().stderr_has("the runtime did not end");
    node.assert_blank();

    node.sh(&format!("{start}; kubestrap reset --force"));
    assert_eq!(node.sh("pgrep --count -x sleep"), "1", "this host is no node any more");
}

fn reset_spares_the_data_of_a_volume_it_cannot_unmount(cp: &Host) {
    // Bind mounts from the same filesystem, which a comparison of devices would not notice.
    // They are outside pods/, where the kubelet would clear them away as orphans.
    let volumes = "/var/lib/kubelet/plugins/lab.test";
    for volume in ["busy", "idle"] {
        cp.write(&format!("/var/data/{volume}/file"), "precious\n");
        cp.sh(&format!("mount --mkdir --bind /var/data/{volume} {volumes}/{volume}"));
    }
    let user = cp.spawn(&format!("cd {volumes}/busy; echo holding; sleep 600"));
    assert!(user.line_with("holding").is_some());

    cp.run("kubestrap reset --force").exits(1).stderr_has(&format!("{volumes}/busy"));

    assert_eq!(cp.read(&format!("{volumes}/busy/file")), "precious\n");
    assert!(!cp.exists(&format!("{volumes}/idle/file")));

    user.signal("KILL");
    assert_eq!(user.finish().code, None);
    cp.await_output("pgrep --count sleep || true", "0");
    cp.sh("kubestrap reset --force");
    cp.assert_blank();
    assert_eq!(cp.sh("cat /var/data/{busy,idle}/file"), "precious\nprecious");
}

fn a_reset_that_is_killed_once_the_ca_is_gone_is_still_known(cp: &Host) {
    let init = "kubestrap init --config /root/init.yaml";
    cp.sh(init);
    let kill = "strace -o /dev/null -f -P /etc/kubernetes/admin.conf -e inject=unlink,unlinkat:signal=KILL";
    assert_ne!(cp.run(&format!("{kill} kubestrap reset --force")).code, Some(0));
    assert!(cp.exists("/etc/kubernetes/admin.conf") && !cp.exists("/etc/kubernetes/pki/ca.crt"));
    cp.run(init).fails_with(2, "kubestrap reset");
    cp.sh("kubestrap reset --force");
    cp.assert_blank();
}
