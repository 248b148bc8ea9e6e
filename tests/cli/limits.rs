//! Every kind of input is refused beyond its limits, and read in full below them.

use std::fs::File;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Each input's file, the command that reads it, and the exit code of its refusal.
const INPUTS: [(&str, &str, i32); 4] = [
    ("other.yaml", "config validate --config other.yaml", 3),
    ("patches/etcd.yaml", "init --dry-run --config cluster.yaml --patches patches", 3),
    ("cni.yaml", "init --dry-run --config cluster.yaml", 3),
    ("admin.conf", "token list --kubeconfig admin.conf", 1),
];

fn sandbox() -> Sandbox {
    Sandbox::with_cluster("addons: [{name: cni, manifests: [cni.yaml]}]")
        .file("cni.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: cni}}")
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let levels: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (content, message) in [
        (format!("- &a0 x\n{levels}"), "counting what aliases repeat"),
        ("- ".repeat(100_000), "nested deeper than the limit"),
    ] {
        for (file, command, code) in INPUTS {
            sandbox().file(file, &content).run(command).exits(code).says(file).says(message);
        }
    }
}

#[test]
fn a_huge_file_is_refused_without_being_read_to_its_end() {
    for (file, command, code) in INPUTS {
        let sandbox = sandbox().file(file, "");
        // Sparse, so it takes no room on disk.
        File::create(sandbox.path(file)).unwrap().set_len(1 << 40).unwrap();
        sandbox.run(command).exits(code).says(file).says("larger than the limit");
    }
}

#[test]
fn a_json_patch_cannot_grow_its_target_without_bound() {
    let doubling = |n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")});
    let deepening = |n| json!({"op": "add", "path": "/a".repeat(n), "value": {}});
    let idle = |_| json!({"op": "test", "path": "/kind", "value": "Pod"});
    for (operations, message) in [
        ((1..60).map(doubling).collect::<Value>(), "limit of 200000 values"),
        ((1..99).map(deepening).collect(), "limit of 64 levels"),
        ((0..1001).map(idle).collect(), "limit of 1000 patches or operations"),
    ] {
        let sandbox = sandbox().file("patches/etcd+json.json", operations.to_string());
        sandbox.dry_run("--patches patches").exits(3).says("etcd+json.json").says(message);
    }
}

#[test]
fn a_patch_with_a_very_long_list_is_applied() {
    let env: Value = (0..10_000).map(|n| json!({"name": format!("V{n}")})).collect();
    let patch = json!({"spec": {"containers": [{"name": "etcd", "env": env}]}});
    let sandbox = sandbox().file("patches/etcd.json", patch.to_string());
    sandbox.dry_run("--patches patches").succeeds();
    assert_eq!(sandbox.read("dry-run/etcd.yaml").matches("- name: V").count(), 10_000);
}
