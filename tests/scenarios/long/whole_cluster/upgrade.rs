//! A changed `kubernetesVersion`, under a workload that must keep answering.

use serde_json::json;

use crate::harness::Kubernetes::{V1_32, V1_34};
use crate::harness::{Fleet, Host, Lab};

/// The pause before a Pod ends lets every node's kube-proxy stop sending to it.
const WORKLOAD: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: node-role.kubernetes.io/control-plane}]
      terminationGracePeriodSeconds: 6
      volumes: [{name: cache, emptyDir: {}}]
      containers:
      - name: web
        image: lab.test/busybox:1
        args: [sh, -c, "echo hello >/index.html; exec busybox httpd -f -p 8080 -h /"]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}
        lifecycle: {preStop: {sleep: {seconds: 6}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
"#;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn two_minors_are_crossed_while_a_workload_keeps_answering() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, machine] =
        lab.hosts_with(["cp1", "cp2", "cp3", "w1", "laptop"], |it| it.kubernetes(V1_32));
    let mut fleet = Fleet::new(&machine, &cp1);
    fleet.add("control-plane", &[&cp1, &cp2, &cp3]);
    fleet.add("worker", &[&w1]);
    fleet.apply();
    cp1.write("/root/web.yaml", WORKLOAD);
    cp1.kubectl("apply -f /root/web.yaml");
    cp1.kubectl("rollout status deployment/web --timeout=3m");
    w1.await_output("curl -sS -m 2 http://10.96.0.80", "hello");
    cp1.kubectl("cordon cp3");

    fleet.change_cluster(json!({"kubernetesVersion": V1_34.version()}));
    every_hop_is_checked_first(&fleet, &cp1);
    fleet.inventory["drain"] = json!({"deleteEmptyDirData": true});
    let client = w1.spawn("until [ -e /root/stop ]; do curl -sS -m 10 http://10.96.0.80 2>&1 || true; sleep 0.25; done | sort -u");
    fleet
        .apply()
        .stdout_has("upgrade the cluster to v1.33.4")
        .stdout_has("has data in an emptyDir");
    w1.sh("touch /root/stop");
    assert_eq!(client.finish().succeeds().stdout, "hello\n");

    assert_eq!(cp1.nodes(), "cp1:v1.34.3 cp2:v1.34.3 cp3:v1.34.3true w1:v1.34.3");
    [&cp1, &cp2, &cp3].iter().for_each(|it| it.assert_control_plane_runs(V1_34));
    assert_eq!(cp1.kube_proxy_version(), V1_34.version());
    fleet.assert_nothing_to_do();
    fleet.change_cluster(json!({"kubernetesVersion": V1_32.version()}));
    fleet.run("apply --yes").fails_with(2, "downgrade");
}

fn every_hop_is_checked_first(fleet: &Fleet, cp1: &Host) {
    let files = cp1.node_files();
    fleet.machine.sh("cd /srv/mirror/release; mv v1.34.3 away");
    fleet
        .run("apply --yes")
        .fails_with(2, "cannot download kubelet v1.34.3")
        .fails_with(2, "has data in an emptyDir")
        .fails_with(2, "drain.deleteEmptyDirData");
    fleet.machine.sh("cd /srv/mirror/release; mv away v1.34.3");
    assert_eq!(cp1.node_files(), files);
}
