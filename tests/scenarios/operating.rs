//! One cluster, from a discovery file to a complete teardown, and what an operator meets in between.

use serde_json::{Value, json};

use crate::harness::{ClusterConfig, Host, Lab, TIMEOUT, eventually};

const POLICY: &str = "/etc/kubernetes/audit.yaml";
const KUBECONFIG: &str = "export KUBECONFIG=/etc/kubernetes/admin.conf";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_cluster_is_joined_by_file_maintained_and_torn_down() {
    let lab = Lab::acquire();
    let [cp, worker] = &lab.hosts(["cp1", "w1"]);
    cp.write(POLICY, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n");
    let api_server = json!({
        "extraArgs": [{"name": "audit-policy-file", "value": POLICY}, {"name": "audit-log-path", "value": "/var/log/audit/api.log"}],
        "extraVolumes": [{"name": "policy", "hostPath": POLICY, "mountPath": POLICY, "readOnly": true, "pathType": "File"}],
    });
    let config = ClusterConfig::new(cp)
        .addons(&["kube-proxy"])
        .cluster(json!({"apiServer": api_server}))
        .init(json!({"timeouts": {"controlPlaneComponentHealthCheck": "12m"}}));
    cp.init(&config);

    a_worker_joins_without_the_first_nodes_resolver_and_asks_for_a_serving_certificate(cp, worker);
    a_changed_file_is_drift_and_its_reader_restarts(cp);
    a_drain_loses_no_pod_unasked(cp, worker);
    a_version_1_client_certificate_works(cp);
    a_newer_kubernetes_can_be_diagnosed_renewed_and_saved(cp);
    another_address_is_named_as_the_one_cause(cp);
    reset_removes_the_rules_and_lists_what_stays(cp);
}

fn edit_config_map(cp: &Host, name: &str, filter: &str) {
    let edited =
        cp.kubectl(&format!("-n kube-system get configmap {name} -o json | jq '{filter}'"));
    cp.write("/root/edited.json", &edited);
    cp.kubectl("replace -f /root/edited.json");
}

fn a_worker_joins_without_the_first_nodes_resolver_and_asks_for_a_serving_certificate(
    cp: &Host,
    worker: &Host,
) {
    let settings = r"resolvConf: /run/systemd/resolve/resolv.conf\nserverTLSBootstrap: true\n";
    edit_config_map(cp, "kubelet-config", &format!(r#".data.kubelet += "{settings}""#));
    let file = cp.sh("kubestrap kubeconfig discovery --token $(kubestrap token create)");
    worker.write("/root/discovery.conf", &file);
    let join = worker.run("kubestrap join --discovery-file /root/discovery.conf").succeeds();
    assert!(!worker.read("/var/lib/kubelet/config.yaml").contains("resolvConf"));
    worker.run("kubestrap kubeconfig discovery").fails_with(3, "no control-plane node");
    cp.start_web_pod("bare", worker);

    let advice = join.stderr.lines().find(|line| line.contains("kubectl certificate approve"));
    eventually("doctor names the request", TIMEOUT, || {
        let findings = cp.findings().concat();
        if findings.contains("the kubelet on w1 waits for a serving") {
            Ok(())
        } else {
            Err(findings)
        }
    });
    worker.assert_findings(&[&["KubeletServingCertificate", "w1"]]);
    cp.sh(&format!("{KUBECONFIG}; {}", advice.expect("join's advice")));
    cp.await_kubectl("logs bare", "bare started");
    edit_config_map(cp, "kubelet-config", &format!(r#".data.kubelet |= rtrimstr("{settings}")"#));
}

fn a_changed_file_is_drift_and_its_reader_restarts(cp: &Host) {
    let gates =
        ["kubestrap doctor --fail-on-drift", "kubestrap reconfigure --dry-run --fail-on-drift"];
    cp.await_doctor_ok();
    gates.iter().for_each(|gate| drop(cp.sh(gate)));
    let running = cp.container_id("kube-apiserver");
    cp.sh(&format!("sed -i 's/None}}]/Metadata}}/' {POLICY}"));
    cp.run("kubestrap reconfigure --yes").fails_with(2, "is not valid YAML");
    assert_eq!(cp.container_id("kube-apiserver"), running);

    cp.sh(&format!("sed 's/Metadata}}/&]/' {POLICY} >/root/new; touch -d 2020-01-01 /root/new; cp -p /root/new {POLICY}"));
    cp.run("kubestrap doctor").succeeds().stdout_has(POLICY);
    for gate in gates {
        cp.run(gate).exits(1).stdout_has(POLICY);
    }
    cp.sh("kubestrap reconfigure --yes; test -s /var/log/audit/api.log");
    cp.sh(gates[1]);
    assert!(
        cp.read("/etc/kubernetes/manifests/kube-apiserver.yaml").contains("failureThreshold: 72")
    );
}

fn a_drain_loses_no_pod_unasked(cp: &Host, worker: &Host) {
    let is_cordoned = || cp.get("node w1")["spec"]["unschedulable"] == true;
    cp.run("kubestrap node drain w1").fails_with(2, "default/bare has no controller");
    assert!(!is_cordoned());
    cp.run("kubestrap node drain w1 --keep-local-pods").succeeds().warns(1, "these Pods stay");
    assert!(is_cordoned() && cp.get("pod bare")["metadata"]["deletionTimestamp"].is_null());
    cp.run("kubestrap node uncordon w1 --kubelet-version v1.35.0 --timeout 1s")
        .fails_with(1, "not v1.35.0");
    // Without the controllers, an evicted Pod would stay in its Services, whoever has cordoned the node.
    cp.sh("pkill -STOP -x kube-controller; sleep 0.5");
    cp.run("timeout 3 kubestrap node drain w1 --delete-unmanaged-pods").exits(124);
    cp.sh("pkill -CONT -x kube-controller");
    assert!(cp.get("pod bare")["metadata"]["deletionTimestamp"].is_null());
    cp.sh("kubestrap node drain w1 --delete-unmanaged-pods; kubestrap node uncordon w1");
    assert!(!is_cordoned());
    assert_eq!(cp.kubectl("get pods -o name"), "");
    cp.await_ready(&[worker]);
}

fn a_version_1_client_certificate_works(cp: &Host) {
    cp.sh("cd /root; cp /etc/kubernetes/admin.conf old.conf");
    cp.issue_version_1("/etc/kubernetes/pki/ca", "/O=kubeadm:cluster-admins/CN=old", "/root/old");
    cp.sh("cd /root; kubectl --kubeconfig old.conf config set-credentials kubernetes-admin --embed-certs --client-certificate old.crt --client-key old.key");
    cp.run("kubestrap token list --kubeconfig /root/old.conf")
        .succeeds()
        .stdout_has("authentication");
}

fn a_newer_kubernetes_can_be_diagnosed_renewed_and_saved(cp: &Host) {
    let set_version = |from, to| {
        edit_config_map(
            cp,
            "kubeadm-config",
            &format!(r#".data.ClusterConfiguration |= sub("{from}"; "{to}")"#),
        );
    };
    set_version("v1.34.3", "v1.38.0");
    for command in [
        "certs check-expiration",
        "certs renew admin.conf",
        "config view",
        "etcd snapshot /root/a.tar",
    ] {
        cp.run(&format!("kubestrap {command}"))
            .succeeds()
            .warns(1, "goes by 1.37")
            .warns(0, "cannot read");
    }
    let findings = cp.findings().join("\n");
    assert!(findings.contains("VersionSkew: ") && !findings.contains("API: "), "{findings}");
    cp.run("kubestrap reconfigure --yes").fails_with(3, "v1.38.0 is not supported");
    set_version("v1.38.0", "v1.34.3");
}

fn another_address_is_named_as_the_one_cause(cp: &Host) {
    let route = "ip route replace default via 192.0.2.1";
    cp.sh(&format!(
        "ip address del 192.0.2.10/24 dev eth0; ip address add 192.0.2.50/24 dev eth0; {route}"
    ));
    let findings = cp.findings();
    let both = "address 192.0.2.10, and this host now has 192.0.2.50";
    assert!(matches!(&findings[..], [only] if only.contains(both)), "{findings:#?}");
    for command in ["reconfigure --yes", "restart etcd --yes", "node uncordon w1"] {
        cp.run(&format!("kubestrap {command}")).fails_with(2, both);
    }
    cp.sh("ip address add 192.0.2.10/24 dev eth0");
    cp.await_kubectl("get --raw /readyz", "ok");
}

fn reset_removes_the_rules_and_lists_what_stays(cp: &Host) {
    let kept = "/var/lib/etcd.kept-20260101-000000";
    cp.sh(&format!(
        "mkdir -m 700 {kept}; iptables -A INPUT -m comment --comment 'not KUBE-SERVICES' -j ACCEPT"
    ));
    assert!(cp.sh("iptables-save").contains("-j KUBE-SVC-"));
    cp.sh("kubestrap init phase control-plane scheduler --scheduler-extra-args v=1");
    let result = cp.json("kubestrap reset --force --cleanup-network-rules");
    let rules = cp.sh("{ iptables-save; ip6tables-save; } | grep KUBE-");
    assert!(rules.lines().count() == 1 && rules.contains("not KUBE-SERVICES"), "{rules}");

    let leftovers = result["leftovers"].as_array().expect("a list");
    let of_kind =
        |kind: &str| -> &Value { leftovers.iter().find(|it| it["kind"] == kind).expect(kind) };
    assert_eq!(of_kind("kept-etcd-data")["path"], kept);
    assert_eq!(cp.sh("find /etc/kubernetes/tmp -mindepth 1 -maxdepth 1 -perm /077"), "");
    for kind in ["kept-etcd-data", "backups"] {
        cp.sh(of_kind(kind)["command"].as_str().expect("a command"));
    }
    assert_eq!(cp.sh("ls /etc/kubernetes /var/lib | grep -e kept -e ^tmp || true"), "");
}
