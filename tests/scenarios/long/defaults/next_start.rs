//! What runs now, and would not start again.

use crate::long::checks::cluster::Cluster;

pub fn an_unusable_file_fails_doctor_a_snapshot_and_a_restart(cluster: &Cluster) {
    let node = cluster.first();
    let running = node.container_id("kube-apiserver");
    for (name, damage, words) in [
        ("front-proxy-ca.crt", "rm", "is missing"),
        ("sa.key", "truncate -s 0", "is empty"),
        ("apiserver-etcd-client.key", "cp /etc/kubernetes/pki/sa.key", "is not the key of"),
    ] {
        let (file, fault) = (format!("/etc/kubernetes/pki/{name}"), format!("{name} {words}"));
        node.sh(&format!("cp -p {file} /root/good; {damage} {file}"));
        node.assert_findings(&[&["File", "kube-apiserver", &fault]]);
        node.run("kubestrap restart kube-apiserver --yes").fails_with(2, &fault);
        node.run(&format!("kubestrap etcd snapshot /root/{name}.tar")).fails_with(1, &fault);
        node.sh(&format!("mv /root/good {file}"));
    }
    assert_eq!(node.container_id("kube-apiserver"), running);
}

pub fn doctor_foresees_what_stops_the_kubelet(cluster: &Cluster) {
    let node = cluster.first();
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--no-such-flag=1");
    node.write(
        "/etc/fstab",
        "#UUID=0 none swap sw 0 0\nUUID=1 none swap noauto\nUUID=2 none swap sw 0 0",
    );
    node.assert_findings(&[&["KubeletFlags", "--no-such-flag"], &["Swap", "UUID=2"]]);
    node.sh("rm /etc/default/kubelet /etc/fstab");
    node.await_doctor_ok();
}
