//! Three control-plane nodes behind a balancer, and control planes of both tools in one cluster.

use serde_json::json;

use crate::harness::{ClusterConfig, Host, Kubernetes, Lab};

const UPLOAD: &str = "kubestrap init phase upload-certs --upload-certs | tail -1";

fn kubelet_server(host: &Host) -> String {
    host.sh("sed -n 's|.*server: \"\\?https://\\([^\"]*\\).*|\\1|p' /etc/kubernetes/kubelet.conf")
}

/// The value that follows `flag` in a command.
fn value_of<'a>(command: &'a str, flag: &str) -> &'a str {
    command.split_whitespace().skip_while(|word| *word != flag).nth(1).expect("the flag's value")
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn three_control_planes_outlive_the_first() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, w2] = lab.hosts(["cp1", "cp2", "cp3", "w1", "w2"]);
    let config = ClusterConfig::new(&cp1).addons(&[]).behind(&w1);
    let init = cp1.init_and_upload(&config).warns(1, "controlPlaneEndpoint");
    let (worker_join, old_join) = (init.last_two_lines(), init.control_plane_join());
    assert_eq!(
        cp1.init_and_upload(&config).control_plane_join(),
        old_join,
        "token and key are reused"
    );
    w1.balance(&[&cp1, &cp2, &cp3]);

    let (blank, old_key) = (cp2.node_files(), value_of(&old_join, "--certificate-key"));
    let keyless = format!("{worker_join} --control-plane");
    cp2.run(&keyless).fails_with(2, "/etc/kubernetes/pki/etcd/ca.crt");
    cp2.run(&format!("{worker_join} --certificate-key {old_key}")).fails_with(3, "--control-plane");
    cp2.run(&format!("{keyless} --certificate-key $(kubestrap certs certificate-key)"))
        .fails_with(2, "does not open");
    // Deleting the token that owns the upload is what its expiry does.
    let owner = cp1.kubectl(
        "-n kube-system get secret kubeadm-certs -o 'jsonpath={..ownerReferences[0].name}'",
    );
    cp1.kubectl(&format!("-n kube-system delete secret {owner}"));
    cp1.await_kubectl("-n kube-system get secret kubeadm-certs --ignore-not-found -o name", "");
    cp2.run(&old_join).fails_with(2, "expired").stderr_has("init phase upload-certs");
    assert_eq!(cp2.node_files(), blank);

    let key = cp1.sh(UPLOAD);
    assert_ne!(key, old_key);
    let join =
        cp1.sh(&format!("kubestrap token create --print-join-command --certificate-key {key}"));
    let file = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": {
            "apiServerEndpoint": w1.endpoint(),
            "token": value_of(&join, "--token"),
            "caCertHashes": [value_of(&join, "--discovery-token-ca-cert-hash")],
        }},
    });
    cp3.write("/root/join.yaml", &file.to_string());
    cp2.run(&format!("{join} --dry-run")).succeeds().stderr_has("as a learner");
    assert_eq!((cp2.node_files(), cp1.etcd_members()), (blank, "cp1".to_owned()));
    let by_file =
        format!("kubestrap join --config /root/join.yaml --control-plane --certificate-key {key}");
    for job in [cp2.spawn(&join), cp3.spawn(&by_file), w1.spawn(&worker_join)] {
        job.finish().succeeds().stdout_has("This node has joined the cluster");
    }
    assert_eq!(cp1.etcd_members(), "cp1 cp2 cp3");
    assert_eq!(kubelet_server(&cp2), cp2.endpoint());
    let marked = cp1.kubectl("get nodes -l node-role.kubernetes.io/control-plane -o name");
    assert_eq!(marked, "node/cp1\nnode/cp2\nnode/cp3");

    cp1.kubectl("-n kube-system delete secret kubeadm-certs");
    cp1.sh(&format!("kubestrap token delete {}", value_of(&join, "--token")));
    let before = (cp2.node_files(), cp2.running_processes());
    cp2.sh(&join);
    assert_eq!(
        (cp2.node_files(), cp2.running_processes()),
        before,
        "a second join changes nothing"
    );

    cp1.power_off();
    cp2.await_kubectl(
        "create configmap written-without-cp1 --dry-run=server -o name",
        "configmap/written-without-cp1",
    );
    cp2.kubectl("create configmap written-without-cp1");
    let join = cp2
        .sh(&format!("kubestrap token create --print-join-command --certificate-key $({UPLOAD})"));
    w2.verdict("a dead etcd member", &join, 1, &["etcd member cp1"]);
    w2.sh("kubestrap reset --force");
    w2.sh(&cp2.join_command());
    cp2.await_ready(&[&w1, &w2]);

    let before = cp3.node_files();
    cp3.run("kubestrap reset --force")
        .fails_with(2, "--allow-quorum-loss")
        .fails_with(2, "quorum")
        .stderr_has("etcd member cp1");
    assert_eq!(cp3.node_files(), before);
    assert_eq!(cp2.etcd_members(), "cp1 cp2 cp3");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn kubeadm_joins_a_control_plane_to_our_cluster() {
    let lab = Lab::acquire();
    let [cp1, cp2, balancer] =
        lab.hosts_with(["cp1", "cp2", "lb"], |spec| spec.kubernetes(Kubernetes::V1_32));
    // On 1.32 the kubelet goes through the endpoint, which is not up yet.
    let config = ClusterConfig::new(&cp1).addons(&["kube-proxy"]).behind(&balancer);
    let join = cp1.init_and_upload(&config).warns(1, "controlPlaneEndpoint").control_plane_join();
    assert_eq!(kubelet_server(&cp1), balancer.endpoint());
    balancer.balance(&[&cp1, &cp2]);

    cp2.sh(&join.replacen("kubestrap", "kubeadm", 1));

    assert_eq!(cp1.etcd_members(), "cp1 cp2");
    cp2.await_ready(&[&cp1, &cp2]);
    cp2.sh("kubestrap reset --force");
    assert_eq!(cp1.etcd_members(), "cp1");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn we_join_control_planes_to_kubeadms_cluster_whole_and_by_phases() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3] =
        lab.hosts_with(["cp1", "cp2", "cp3"], |spec| spec.kubernetes(Kubernetes::V1_32));
    ClusterConfig::new(&cp1).write_to(&cp1);
    let init = cp1.run("kubeadm init --config /root/init.yaml --upload-certs").succeeds();
    let join = init.control_plane_join().replacen("kubeadm", "kubestrap", 1);

    cp2.sh(&join);
    assert_eq!(kubelet_server(&cp2), cp1.endpoint());
    cp3.sh(&join.replacen("join", "join phase control-plane-prepare all", 1));
    for phase in [
        "check-etcd --control-plane",
        "kubelet-start",
        "kubelet-wait-bootstrap",
        "control-plane-join all --control-plane",
        "wait-control-plane",
    ] {
        cp3.sh(&format!("kubestrap join phase {phase}"));
    }

    assert_eq!(cp1.etcd_members(), "cp1 cp2 cp3");
    cp3.await_ready(&[&cp1, &cp2, &cp3]);
    cp3.sh("kubeadm reset --force");
    assert_eq!(cp1.etcd_members(), "cp1 cp2");
}
