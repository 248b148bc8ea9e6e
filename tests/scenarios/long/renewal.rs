//! `certs renew --restart`, in clusters that run and in ones that have expired.

use serde_json::json;

use crate::harness::{ClusterConfig, Host, Lab};

const RENEW: &str = "kubestrap certs renew all --restart";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn certificates_are_renewed_before_and_after_they_expire() {
    Lab::side_by_side(&[
        an_expired_cluster_and_its_worker_come_back,
        two_control_planes_renew_in_turn,
    ]);
}

fn await_expiry(host: &Host, file: &str) {
    host.await_output(
        &format!("openssl x509 -checkend 0 -noout -in {file} || true"),
        "Certificate will expire",
    );
}

fn reboot(host: &Host) {
    host.power_off();
    host.power_on();
}

fn an_expired_cluster_and_its_worker_come_back(lab: &Lab) {
    let [cp, worker] = lab.hosts_from(20, ["cp", "w1"]);
    let signing = json!({"extraArgs": [{"name": "cluster-signing-duration", "value": "20s"}]});
    ClusterConfig::new(&cp)
        .cluster(json!({"certificateValidityPeriod": "70s", "controllerManager": signing}))
        .write_to(&cp);
    cp.sh("kubeadm init --config /root/init.yaml --skip-phases addon");
    worker.sh(&cp.join_command());
    cp.kubectl("create configmap from-before");
    cp.run("kubestrap certs check-expiration --within 30d").fails_with(1, "apiserver");
    await_expiry(&cp, "/etc/kubernetes/pki/etcd/healthcheck-client.crt");
    for host in [&cp, &worker] {
        await_expiry(host, "/var/lib/kubelet/pki/kubelet-client-current.pem");
        reboot(host);
    }
    assert!(cp.try_kubectl("--request-timeout 2s get nodes").code != Some(0));
    cp.assert_findings(&[
        &["CertificateExpiry", "apiserver", RENEW],
        &["CertificateExpiry", "the kubelet's"],
    ]);

    // Without settings, the new ones would be as short-lived as the old.
    cp.run(&format!("{RENEW} --dry-run")).succeeds().warns(1, "last under a day");
    ClusterConfig::new(&cp).write_to(&cp);
    cp.run(&format!("{RENEW} --config /root/init.yaml"))
        .succeeds()
        .stderr_has("kube-apiserver serves")
        .stderr_has("accepts the kubelet's");

    cp.kubectl("get configmap from-before");
    cp.sh("kubestrap certs check-expiration --within 30d; test -L /var/lib/kubelet/pki/kubelet-client-current.pem");
    worker.assert_findings(&[&["CertificateExpiry", "token create"]]);
    worker.run("kubestrap certs renew all").fails_with(1, "no CA key");
    worker.sh(&cp.join_command());
    cp.await_lease_renewal(&worker);
    cp.await_lease_renewal(&cp);
    assert!(!worker.exists("/etc/kubernetes/pki/ca.key"));
}

fn two_control_planes_renew_in_turn(lab: &Lab) {
    let [cp1, cp2] = lab.hosts(["cp1", "cp2"]);
    let config = ClusterConfig::new(&cp1).addons(&[]);
    cp2.sh(&cp1.init_and_upload(&config).control_plane_join());
    let names = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    let (files, containers) = (cp2.node_files(), names.map(|name| cp2.container_id(name)));
    cp2.run(RENEW).fails_with(1, "not confirmed");
    cp2.sh(&format!("{RENEW} --dry-run"));
    assert_eq!(cp2.node_files(), files);
    cp2.interrupt_in(&format!("{RENEW} --yes"), "restart", false);
    assert_eq!(cp2.json(&format!("{RENEW} --yes"))["renewed"].as_array().map(Vec::len), Some(11));
    for (name, before) in names.iter().zip(containers) {
        assert_ne!(cp2.container_id(name), before, "{name}");
    }
    cp2.await_doctor_ok();

    for cp in [&cp1, &cp2] {
        config.clone().cluster(json!({"certificateValidityPeriod": "1s"})).write_to(cp);
        cp.run("kubestrap certs renew all --config /root/init.yaml")
            .succeeds()
            .warns(1, "last only 1s");
    }
    await_expiry(&cp2, "/var/lib/kubelet/pki/kubelet-client-current.pem");
    [&cp1, &cp2].into_iter().for_each(reboot);
    cp1.run(RENEW).succeeds().warns(1, "run the same command on cp2");
    config.write_to(&cp2);
    cp2.sh(&format!("{RENEW} --config /root/init.yaml"));
    cp2.kubectl("--server https://192.0.2.11:6443 create configmap written-again");
    cp1.await_kubectl("get --raw /readyz", "ok");
    cp1.sh("kubestrap node remove node/cp2 --yes");
    cp2.await_output("kubestrap doctor | grep -c 'Removed' || true", "1");
}
