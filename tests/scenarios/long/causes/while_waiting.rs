//! Faults that show only once the kubelet runs. Correcting them and running init again works.

use std::thread;

use serde_json::{Value, json};

use crate::harness::{ClusterConfig, Host, Lab};

const INIT: &str = "kubestrap init --config /root/init.yaml";

fn good(host: &Host) -> ClusterConfig {
    ClusterConfig::new(host).addons(&[]).cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}))
}

fn flag(name: &str) -> Value {
    json!([{"name": name, "value": "1"}])
}

#[track_caller]
fn fails(host: &Host, fault: &str, config: ClusterConfig, words: &[&str]) {
    config.write_to(host);
    host.verdict(fault, INIT, 1, words);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn what_stops_a_component_is_named_and_a_corrected_init_finishes() {
    let lab = Lab::acquire();
    let [flags, files, rivals, slow] = lab.hosts(["flags", "files", "rivals", "slow"]);
    thread::scope(|scope| {
        scope.spawn(|| a_slow_machine_and_an_early_restart_are_no_failure(&slow));
        scope.spawn(|| bad_flags_and_a_wrong_address(&flags));
        scope.spawn(|| missing_files_and_images(&files));
        faults_that_come_after_preflight(&rivals);
    });
}

fn bad_flags_and_a_wrong_address(host: &Host) {
    let kubelet = json!({"nodeRegistration": {"kubeletExtraArgs": flag("max-podz")}});
    fails(
        host,
        "a bad kubelet flag",
        good(host).init(kubelet),
        &["the kubelet exits", "unknown flag: --max-podz"],
    );
    let etcd = json!({"etcd": {"local": {"extraArgs": flag("quota-bytez")}}});
    fails(host, "a bad etcd flag", good(host).cluster(etcd), &["etcd exits", "-quota-bytez"]);

    // etcd starts this time, and stores the wrong address as its own.
    host.add_interface("198.51.100.10");
    let wrong = good(host).init(json!({"localAPIEndpoint": {"advertiseAddress": "198.51.100.10"}}));
    let api = json!({"apiServer": {"extraArgs": flag("audit-log-pth")}});
    fails(
        host,
        "a bad API server flag",
        wrong.cluster(api),
        &["kube-apiserver exits", "unknown flag: --audit-log-pth"],
    );
    host.await_output("curl -fs 127.0.0.1:2381/health | jq -r .health", "true");

    host.run(&format!("{INIT} --service-cidr 10.200.0.0/16")).fails_with(2, "serviceSubnet");
    host.init(&good(host));
    let peers = host.etcdctl("member list -w json | jq -r '.members[].peerURLs[]'");
    assert_eq!(peers, format!("https://{}:2380", host.address()));
    host.await_ready(&[host]);

    let before = host.node_files();
    good(host).cluster(json!({"scheduler": {"extraArgs": flag("v")}})).write_to(host);
    host.run(INIT).fails_with(2, "another configuration").stderr_has("scheduler.extraArgs");
    assert_eq!(host.node_files(), before);
}

fn missing_files_and_images(host: &Host) {
    let volume = json!({"name": "policy", "hostPath": "/etc/policy.yaml", "mountPath": "/policy", "pathType": "File"});
    let mounting = good(host).cluster(json!({"apiServer": {"extraVolumes": [volume]}}));
    fails(
        host,
        "a missing file to mount",
        mounting,
        &["cannot start kube-apiserver", "/etc/policy.yaml is not a file"],
    );

    host.sh("kubestrap reset --force");
    let absent = good(host).cluster(json!({"etcd": {"local": {"imageTag": "3.5.99-0"}}}));
    let absent = absent.init(json!({"nodeRegistration": {"imagePullPolicy": "Never"}}));
    fails(host, "a missing image", absent, &["cannot start etcd", "etcd:3.5.99-0"]);

    // Once the configuration is stored the cluster may be in use, even while its API is away.
    good(host).write_to(host);
    let init = host.spawn_in_lockstep(INIT);
    init.run_until(|line| line.contains("the configuration is in")).expect("it gets that far");
    init.job.signal("KILL");
    assert_eq!(init.finish().code, None);
    host.sh("systemctl stop kubelet; pkill -KILL -x kube-apiserver");
    host.run(&format!("{INIT} --service-dns-domain other")).fails_with(2, "dnsDomain");
    host.sh(INIT);
}

fn faults_that_come_after_preflight(host: &Host) {
    good(host).write_to(host);
    let unchecked = format!("{INIT} --ignore-preflight-errors Port-10259");
    host.sh("systemd-run -u squatter busybox httpd -f -p 127.0.0.1:10259");
    host.verdict(
        "a port taken after preflight",
        &unchecked,
        1,
        &["kube-scheduler exits", "10259 is in use by busybox"],
    );
    host.sh("systemctl stop squatter; kubestrap reset --force");

    let stopping = format!(
        "{INIT} 2> >(tee /dev/stderr | (grep -q 'started the kubelet'; systemctl stop containerd; cat >/dev/null))"
    );
    host.follow(
        host.verdict("containerd stopped after preflight", &stopping, 1, &["containerd"]).error(),
    );
    host.sh(INIT);
}

fn a_slow_machine_and_an_early_restart_are_no_failure(host: &Host) {
    good(host).write_to(host);
    host.throttle(25);

    let init = host.spawn(INIT);
    host.await_output("pkill -KILL -x etcd && echo killed", "killed");

    init.finish().succeeds();
}
