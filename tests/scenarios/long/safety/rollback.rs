//! Going back obeys the rules of going forward, and undoes nothing that data depends on.

use serde_json::{Value, json};

use super::inspect::{
    LEASE, assert_members_with_quorum, await_serving, error_of, manifests, running_flags,
};
use crate::harness::Host;
use crate::long::checks::cluster::{Cluster, QUOTA};
use crate::long::checks::steps::{
    MANIFESTS, RECONFIGURE, bad_flag, edit_configuration, flag, hold_at, kill_at, wrote,
};

/// Without a file, so that it has nothing to do beyond what is unfinished.
const FOLLOW: &str = "kubestrap reconfigure --yes";

/// Writes the keys, and returns the API server's settings for them.
fn encryption(node: &Host) -> Value {
    let provider = json!({"aescbc": {"keys": [{"name": "one", "secret": "A".repeat(43) + "="}]}});
    let keys = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": [provider, {"identity": {}}]}],
    });
    node.write("/etc/encryption/keys.yaml", &keys.to_string());
    let mut api_server = flag("encryption-provider-config", "/keys/keys.yaml");
    api_server["extraVolumes"] =
        json!([{"name": "keys", "hostPath": "/etc/encryption", "mountPath": "/keys"}]);
    api_server
}

pub fn an_encryption_key_that_is_not_yet_stored_stays(cluster: &Cluster) {
    let [node] = cluster.nodes();
    edit_configuration(node, json!({"apiServer": encryption(node)}));
    kill_at(node, RECONFIGURE, &["phase-finished", "\"commit\""]);
    node.kubectl("create secret generic meanwhile --from-literal word=kept");

    // Ending the restart must not let the upgrade past the reconfigure beneath it.
    kill_at(node, "kubestrap restart kube-scheduler --yes", &[&wrote("kube-scheduler")]);
    node.run("kubestrap upgrade node").fails_with(2, "`reconfigure` has not finished");
    node.sh(FOLLOW);

    node.kubectl("get secret meanwhile");
    assert!(running_flags(node, "kube-apiserver").contains("--encryption-provider-config"));
}

pub fn an_encryption_key_that_has_served_stays(cluster: &Cluster) {
    let [node] = cluster.nodes();
    edit_configuration(node, json!({"apiServer": encryption(node), "scheduler": bad_flag()}));

    let outcome = hold_at(node, RECONFIGURE, &[&wrote("kube-scheduler")], || {
        node.kubectl("create secret generic meanwhile --from-literal word=kept");
        assert_eq!(
            node.etcdctl("get /registry/secrets/default/meanwhile | grep -ac k8s:enc:"),
            "1"
        );
    });

    let assert_readable = || {
        await_serving(node);
        let word = "-o 'go-template={{.data.word | base64decode}}'";
        assert_eq!(node.kubectl(&format!("get secret meanwhile {word}")), "kept");
    };
    assert_readable();
    let error = error_of(outcome, 1);
    assert_eq!(error["outcome"], "half-done", "{error}");
    assert!(error["message"].to_string().contains("stays"), "{error}");
    assert!(!node.read(&format!("{MANIFESTS}/kube-scheduler.yaml")).contains("no-such-flag"));
    node.assert_nothing_unfinished();
    node.assert_lease_is_free();

    // The stored configuration may lack the flag. Whether this run refuses or not, the flag stays.
    let followed = node.run(FOLLOW);
    let flags = running_flags(node, "kube-apiserver");
    assert!(flags.contains("--encryption-provider-config"), "{followed}");
    assert_readable();
}

pub fn etcd_stays_when_going_back_would_cost_the_quorum(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    let before = manifests(first);
    let etcd_flag = flag("quota-backend-bytes", &(QUOTA + 4096).to_string());
    edit_configuration(first, json!({"etcd": {"local": etcd_flag}, "scheduler": bad_flag()}));
    let mut etcd = String::new();

    let outcome = hold_at(first, RECONFIGURE, &[&wrote("kube-scheduler")], || {
        etcd = first.container_id("etcd");
        third.power_off();
    });

    third.power_on();
    assert_eq!(first.container_id("etcd"), etcd, "etcd was restarted by {outcome}");
    let error = error_of(outcome, 1);
    assert_eq!(error["code"], "rollback-failed", "{error}");
    assert_eq!(error["outcome"], "half-done", "{error}");
    await_serving(third);
    first.assert_findings(&[&["Unfinished", "kubestrap reconfigure"]]);

    first.sh(FOLLOW);
    assert_eq!(manifests(first), before);
    first.assert_nothing_unfinished();
    assert_members_with_quorum(&[first, second, third]);
}

pub fn a_resumed_rollback_waits_for_the_lease(cluster: &Cluster) {
    let [first, second, _] = cluster.nodes();
    let before = manifests(first);
    edit_configuration(first, json!({"scheduler": bad_flag()}));
    kill_at(first, RECONFIGURE, &[&wrote("kube-scheduler")]);
    // As if the Lease had been deleted, and a run on the second node had taken it.
    let taken = json!({"spec": {"holderIdentity": second.name(), "leaseDurationSeconds": 1200}});
    first.kubectl(&format!("patch {LEASE} --type merge -p '{taken}'"));
    let half_done = manifests(first);

    let resumed = first.spawn(&format!("{FOLLOW} -o json -v 1"));
    let waits = |line: &str| line.contains("\"waiting\"") && line.contains(second.name());
    let writes = |line: &str| line.contains(&format!("wrote {MANIFESTS}"));
    let line = resumed.lines().find(|line| waits(line) || writes(line));
    assert!(line.as_deref().is_some_and(waits), "it did not wait for the Lease: {line:?}");
    assert_eq!(manifests(first), half_done);
    first.kubectl(&format!("delete {LEASE}"));

    let resumed = resumed.finish();
    if resumed.code != Some(0) {
        assert_eq!(error_of(resumed, 1)["outcome"], "rolled-back");
    }
    assert_eq!(manifests(first), before);
    first.assert_lease_is_free();
    first.assert_nothing_unfinished();
}
