//! `reconfigure` and `config view`.

use serde_json::{Value, json};

use crate::harness::{ClusterConfig, Host, Lab};

const APPLY: &str = "kubestrap reconfigure --config /root/new.yaml";
const FOLLOW: &str = "kubestrap reconfigure --yes";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn settings_and_addons_change_in_a_running_cluster() {
    Lab::side_by_side(&[settings_reach_both_of_kubeadms_control_planes, addons_come_and_go]);
}

/// Writes what `config view` prints, with a merge patch for each kind that `patches` names.
fn edit(cp: &Host, patches: Value) {
    let viewed = cp.sh("kubestrap config view");
    let documents = viewed.split("\n---\n").map(|text| {
        let mut document: Value = serde_yaml::from_str(text).expect("YAML");
        if let Some(patch) = patches.get(document["kind"].as_str().expect("a kind")) {
            json_patch::merge(&mut document, patch);
        }
        serde_yaml::to_string(&document).expect("JSON is YAML")
    });
    cp.write("/root/new.yaml", &documents.collect::<Vec<_>>().join("---\n"));
}

fn api_server(names: &[&str], flag: &str, value: &str) -> Value {
    json!({"apiServer": {"certSANs": names, "extraArgs": [{"name": flag, "value": value}]}})
}

fn stored(cp: &Host) -> String {
    cp.kubectl(
        "-n kube-system get configmap kubeadm-config kubelet-config -o 'jsonpath={.items[*].data}'",
    )
}

fn serves_as(cp: &Host, name: &str) -> bool {
    let request = format!(
        "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --resolve {name}:6443:{} https://{name}:6443/readyz",
        cp.address()
    );
    cp.run(&request).code == Some(0)
}

fn running_flags(cp: &Host) -> String {
    cp.sh("tr '\\0' ' ' </proc/$(pidof kube-apiserver)/cmdline")
}

fn settings_reach_both_of_kubeadms_control_planes(lab: &Lab) {
    let [cp1, cp2] = lab.hosts(["cp1", "cp2"]);
    ClusterConfig::new(&cp1)
        .cluster(api_server(&["old.test"], "audit-log-maxage", "3"))
        .write_to(&cp1);
    let init = cp1.run("kubeadm init --config /root/init.yaml --upload-certs").succeeds();
    cp2.sh(&init.control_plane_join().replacen("kubeadm", "kubestrap", 1));
    // With no record, it is what kubeadm's slower join would have left.
    cp2.sh("rm -r /var/lib/kubestrap");
    cp1.await_doctor_ok();
    cp2.await_doctor_ok();
    let state = || (cp1.node_files(), stored(&cp1));
    let before = state();
    edit(&cp1, json!({}));
    cp1.run(APPLY).succeeds().stderr_has("nothing differs");
    edit(&cp1, json!({"ClusterConfiguration": {"networking": {"dnsDomain": "other.test"}}}));
    cp1.run(&format!("{APPLY} --yes")).fails_with(2, "running Pods search that domain");

    edit(
        &cp1,
        json!({"ClusterConfiguration": {"etcd": {"local": {"extraArgs": [{"name": "wal-dir", "value": "/wal"}]}}}}),
    );
    cp1.run(&format!("{APPLY} --yes")).fails_with(2, "--wal-dir");

    let volume = json!({"name": "policy", "hostPath": "/absent", "mountPath": "/policy", "pathType": "File"});
    edit(
        &cp1,
        json!({"ClusterConfiguration": {"scheduler": {"extraVolumes": [volume]}}, "KubeletConfiguration": {"evictionHard": {"memory.available": "1Mi"}}}),
    );
    cp1.run(&format!("{APPLY} --yes"))
        .fails_with(2, "/absent is to be mounted")
        .warns(1, "--eviction-hard overrides");

    let cluster = api_server(&["new.test"], "event-ttl", "2h");
    edit(&cp1, json!({"ClusterConfiguration": cluster, "KubeletConfiguration": {"maxPods": 77}}));
    cp1.run(APPLY).fails_with(1, "not confirmed").stdout_has("+new.test -old.test");
    cp1.run(&format!("{APPLY} --dry-run")).succeeds().stdout_has("+    - --event-ttl=2h");
    assert_eq!(state(), before);
    cp1.interrupt_in(&format!("{APPLY} --yes"), "commit", false);
    cp1.assert_findings(&[&["Unfinished", "kubestrap reconfigure"]]);
    assert_eq!(cp1.json(&format!("{APPLY} --yes"))["otherNodes"], json!(["cp2"]));
    cp2.assert_findings(&[
        &["CertificateNames", "+new.test"],
        &["Drift", "maxPods"],
        &["Drift", "kube-apiserver"],
    ]);
    cp2.interrupt_in(FOLLOW, "certificates", false);
    cp2.sh(FOLLOW);
    for cp in [&cp1, &cp2] {
        assert!(serves_as(cp, "new.test") && !serves_as(cp, "old.test"));
        let flags = running_flags(cp);
        assert!(flags.contains("--event-ttl=2h") && !flags.contains("audit-log-maxage"), "{flags}");
        cp1.await_kubectl(
            &format!("get node {} -o 'jsonpath={{.status.capacity.pods}}'", cp.name()),
            "77",
        );
        cp.await_doctor_ok();
    }

    let settings = || {
        (
            cp1.sh(
                "cat /etc/kubernetes/{manifests/*,pki/apiserver.crt} /var/lib/kubelet/config.yaml",
            ),
            stored(&cp1),
        )
    };
    let before = settings();
    edit(&cp1, json!({"ClusterConfiguration": api_server(&["bad.test"], "no-such-flag", "1")}));
    cp2.sh("systemctl stop kubelet");
    cp2.write("/root/new.yaml", &cp1.read("/root/new.yaml"));
    cp2.run(&format!("{APPLY} --yes")).fails_with(2, "the kubelet is stopped");
    cp2.sh("systemctl start kubelet");
    cp1.run(&format!("{APPLY} --yes"))
        .fails_with(1, "unknown flag: --no-such-flag")
        .fails_with(1, "Rolled back");
    assert_eq!(settings(), before);
    assert!(serves_as(&cp1, "new.test"));
    edit(&cp1, json!({"KubeletConfiguration": {"cpuManagerPolicy": "no-such-policy"}}));
    cp1.run(&format!("{APPLY} --yes")).fails_with(1, "no-such-policy").fails_with(1, "Rolled back");
    assert_eq!(settings(), before);
    cp1.await_doctor_ok();
}

const WIDGETS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: widgets}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: widgets}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: widgets},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.lab.test},
 spec: {group: lab.test, scope: Cluster, names: {kind: Widget, plural: widgets},
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
";

fn addons_come_and_go(lab: &Lab) {
    let [cp, w1, w2] = lab.hosts_from(20, ["cp", "w1", "w2"]);
    let join = cp.init(&ClusterConfig::new(&cp).addons(&["kube-proxy"])).last_two_lines();
    let apply = |patches| {
        edit(&cp, patches);
        cp.run(&format!("{APPLY} --yes"))
    };
    let list = |addons: Value| json!({"ClusterConfiguration": {"addons": addons}});
    cp.write("/root/widgets.yaml", WIDGETS);

    apply(list(json!([{"name": "widgets", "manifests": ["widgets.yaml"]}])))
        .succeeds()
        .stderr_has("iptables-save");
    assert_eq!(cp.stored_addons(), ["widgets"]);
    assert_eq!(cp.kubectl("-n kube-system get daemonset,configmap,serviceaccount,role kube-proxy --ignore-not-found -o name"), "");
    w1.run(&join).succeeds().warns(1, "as expected");
    // Both a file without the key and the view keep an addon whose files are unknown.
    apply(list(Value::Null)).succeeds().stderr_has("nothing differs");
    apply(json!({})).succeeds().stderr_has("nothing differs");

    apply(list(json!(["coredns", "kube-proxy"])))
        .succeeds()
        .stdout_has("remove ConfigMap widgets/settings");
    assert_eq!(cp.stored_addons(), ["coredns", "kube-proxy"]);
    assert_eq!(
        cp.kubectl("-n widgets get namespace/widgets crd/widgets.lab.test pvc/data configmap/settings --ignore-not-found -o name | wc -l"),
        "3"
    );
    w2.run(&join).succeeds().warns(0, "kube-proxy");
    // On lab hosts, kube-proxy starts only if it has got its old settings back.
    cp.assert_service_answers_by_name(&w1, &w2);

    edit(&cp, json!({"KubeProxyConfiguration": {"bindAddress": "no-such-address"}}));
    let killed = cp.spawn(&format!("{APPLY} --yes -v 1"));
    assert!(killed.line_with("PATCH /apis/apps/v1/namespaces/kube-system/daemonsets").is_some());
    killed.signal("KILL");
    assert_eq!(killed.finish().code, None);
    cp.run(&format!("{APPLY} --yes")).fails_with(1, "no-such-address").fails_with(1, "Rolled back");
    apply(json!({"KubeProxyConfiguration": {"metricsBindAddress": "127.0.0.1:10999"}, "KubeletConfiguration": {"maxPods": 66}})).succeeds();
    w1.sh(FOLLOW);
    cp.await_kubectl("get node w1 -o 'jsonpath={.status.capacity.pods}'", "66");
    w1.await_output("curl -s 127.0.0.1:10999/proxyMode", "iptables");

    cp.kubectl("create poddisruptionbudget web --selector run=web --min-available 1");
    cp.run("kubestrap node remove w2 --yes --drain-timeout 2s")
        .fails_with(1, "disruption budget")
        .warns(1, "default/web");
    cp.kubectl("delete poddisruptionbudget web");
    cp.sh("kubestrap node remove w2 --yes");
    assert_eq!(cp.kubectl("get pod/web node/w2 --ignore-not-found -o name"), "");
    assert_eq!(cp.json("kubestrap node remove w2")["found"], false);

    let etcd_flag = |name| json!({"ClusterConfiguration": {"etcd": {"local": {"extraArgs": [{"name": name, "value": "3000000000"}]}}}});
    apply(etcd_flag("quota-backend-bytes")).succeeds();
    apply(etcd_flag("no-such-flag")).fails_with(1, "no-such-flag").fails_with(1, "Rolled back");
    cp.sh("grep -q quota-backend-bytes /proc/$(pidof etcd)/cmdline");
}
