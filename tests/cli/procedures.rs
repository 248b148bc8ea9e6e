//! What the procedures refuse before they reach a node.

use crate::sandbox::Sandbox;

#[test]
fn a_wrong_argument_is_named() {
    for (command, cause) in [
        ("certs rotate-ca --only cluster", "cluster"),
        ("secrets encrypt --stop-before rewite", "rewite"),
        ("endpoint change api.test/v1", "host:port"),
        ("node set-address cp1.test", "cp1.test"),
        ("etcd snapshot . --keep 0", "--keep"),
    ] {
        Sandbox::with_cluster("").run(&format!("{command} --dry-run")).exits(3).says(cause);
    }
}

#[test]
fn a_wrong_schedule_is_refused_and_a_private_key_is_not_repeated() {
    for (settings, cause) in [
        ("{keep: 0}", "snapshots.keep"),
        ("{directory: backups}", "snapshots.directory"),
        (r#"{schedule: "daily\nExecStart=x"}"#, "snapshots.schedule"),
        ("{directory: /etc/kubernetes/manifests}", "outside /etc/kubernetes/manifests"),
        ("{directory: /var/lib/etcd/backups}", "outside /var/lib/etcd"),
        ("{recipients: [AGE-SECRET-KEY-1PRIVATE]}", "this is the private key"),
        ("{recipients: [age1abc]}", "cut short"),
        ("{recipients: [ssh-ed25519]}", "snapshots.recipients"),
    ] {
        let sandbox = Sandbox::with_cluster(&format!("snapshots: {settings}"));
        sandbox
            .run("config validate --config cluster.yaml")
            .exits(3)
            .says(cause)
            .never_shows("1PRIVATE");
    }
}

#[test]
fn a_new_cluster_that_asks_for_encryption_stores_a_flag_that_kubeadm_keeps() {
    let sandbox = Sandbox::with_cluster("encryptSecrets: true\nsnapshots: {keep: 3}");
    let outcome = sandbox.dry_run("--skip-phases preflight,snapshot-timer").succeeds();
    let stored = outcome.stored_cluster();
    assert_eq!(stored["apiServer"]["extraArgs"][0]["value"], "/etc/kubernetes/pki/encryption.yaml");
    assert!(
        stored.get("encryptSecrets").is_none() && stored.get("snapshots").is_none(),
        "{stored}"
    );
    assert!(outcome.stored("kubeadm-config", "snapshots").to_string().contains(r#""keep":3"#));
}
