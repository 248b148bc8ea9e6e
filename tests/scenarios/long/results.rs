//! Each command's JSON keeps the fields of format 1, and `changed` tells a first run from a second.

use std::fs;

use serde_json::Value;

use crate::harness::{ClusterConfig, Host, Kubernetes, Lab};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/results");
const INIT: &str = "kubestrap init --config /root/init.yaml --upload-certs";
const UPGRADE: &str = "kubestrap upgrade apply v1.34.3 --yes";

/// These differ from run to run, or are words for people. Only their type is compared.
const VARYING: [&str; 20] = [
    "backup",
    "bytes",
    "caCertHash",
    "certificateKey",
    "controlPlaneJoinCommand",
    "databaseBytes",
    "dryRunFolder",
    "id",
    "message",
    "nextStep",
    "oldData",
    "revision",
    "seconds",
    "taken",
    "text",
    "token",
    "tokenExpires",
    "workerJoinCommand",
    "clusterChanges",
    "nodeChanges",
];

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn results_keep_their_fields_and_say_what_changed() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts_with(["cp1", "w1"], |it| it.kubernetes(Kubernetes::V1_33));
    ClusterConfig::new(&cp).addons(&["kube-proxy"]).write_to(&cp);

    changes_nothing(&cp, "dry-run", &format!("{INIT} --dry-run"));
    changes_nothing(&cp, "failure", "kubestrap init --config /root/absent.yaml");
    let init = changes_once(&cp, "init", INIT);
    changes_once(&worker, "join", init["workerJoinCommand"].as_str().unwrap());
    cp.await_ready(&[&cp, &worker]);
    for (host, command) in [
        (&cp, "init phase mark-control-plane"),
        (&cp, "reconfigure --yes"),
        (&worker, "reconfigure --yes"),
        (&worker, "upgrade node"),
    ] {
        let outcome = host.run(&format!("kubestrap {command} -o json -v 1")).succeeds();
        assert!(outcome.stdout.contains(r#""changed": false"#), "{outcome}");
    }
    cp.kubectl("-n kube-system delete daemonset kube-proxy");
    changes_nothing(&cp, "doctor", "kubestrap doctor");
    changes_once(&cp, "init-phase", "kubestrap init phase addon kube-proxy");
    changes_nothing(&cp, "etcd-members", "kubestrap etcd members");
    changes(&cp, "certs-renew", "kubestrap certs renew admin.conf");

    cp.sh("kubestrap config view | sed 's/^scheduler: {}/scheduler: {extraArgs: [{name: v, value: \"2\"}]}/' >/root/next.yaml");
    changes_once(&cp, "reconfigure", "kubestrap reconfigure --config /root/next.yaml --yes");
    changes_once(&cp, "upgrade-apply", UPGRADE);
    changes_once(&worker, "upgrade-node", "kubestrap upgrade node");
    changes_once(&cp, "node-remove", "kubestrap node remove w1 --yes");
    changes_once(&worker, "reset", "kubestrap reset --force");
    changes(&cp, "etcd-snapshot", "kubestrap etcd snapshot /root/cluster.tar");
    changes(&cp, "etcd-restore", "kubestrap etcd restore /root/cluster.tar --yes");
}

#[track_caller]
fn changes_once(host: &Host, name: &str, command: &str) -> Value {
    let first = changes(host, name, command);
    let again = host.run(&format!("{command} -o json -v 1")).succeeds();
    assert!(
        again.stdout.contains(r#""changed": false"#),
        "a second run changes something: {again}"
    );
    first
}

#[track_caller]
fn changes(host: &Host, name: &str, command: &str) -> Value {
    let result = as_released(host, name, command);
    assert_eq!(result["changed"], true, "{command}");
    result
}

#[track_caller]
fn changes_nothing(host: &Host, name: &str, command: &str) {
    assert_eq!(as_released(host, name, command)["changed"], false, "{command}");
}

#[track_caller]
fn as_released(host: &Host, name: &str, command: &str) -> Value {
    let outcome = host.run(&format!("{command} -o json"));
    let result = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
    let released = fs::read_to_string(format!("{RELEASED}/{name}.json")).unwrap();
    let released: Value = serde_json::from_str(&released).unwrap();
    for (field, old) in released.as_object().unwrap() {
        assert!(keeps_field(&result, field, old), "{field} was {old:#}, and is not in {outcome}");
    }
    result
}

fn keeps_field(object: &Value, field: &str, old: &Value) -> bool {
    object.get(field).is_some_and(|new| match VARYING.contains(&field) {
        true => std::mem::discriminant(old) == std::mem::discriminant(new),
        false => keeps(old, new),
    })
}

/// Fields and list items may have been added.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields.iter().all(|(field, old)| keeps_field(new, field, old))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().all(|old| new.iter().any(|new| keeps(old, new)))
        }
        _ => old == new,
    }
}
