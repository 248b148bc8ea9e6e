//! `reconfigure`, `config view` and `node remove`.

use serde_json::{Value, json};

use crate::harness::{ClusterConfig, Host, Lab};

pub const APPLY: &str = "kubestrap reconfigure --config /root/new.yaml";
pub const FOLLOW: &str = "kubestrap reconfigure --yes";

/// Writes what `config view` prints, with a merge patch for each kind that `patches` names.
pub fn edit(cp: &Host, patches: Value) {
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

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn addons_come_and_go() {
    let lab = Lab::acquire();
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
    let remove = "kubestrap node remove w2 --yes --delete-unmanaged-pods";
    cp.run(&format!("{remove} --drain-timeout 2s")).fails_with(1, "disruption budget");
    cp.kubectl("delete poddisruptionbudget web");
    cp.sh(remove);
    assert_eq!(cp.kubectl("get pod/web node/w2 --ignore-not-found -o name"), "");
    assert_eq!(cp.json("kubestrap node remove w2")["found"], false);

    let etcd_flag = |name| json!({"ClusterConfiguration": {"etcd": {"local": {"extraArgs": [{"name": name, "value": "3000000000"}]}}}});
    apply(etcd_flag("quota-backend-bytes")).succeeds();
    apply(etcd_flag("no-such-flag")).fails_with(1, "no-such-flag").fails_with(1, "Rolled back");
    cp.sh("grep -q quota-backend-bytes /proc/$(pidof etcd)/cmdline");
}
