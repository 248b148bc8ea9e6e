use std::path::Path;

use serde_json::{Value, json};

use super::*;

const MARKER: &str = "m4rker-m4rker";

fn shown(mut document: Value) -> String {
    Redaction::default().apply(&mut document);
    document.to_string()
}

#[test]
fn a_credential_is_hidden_wherever_a_document_can_hold_it() {
    let variable = |name: &str, value: String| json!({"env": [{"name": name, "value": value}]});
    let documents = [
        variable("ANYTHING", MARKER.to_owned()),
        variable("anything", MARKER.to_owned()),
        variable("AWS_SECRET_ACCESS_KEY", format!("/{MARKER}")),
        variable("HTTPS_PROXY", format!("http://ann:12/{MARKER}@proxy.test")),
        variable("https_proxy", format!("http://ann:{MARKER}@proxy.test")),
        variable("HTTP_PROXY", format!("ann:{MARKER}@proxy.test:3128")),
        variable("HTTP_PROXY", format!("http://ann:a/b@{MARKER}@proxy.test")),
        json!({"extraArgs": [{"name": "oidc-client-secret", "value": MARKER}]}),
        json!({"command": [format!("--api-key={MARKER}"), "--password", MARKER]}),
        json!({"command": [format!("--servers=https://a.test:1,https://{MARKER}@b.test")]}),
        json!({"kind": "Secret", "stringData": {"a": MARKER}}),
        json!({"keys": [{"name": "one", "secret": MARKER}]}),
        json!({"staticPodURLHeader": {"Authorization": [MARKER]}}),
        json!({"user": {"client-key-data": MARKER, "token": MARKER}}),
    ];
    for document in documents {
        let in_yaml = json!({"data": {"file": serde_yaml::to_string(&document).unwrap()}});
        let in_json = json!({"annotations": {"last": in_yaml.to_string()}});
        for holder in [document, in_yaml, in_json] {
            assert!(!shown(holder.clone()).contains(MARKER), "{holder}");
        }
    }
}

#[test]
fn paths_addresses_and_switches_stay() {
    let document = json!({
        "command": ["--kubelet-client-key=/pki/a.key", "--enable-bootstrap-token-auth=true", "--v", "2"],
        "env": [{"name": "GOGC", "value": "50"}, {"name": "https_proxy", "value": "http://proxy.test:3128"}],
        "image": "oci://registry.test:5000/etcd@sha256:00",
        "volumes": [{"secret": {"secretName": "mine"}}],
    });
    assert_eq!(shown(document.clone()), document.to_string());
}

#[test]
fn a_log_that_quotes_a_credential_loses_it_and_nothing_else() {
    let mut secrets = Secrets::default();
    secrets.learn_from(
        &json!([{"name": "DB_PASSWORD", "value": "kubernetes"}, format!("--token={MARKER}")]),
    );
    let mut log =
        format!("used \"kubernetes\", x{MARKER} and ftp://a:b@c; see /etc/kubernetes/pki");
    secrets.hide_in(&mut log);
    assert_eq!(log, "used \"(hidden)\", x(hidden) and ftp://(hidden)@c; see /etc/kubernetes/pki");
}

#[test]
fn a_dry_run_keeps_only_files_that_it_knows_to_be_harmless() {
    let key = format!("-----BEGIN PRIVATE KEY-----\n{MARKER}\n-----END PRIVATE KEY-----\n");
    let kubeconfig = format!("kind: Config\nusers: [{{user: {{client-key-data: {MARKER}}}}}]\n");
    let pod = format!("kind: Pod\nspec: {{env: [{{name: A, value: {MARKER}}}]}}\n");
    for (name, content, with_new_keys, with_live_keys) in [
        ("ca.key", key.as_str(), true, false),
        ("bundle.crt", &key, true, false),
        ("admin.conf", &kubeconfig, true, false),
        ("etcd.yaml", &pod, false, false),
        ("tokens.csv", MARKER, false, false),
        ("ca.crt", MARKER, true, true),
    ] {
        let stays = |keeps_keys| {
            for_dry_run(Path::new(name), content.as_bytes(), keeps_keys, &Secrets::default())
                .contains(MARKER)
        };
        assert_eq!((stays(true), stays(false)), (with_new_keys, with_live_keys), "{name}");
    }
}
