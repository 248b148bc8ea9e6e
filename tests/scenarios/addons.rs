//! Addons are installed when listed, and only then.

use serde_json::json;

use crate::harness::{ClusterConfig, Lab};

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.lab.test}
spec:
  group: lab.test
  scope: Namespaced
  names: {plural: pools, kind: Pool}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata: {name: network}
";

const POOL: &str = "
apiVersion: lab.test/v1
kind: Pool
metadata: {name: pods, namespace: network}
spec: {cidr: 10.244.0.0/16}
";

/// Like a real network addon, it puts the CNI configuration on each node.
const AGENT: &str = r#"
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: network}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
      containers:
        - name: agent
          image: lab.test/busybox:1
          volumeMounts: [{name: cni, mountPath: /net.d}]
          args: [sh, -c, 'echo "$CNI" >/net.d/new; busybox mv /net.d/new /net.d/10-agent.conflist; exec busybox sleep 1d']
          env:
            - name: CNI
              value: >-
                {"cniVersion": "0.4.0", "name": "agent",
                "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.10.0/24"}}]}
"#;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_manifests_addon_installs_a_network_with_its_own_resource_type() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts_with(["cp1"], |host| host.without_cni());
    // The Pool is applied straight after its definition, before the API would serve it.
    cp.write("/root/network/10-definition.yaml", DEFINITION);
    cp.write("/root/network/20-pool.yaml", POOL);
    cp.write("/root/agent.yaml", AGENT);
    let addon = json!({"name": "network", "manifests": ["./network", "/root/agent.yaml"]});

    ClusterConfig::new(&cp).cluster(json!({"addons": ["kube-proxy", addon]})).write_to(&cp);
    cp.sh("cd /root; kubestrap init --config init.yaml");

    assert_eq!(cp.get("-n network pool pods")["spec"]["cidr"], "10.244.0.0/16");
    assert_eq!(cp.stored_addons(), ["kube-proxy", "network"]);
    assert_eq!(cp.kubectl("get deployments -A -o name"), "", "CoreDNS is not listed");
    cp.await_ready(&[&cp]);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_skipped_addon_is_neither_installed_nor_stored() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    ClusterConfig::new(&cp).addons(&["coredns", "kube-proxy"]).write_to(&cp);

    cp.sh("kubestrap init --config /root/init.yaml --skip-phases=addon/kube-proxy");

    assert_eq!(cp.stored_addons(), ["coredns"]);
    assert_eq!(cp.kubectl("get daemonsets,deployments -A -o name"), "deployment.apps/coredns");
    cp.try_kubectl("-n kube-system get configmap kube-proxy").exits(1).stderr_has("NotFound");
    let stored = cp.kubectl(
        "-n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}'",
    );
    let stored: serde_json::Value = serde_yaml::from_str(&stored).expect("YAML");
    assert_eq!(stored["proxy"]["disabled"], true, "kubeadm must leave it out too");
    assert_eq!(stored.get("addons"), None, "kubeadm does not know this field");
}
