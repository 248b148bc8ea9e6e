//! An upgrade installs no addon, and leaves alone what is the operator's.

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, HostSpec, Lab};

const APPLY: &str = "kubestrap upgrade apply v1.34.3 --yes";

const KUBELET: &str = "
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS: [10.96.0.53]
";

/// It has the names and the label of the built-in one.
const OWN_DNS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data: {Corefile: '.:53 {\\n  whoami\\n}'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  replicas: 0
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      containers: [{name: coredns, image: 'registry.k8s.io/coredns/coredns:v1.8.0'}]
";

pub fn a_missing_kube_proxy_stays_missing_and_the_operators_dns_is_untouched(lab: &Lab) {
    let [cp, worker] = [("own-dns", 40), ("w2", 41)]
        .map(|(name, number)| lab.host(HostSpec::new(name, number).kubernetes(V1_33)));
    ClusterConfig::new(&cp).addons(&[]).write_to(&cp);
    cp.write("/root/init.yaml", &(cp.read("/root/init.yaml") + KUBELET));
    cp.sh("kubestrap init --config /root/init.yaml");
    worker.sh(&cp.join_command());
    cp.write("/root/dns.yaml", OWN_DNS);
    cp.kubectl("create -f /root/dns.yaml");
    cp.await_ready(&[&cp, &worker]);
    let dns = || {
        let what = "-o 'jsonpath={range .items[*]}{.metadata.generation}{..image}{.data}{end}'";
        cp.kubectl(&format!("-n kube-system get deployment/coredns configmap/coredns {what}"))
    };
    let own_dns = dns();

    // Never listed.
    upgrade_without_kube_proxy(&cp, &worker);
    cp.assert_control_plane_runs(V1_34);
    assert!(cp.stored_addons().is_empty());

    // Listed, with the DaemonSet deleted. A worker may read the ConfigMap only while it has the Pod.
    cp.sh("kubestrap init phase addon kube-proxy");
    cp.kubectl("-n kube-system delete daemonset kube-proxy --cascade=foreground");
    upgrade_without_kube_proxy(&cp, &worker);

    // And its ConfigMap too.
    cp.kubectl("-n kube-system delete configmap kube-proxy");
    upgrade_without_kube_proxy(&cp, &worker);
    cp.try_kubectl("-n kube-system get configmap kube-proxy").exits(1).stderr_has("NotFound");
    assert_eq!(cp.stored_addons(), ["kube-proxy"]);

    assert_eq!(dns(), own_dns);
    assert_eq!(cp.kubectl("-n kube-system get services -o name"), "");
    for node in [&cp, &worker] {
        let kubelet = node.read("/var/lib/kubelet/config.yaml");
        assert!(kubelet.contains("10.96.0.53") && !kubelet.contains("10.96.0.10"), "{kubelet}");
    }
}

#[track_caller]
fn upgrade_without_kube_proxy(cp: &Host, worker: &Host) {
    cp.run(APPLY).succeeds().warns(1, "kube-proxy");
    cp.run("kubestrap upgrade node").succeeds().warns(1, "kube-proxy");
    worker.run("kubestrap upgrade node").succeeds().warns(1, "kube-proxy");
    assert_eq!(cp.kubectl("get daemonsets -A -o name"), "");
}
