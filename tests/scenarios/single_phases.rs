//! A cluster put together one phase at a time, with no kube-proxy to begin with.

use crate::harness::{ClusterConfig, Lab, Network};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn workers_join_an_ipv6_cluster_built_from_single_phases_without_kube_proxy() {
    let lab = Lab::acquire();
    let [cp, first, second] =
        lab.hosts_with(["cp1", "w1", "w2"], |host| host.network(Network::Ipv6));
    ClusterConfig::new(&cp).write_to(&cp);
    cp.init_by_phases();
    assert_eq!(cp.kubectl("get daemonsets,deployments -A -o name"), "");
    assert!(cp.stored_addons().is_empty());

    // With no Role for it, asking for kube-proxy's ConfigMap is answered with 403.
    let may_read = "auth can-i -n kube-system get configmap/kube-proxy \
        --as system:bootstrap:abcdef --as-group system:bootstrappers:kubeadm:default-node-token";
    assert_eq!(cp.try_kubectl(may_read).exits(1).stdout.trim(), "no");
    let join = cp.join_command();
    assert!(
        join.starts_with("kubestrap join [2001:db8::10]:6443 ")
            || join.starts_with("kubestrap join '[2001:db8::10]:6443' "),
        "{join}"
    );
    first.run(&join).succeeds().warns(1, "kube-proxy");
    cp.await_ready(&[&cp, &first]);

    cp.sh("kubestrap init phase addon kube-proxy");
    cp.await_kubectl(
        "-n kube-system get daemonset kube-proxy -o 'jsonpath={.status.numberReady}'",
        "2",
    );
    let settings =
        cp.kubectl(r"-n kube-system get configmap kube-proxy -o 'jsonpath={.data.config\.conf}'");
    let settings: serde_json::Value = serde_yaml::from_str(&settings).expect("YAML");
    assert_eq!(settings["clusterCIDR"], Network::Ipv6.pod_subnet());
    assert_eq!(settings["conntrack"]["maxPerCore"], 0);
    assert_eq!(cp.stored_addons(), ["kube-proxy"]);
    for node in [&cp, &first] {
        node.await_output(
            "ip6tables-save -t nat | grep -o 'default/kubernetes:https cluster IP' | sort -u",
            "default/kubernetes:https cluster IP",
        );
    }

    cp.sh("kubestrap init phase addon coredns");
    cp.assert_service_answers_by_name(&cp, &first);

    cp.await_doctor_ok();

    // Now the Role is there and the answer is 404.
    cp.kubectl("-n kube-system delete configmap kube-proxy");
    assert_eq!(cp.kubectl(may_read), "yes");
    second.run(&join).succeeds().warns(1, "kube-proxy");
    cp.await_ready(&[&second]);
}
