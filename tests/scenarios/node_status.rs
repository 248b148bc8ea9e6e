//! `node status` answers on a blank host, on kubeadm's nodes, and while parts of a node are down.

use serde_json::{Value, json};

use crate::harness::{ClusterConfig, Host, Lab, TIMEOUT, eventually};

/// These tests are about answers, so a loaded machine gets more time than the default.
const STATUS: &str = "kubestrap node status --timeout 5s";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn status_tells_what_a_host_is() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts(["cp1", "w1"]);
    let blank = cp.json(STATUS);
    assert_eq!(
        (&blank["role"], &blank["cluster"], &blank["healthy"]),
        (&json!(null), &json!(null), &json!(true))
    );
    assert_eq!((&blank["node"], &blank["addresses"]), (&json!("cp1"), &json!([cp.address()])));
    assert_eq!(
        (&blank["kubelet"]["version"], &blank["runtime"]["name"]),
        (&json!("v1.34.3"), &json!("containerd"))
    );

    cp.kubeadm_init(&ClusterConfig::new(&cp));
    worker.sh(&cp.sh("kubeadm token create --print-join-command"));
    cp.await_ready(&[&cp, &worker]);
    kubeadms_nodes_are_healthy_and_stay_untouched(&cp, &worker);

    worker.sh("echo 'maxPods: 5' >>/var/lib/kubelet/config.yaml");
    worker.run(STATUS).succeeds().stdout_has("hand edit of kubelet: maxPods");
    cp.kill_holding_the_lease("kubestrap restart kube-scheduler --yes");
    let unfinished = &cp.json(STATUS)["unfinished"];
    assert_eq!(
        (&unfinished["command"], &unfinished["running"]),
        (&json!("restart"), &json!(false))
    );

    a_frozen_api_server_holds_up_nothing_else(&cp, &worker);
}

fn kubeadms_nodes_are_healthy_and_stay_untouched(cp: &Host, worker: &Host) {
    for (host, role, components) in [(cp, "control-plane", 4), (worker, "worker", 0)] {
        let files = host.node_files();
        let status = eventually("the node is healthy", TIMEOUT, || {
            let status = host.json(STATUS);
            if status["healthy"] == true { Ok(status) } else { Err(status.to_string()) }
        });
        assert_eq!((&status["role"], &status["changed"]), (&json!(role), &json!(false)));
        assert_eq!(status["cluster"]["caCertHash"], cp.ca_pin());
        assert_eq!(status["cluster"]["kubernetesVersion"], "v1.34.3");
        assert_eq!(status["registration"]["kubeletVersion"], "v1.34.3");
        assert_eq!(status["components"].as_array().unwrap().len(), components);
        assert_eq!(status["drift"], json!({"changes": [], "handEdits": []}));
        assert!(names(&status["certificates"]).contains(&"kubelet.conf"), "{status:#}");
        assert_eq!(host.node_files(), files);
        assert!(!host.exists("/var/lib/kubestrap"));
    }
}

fn a_frozen_api_server_holds_up_nothing_else(cp: &Host, worker: &Host) {
    cp.sh("pkill -STOP -x kube-apiserver");
    for host in [cp, worker] {
        let status = host.json(STATUS);
        assert_eq!(
            (&status["healthy"], &status["cluster"]["answers"]),
            (&json!(false), &json!(false))
        );
        assert_eq!((&status["drift"], &status["kubelet"]["healthy"]), (&json!(null), &json!(true)));
        assert_eq!(status["cluster"]["caCertHash"], cp.ca_pin());
    }
    cp.run(STATUS).succeeds().stdout_has("v3.5.16, healthy").stdout_has("PROBLEM kube-apiserver");
    cp.sh("systemctl stop kubelet; pkill -KILL -x kube-apiserver");
    worker.run(STATUS).succeeds().stdout_has("refused the connection");
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().filter_map(|it| it["name"].as_str()).collect()
}
