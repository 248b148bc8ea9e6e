//! `apply` installs a network plugin's chart before nodes can be Ready, with helm only on the operator's machine.

use serde_json::json;

use crate::harness::addons::{BUSYBOX, PASSWORD, deployment, serving};
use crate::harness::{Fleet, HostSpec, Lab};

/// Like a real one, it puts a CNI configuration on each node, for the range that the lab routes there.
const NETWORK: &str = r#"
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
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
          args: [sh, -c, 'echo "$CNI" | busybox sed "s/NUMBER/${IP##*.}/" >/net.d/new; busybox mv /net.d/new /net.d/10-agent.conflist; exec busybox sleep 1d']
          env:
            - {name: IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - name: CNI
              value: >-
                {"cniVersion": "0.4.0", "name": "agent",
                "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.NUMBER.0/24"}}]}
"#;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn charts_go_through_a_port_forward_and_manifests_need_none() {
    let lab = Lab::acquire();
    let [cp, worker] = &lab.hosts_with(["cp1", "w1"], HostSpec::without_cni);
    let machine = &lab.host(HostSpec::new("laptop", 20));
    let mut fleet = Fleet::new(machine, cp);
    fleet.add("control-plane", &[cp]);
    fleet.add("worker", &[worker]);
    machine.write("/home/me/network/Chart.yaml", "{apiVersion: v2, name: network, version: 1.2.3}");
    machine.write("/home/me/network/templates/agent.yaml", NETWORK);
    machine.write_chart("/home/me/hello", BUSYBOX);
    machine.write("/home/me/values.yaml", &json!({"word": "file", "login": PASSWORD}).to_string());
    machine.write_objects("/home/me/web.yaml", &[deployment("web", BUSYBOX, &serving("one"))]);
    let repository = format!("http://{}:8000/charts", machine.address());
    let network = json!({"name": "network", "namespace": "kube-system", "chart": "network", "repository": repository, "version": "1.2.3"});
    let hello = json!({"name": "hello", "namespace": "greet", "chart": "hello-0.1.0.tgz", "valuesFiles": ["values.yaml"]});
    let web = json!({"name": "web", "manifests": ["web.yaml"]});
    // Two of them come before the network that they need.
    fleet.change_cluster(json!({"controlPlaneEndpoint": null, "addons": ["coredns", "kube-proxy", web, network, hello]}));
    machine.sh("cd /home/me; tar -czf hello-0.1.0.tgz hello");
    fleet.run("apply --yes").fails_with(2, "no `helm`");

    machine.install_helm(4);
    machine.sh("cd /home/me; helm package network -d /srv/mirror/charts; helm repo index /srv/mirror/charts");
    fleet.run("config images list").succeeds().stdout_has(BUSYBOX);
    let built = fleet.run("apply --yes -v 1").succeeds();
    assert!(!built.to_string().contains(PASSWORD), "{built}");
    assert_eq!(cp.kubectl("get nodes --no-headers | awk '{print $2}' | xargs"), "Ready Ready");
    assert_eq!(["web", "network", "hello"].map(|it| cp.addon(it)["health"].clone()), ["ready"; 3]);
    cp.await_served("greet", "hello", "file");
    fleet.assert_nothing_to_do();
    fleet.run("addon list --fail-on-drift").succeeds().stdout_has("1.2.3");
    assert_eq!(machine.sh("ls /tmp | grep -c kubestrap-helm || true; ss -Hltn src 127.0.0.1 '( sport > 32000 )' -p | grep -c ssh || true"), "0\n0");

    fleet.change_cluster(json!({"addons": ["coredns", "kube-proxy", web, network]}));
    fleet.run("apply --yes --delete-addon-data").succeeds().stdout_has("addon hello: remove");
    cp.await_kubectl(
        "-n greet get crd/greetings.lab.test pvc/data deployment/hello --ignore-not-found -o name",
        "",
    );
    cp.sh("grep -q 'name: settings' /etc/kubernetes/tmp/kubestrap-pruned/addon-hello-*.yaml");

    cp.sh("echo AllowTcpForwarding no >/etc/ssh/sshd_config.d/hardened.conf; systemctl reload ssh");
    fleet.run("apply --yes").fails_with(2, "AllowTcpForwarding");
    cp.sh("rm /etc/ssh/sshd_config.d/hardened.conf; systemctl reload ssh");
    // The CNI configurations stay on the nodes.
    fleet.change_cluster(json!({"addons": ["coredns", "kube-proxy", web]}));
    fleet.apply();
    cp.sh("echo AllowTcpForwarding no >/etc/ssh/sshd_config.d/hardened.conf; systemctl reload ssh");
    machine.sh("rm /usr/local/bin/helm");
    machine.write_objects("/home/me/web.yaml", &[deployment("web", BUSYBOX, &serving("two"))]);
    fleet.apply().stdout_has("addon web: change Deployment default/web");
    cp.await_served("default", "web", "two");
    fleet.assert_nothing_to_do();
}
