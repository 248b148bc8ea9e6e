//! An archive that is reported as saved is private, and can be restored.

use super::encryption::{KEYS, ask_for};
use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{
    MANIFESTS, RECONFIGURE, RESET, RESTORE, await_exit, stop_etcd, take_snapshot,
};

pub fn an_archive_belongs_to_its_caller(cluster: &Cluster) {
    let node = cluster.first();
    node.sh("install -d -o nobody /home/other; cd /home/other; install -o nobody /dev/null c.tar
        touch /root/mine; ln -s /root/mine link.tar; chown -h nobody link.tar");

    node.sh("kubestrap etcd snapshot /home/other/c.tar --yes");
    node.run("kubestrap etcd snapshot /home/other/link.tar --yes")
        .fails_with(2, "another user's link");

    assert_eq!(node.sh("stat -c '%U %a' /home/other/c.tar; stat -c %s /root/mine"), "root 600\n0");
}

pub fn an_archive_that_cannot_be_restored_is_a_failure(cluster: &Cluster) {
    let node = cluster.first();
    for (file, words) in [
        ("/etc/kubernetes/pki/sa.key".to_owned(), "sa.key is missing"),
        (format!("{MANIFESTS}/kube-scheduler.yaml"), "kube-scheduler has no manifest"),
    ] {
        node.sh(&format!("mv {file} /root/away"));
        let outcome = node.run("kubestrap etcd snapshot /root/flawed.tar");
        node.sh(&format!("mv /root/away {file}"));
        outcome.fails_with(1, words);
        node.sh("tar tf /root/flawed.tar etcd.snapshot; rm /root/flawed.tar");
    }
    node.sh("kubestrap restart kube-scheduler --yes");
}

pub fn restored_keys_are_no_more_readable_than_they_were(cluster: &Cluster) {
    let node = cluster.first();
    ask_for(node, &["one", "identity"]);
    node.sh(&format!("chmod 700 /etc/encryption; {RECONFIGURE}"));
    take_snapshot(node);
    node.sh(&format!("{RESET}; rm -r /etc/encryption"));

    node.sh(RESTORE);

    let modes = format!("stat -c %a /etc/encryption {KEYS} /etc/kubernetes/pki/ca.crt | xargs");
    assert_eq!(node.sh(&modes), "700 644 644");

    node.sh(&format!("{RESET}; rm {KEYS}; chmod 755 /etc/encryption; {RESTORE}"));
    assert_eq!(node.sh(&modes), "755 600 644");
}

pub fn an_archive_without_settings_still_knows_the_endpoint(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    second.sh("systemctl stop kubelet; pkill -KILL -x kube-apiserver");
    await_exit(second, "kube-apiserver");
    take_snapshot(second);
    assert_eq!(second.sh("tar xOf /root/a.tar configuration.yaml"), "");
    stop_etcd(first);
    second.sh(&format!("{RESET} --allow-quorum-loss"));

    second.run(RESTORE).fails_with(2, "[ControlPlaneEndpoint]");
}
