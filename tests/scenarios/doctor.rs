//! `doctor` names each planted fault. Other scenarios ask it about expiry, lost members and kubeadm's clusters.

use crate::harness::{ClusterConfig, HostSpec, Kubernetes, Lab};

const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn doctor_is_clean_on_a_healthy_cluster_and_names_each_fault() {
    let lab = Lab::acquire();
    let cp = lab.host(HostSpec::new("cp1", 10).kubernetes(Kubernetes::V1_33));
    let worker = lab.host(HostSpec::new("w1", 11).kubernetes(Kubernetes::V1_33).without_cni());
    cp.run("kubestrap doctor").fails_with(1, "not part of a cluster");
    let join =
        cp.init(&ClusterConfig::new(&cp).addons(&["coredns", "kube-proxy"])).last_two_lines();
    cp.await_doctor_ok();
    let files = cp.node_files();
    cp.run("kubestrap doctor").succeeds().stdout_has("No problems found");
    assert_eq!(cp.node_files(), files);

    worker.sh(&join);
    worker.replace_kubelet(Kubernetes::V1_34, &cp);
    worker.assert_findings(&[
        &["CNI", "no Pod network"],
        &["KubeletVersion", "newer"],
        &["Node", "not Ready"],
    ]);
    worker.sh("systemctl stop kubelet containerd");
    worker
        .assert_findings(&[&["CRI", "systemctl enable --now containerd"], &["Kubelet", "stopped"]]);

    cp.kubectl("-n kube-system delete daemonset kube-proxy");
    cp.kubectl(r"-n kube-system get configmap kubeadm-config -o yaml | sed 's/apiServer: {}/apiServer: {certSANs: [wanted.test]}/' | kubectl --kubeconfig /etc/kubernetes/admin.conf replace -f -");
    cp.sh(&format!("echo 'maxPods: 5' >>/var/lib/kubelet/config.yaml; sed -i 's/- kube-scheduler$/&\\n    - --no-such-flag/' {MANIFESTS}/kube-scheduler.yaml"));
    cp.await_output("kubestrap doctor | grep -c 'unknown flag: --no-such-flag' || true", "1");
    cp.assert_findings(&[
        &["Component", "kube-scheduler exits", "unknown flag"],
        &["HandEdit", "--no-such-flag"],
        &["Addon", "kube-proxy is listed, but not installed", "init phase addon kube-proxy"],
        &["CertificateNames", "+wanted.test", "kubestrap reconfigure"],
        &["HandEdit", "maxPods"],
        &["Node", "not Ready: w1"],
        &["VersionSkew", "w1"],
    ]);

    cp.follow_finding(&["Addon", "kube-proxy"]);

    // The alarm is raised as a full etcd raises it.
    cp.sh(r#"cd /etc/kubernetes/pki/etcd; curl -fsS --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key \
             https://127.0.0.1:2379/v3/maintenance/alarm -d '{"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": 1}'"#);
    cp.assert_findings(&[&["EtcdAlarm", "NOSPACE", "defrag"]]);
    cp.run("kubestrap etcd members").succeeds().stdout_has("NOSPACE");

    cp.sh(&format!("rm {MANIFESTS}/kube-apiserver.yaml; pkill -KILL -x kube-apiserver; pidwait -x kube-apiserver || true"));
    cp.assert_findings(&[
        &["Component", "kube-apiserver.yaml is missing", "init phase control-plane apiserver"],
        &["API", "refused"],
        &["EtcdAlarm"],
    ]);
}
