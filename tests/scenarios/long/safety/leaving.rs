//! Taking a control plane out, with `reset` or `node remove`.

use super::inspect::{
    assert_members_with_quorum, assert_refused, await_serving, error_of, kept_directories,
};
use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{
    MANIFESTS, RESET, await_exit, has_all, kill_at, stop_etcd, wrote,
};

const DATABASE: &str = "/var/lib/etcd/member/snap/db";

pub fn a_node_that_is_cut_off_is_not_reset(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    for command in ["reset --force --skip-phases remove-etcd-member", "reset phase cleanup-node"] {
        assert_refused(second, &format!("kubestrap {command}"), &["would lose its quorum"]);
    }
    first.drop_packets(&format!("ip saddr {}", second.address()));
    second.drop_packets(&format!("ip saddr {}", first.address()));

    assert_refused(second, RESET, &["--allow-quorum-loss"]);

    for node in [first, second] {
        node.sh("nft delete table inet lab");
    }
    await_serving(first);
    await_serving(second);
    assert_members_with_quorum(&[first, second]);
}

pub fn a_killed_reset_asks_etcd_again(cluster: &Cluster) {
    let ([first], second) = (cluster.nodes(), cluster.spare());
    kill_at(first, RESET, &["wrote /var/lib/kubestrap/record.json"]);
    first.sh("systemctl start kubelet");
    second.sh(&cluster.join);

    first.sh(RESET);

    assert_members_with_quorum(&[second]);
    first.assert_blank();
}

pub fn the_last_copy_survives_after_single_phases(cluster: &Cluster) {
    let ([first], second) = (cluster.nodes(), cluster.spare());
    second.sh(&cluster.join);
    stop_etcd(second);
    stop_etcd(first);

    let refused = first.run(RESET);
    assert!(first.exists(DATABASE), "the data is gone after {refused}");
    refused.fails_with(2, "--allow-quorum-loss");

    first.sh(&format!("{RESET} --allow-quorum-loss"));
    assert_eq!(kept_directories(first).len(), 1);
    assert!(!first.exists(DATABASE));
}

pub fn a_member_with_an_edited_peer_url_is_removed(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    second.sh(&format!(
        "sed '/--initial-advertise-peer-urls/s/:2380/:2390/' {MANIFESTS}/etcd.yaml >/root/edited
        mv /root/edited {MANIFESTS}/etcd.yaml"
    ));
    second.await_output("grep -ac :2390 /proc/$(pidof etcd)/cmdline", "1");
    await_serving(second);

    second.sh(RESET);

    assert_members_with_quorum(&[first]);
}

pub fn a_member_without_manifests_is_removed(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    third.sh(&format!("mkdir /root/away; mv {MANIFESTS}/* /root/away"));
    await_exit(third, "etcd");

    third.sh(RESET);

    assert_members_with_quorum(&[first, second]);
}

pub fn a_join_survives_a_reset_elsewhere(cluster: &Cluster) {
    let ([first, second], third) = (cluster.nodes(), cluster.spare());
    // With its kubelet frozen, the new etcd cannot start before the reset has had its chance.
    let join = third.spawn_in_lockstep(&format!("{} -o json -v 1", cluster.join));
    join.run_until(has_all(&["phase-started", "etcd-join"])).expect("the join gets to etcd");
    // By its unit: a process that systemd has only just started has another name.
    third.sh("systemctl kill --signal=STOP kubelet");
    join.run_until(has_all(&[&wrote("etcd")])).expect("the join writes the manifest");
    let reset = second.spawn(&format!("{RESET} -o json"));
    // It may end, or wait for the join.
    let _ = reset.lines().find(|line| line.contains("\"waiting\"") && line.contains(third.name()));
    third.sh("systemctl kill --signal=CONT kubelet");

    join.finish().succeeds();

    let reset = reset.finish();
    if reset.code != Some(0) {
        assert_eq!(error_of(reset, 2)["outcome"], "unchanged");
        second.sh(RESET);
    }
    assert_members_with_quorum(&[first, third]);
}

pub fn node_remove_without_a_local_etcd_still_counts_voters(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    second.sh(&format!("mv {MANIFESTS}/etcd.yaml /root"));
    await_exit(second, "etcd");
    await_serving(first);

    // With the second member down, the third is needed for the quorum.
    let remove = format!("kubestrap node remove {} --yes", third.name());
    assert_refused(second, &format!("{remove} --kubeconfig /etc/kubernetes/admin.conf"), &[]);

    first.kubectl(&format!("get node {}", third.name()));
    second.sh(&format!("mv /root/etcd.yaml {MANIFESTS}"));
    await_serving(second);
    assert_members_with_quorum(&[first, second, third]);
}

pub fn the_endpoints_node_is_not_removed(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    let remove = format!("kubestrap node remove {} --yes", first.name());
    assert_refused(second, &remove, &["--allow-endpoint-loss"]);
    second.sh(&format!("{remove} --allow-endpoint-loss --dry-run"));

    let store_endpoint = |endpoint: &str| {
        first.kubectl(&format!(
            "-n kube-system get configmap kubeadm-config -o yaml |
            sed 's/controlPlaneEndpoint: .*/controlPlaneEndpoint: {endpoint}/' |
            kubectl --kubeconfig /etc/kubernetes/admin.conf replace -f -"
        ))
    };
    second.sh(&format!("echo {} api.lab.test >>/etc/hosts", first.address()));
    store_endpoint("api.lab.test:6443");
    assert_refused(second, &remove, &["--allow-endpoint-loss"]);
    store_endpoint(&first.endpoint());

    assert_members_with_quorum(&[first, second, third]);
}
