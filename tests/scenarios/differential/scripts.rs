//! What scripts read from each tool, on one real cluster.

use serde_json::{Value, json};

use super::compare::Differences;
use crate::harness::{ClusterConfig, Host, Lab};

const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
const FILE: &str = "--config /root/init.yaml";
/// All but upload-certs, show-join-command and bootstrap-token, which that needs.
const SETTING_UP: &str = "preflight,certs,kubeconfig,etcd,control-plane,kubelet-start,\
    wait-control-plane,upload-config,mark-control-plane,kubelet-finalize,addon";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn scripts_read_what_they_would_from_kubeadm() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    let taints = json!([{"key": "dedicated", "value": "db", "effect": "PreferNoSchedule"}]);
    let config = ClusterConfig::new(&cp).cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}));
    let config = config.init(json!({
        "bootstrapTokens": [{"token": "abcdef.fedcba9876543210", "ttl": "150m"}],
        "certificateKey": KEY,
        "nodeRegistration": {"taints": taints},
    }));
    config.write_to(&cp);
    let mut differences = Differences::default();
    let mut compare = |name: &str, [kubeadm, ours]: [String; 2]| {
        assert!(!kubeadm.is_empty(), "kubeadm printed nothing for {name}");
        differences.collect(name, &format!("output/{name}"), &parse(&kubeadm), &parse(&ours));
    };

    let ours = cp.sh(&format!("kubestrap init {FILE} --upload-certs"));
    let kubeadm = cp.sh(&format!("kubeadm init {FILE} --upload-certs --skip-phases {SETTING_UP}"));
    let success = "Your Kubernetes control-plane has initialized successfully";
    assert!(kubeadm.contains(success) && ours.contains(success), "{ours}");
    let ends = [kubeadm, ours.replace("kubestrap join", "kubeadm join")];
    let lines = |text: &String| text.lines().map(String::from).collect::<Vec<_>>();
    compare("init-tail", ends.each_ref().map(lines).map(|all| all[all.len() - 2..].join("\n")));
    compare(
        "init-control-plane-join",
        ends.each_ref().map(lines).map(|all| {
            let first = all.iter().position(|line| line.contains("kubeadm join"));
            all[first.expect("a join command")..][..3].join("\n")
        }),
    );

    let token = "aaaaaa.0123456789abcdef";
    let delete = "$tool token delete aaaaaa";
    let secret = format!(
        "{KUBECTL} -n kube-system get secret bootstrap-token-aaaaaa -o json | jq '{{type, data}}'"
    );
    let unmark = format!(
        r#"{KUBECTL} patch node cp1 --type merge -p '{{"spec": {{"taints": null}}, "metadata": {{"labels": {{
            "node-role.kubernetes.io/control-plane": null,
            "node.kubernetes.io/exclude-from-external-load-balancers": null}}}}}}' >&2"#
    );
    let marks = r#"{labels: .metadata.labels, taints: [.spec.taints[] | select(.key | startswith("node.") | not)]}"#;
    let shape = "sed -E 's/[a-z0-9]{6}\\.[a-z0-9]{16}/TOKEN/; s/^[0-9a-f]{64}$/KEY/'";
    for (name, line) in [
        ("token-generate", format!("$tool token generate | {shape}")),
        ("token-create", format!("$tool token create --ttl 150m | {shape}")),
        ("token-delete", format!("$tool token create {token}; {delete}")),
        ("join-command", format!("$tool token create {token} --print-join-command; {delete}")),
        (
            "control-plane-join-command",
            format!("$tool token create {token} --print-join-command --certificate-key {KEY}; {delete}"),
        ),
        (
            "token-secret",
            format!(
                "$tool token create {token} --ttl 0 --description 'a b' --usages authentication \
                 --groups system:bootstrappers:a,system:bootstrappers:z >&2; {secret}; {delete} >&2"
            ),
        ),
        ("upload-certs", format!("$tool init phase upload-certs --upload-certs | tail -1 | {shape}")),
        ("token-list", "$tool token list | sed -E 's/ {2,}/  /g'".to_owned()),
        ("token-list-json", "$tool token list -o json | jq -s 'INDEX(.token)'".to_owned()),
        ("images", format!("$tool config images list {FILE}")),
        ("images-json", format!("$tool config images list {FILE} -o json")),
        (
            "check-expiration-json",
            "$tool certs check-expiration -o json | jq '(.certificates, .certificateAuthorities) |= \
             (map(.residualTime |= (. / 86400 | round)) | INDEX(.name))'"
                .to_owned(),
        ),
        (
            "node-marks",
            format!(
                "{unmark}; $tool init phase mark-control-plane {FILE} >&2; \
                 {KUBECTL} get node cp1 -o json | jq '{marks}'"
            ),
        ),
    ] {
        compare(name, with_both(&cp, &line));
    }
    differences.assert_as_listed("output");
}

fn with_both(host: &Host, line: &str) -> [String; 2] {
    ["kubeadm", "kubestrap"].map(|tool| {
        let line = format!("export KUBESTRAP_ADDONS=coredns,kube-proxy; tool={tool}; {line}");
        host.run(&line).succeeds().stdout.replace("kubestrap join", "kubeadm join")
    })
}

/// JSON is compared by meaning, and other text exactly.
fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
