//! No step leaves an API server with data that it cannot read.

use serde_json::{Value, json};

use crate::harness::Host;
use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{RECONFIGURE, edit_configuration, flag};

const RESTART: &str = "kubestrap restart kube-apiserver --yes";
pub const KEYS: &str = "/etc/encryption/keys.yaml";

/// Any provider but `identity` is a key of that name.
fn write_providers(node: &Host, names: &[&str]) {
    let provider = |name: &&str| match *name {
        "identity" => json!({"identity": {}}),
        _ => json!({"aescbc": {"keys": [{"name": name, "secret": "A".repeat(43) + "="}]}}),
    };
    let resources = json!([{"resources": ["secrets"], "providers": names.iter().map(provider).collect::<Value>()}]);
    let keys = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
    node.write(KEYS, &keys.to_string());
}

/// Writes the keys, and the file for `RECONFIGURE`.
pub fn ask_for(node: &Host, providers: &[&str]) {
    write_providers(node, providers);
    let mut api_server = flag("encryption-provider-config", "/keys/keys.yaml");
    api_server["extraVolumes"] =
        json!([{"name": "keys", "hostPath": "/etc/encryption", "mountPath": "/keys"}]);
    edit_configuration(node, json!({"apiServer": api_server}));
}

pub fn keys_stay_while_data_needs_them(cluster: &Cluster) {
    let node = cluster.first();
    ask_for(node, &["one", "identity"]);
    node.sh(RECONFIGURE);
    node.kubectl("create secret generic sealed --from-literal word=kept");

    edit_configuration(node, json!({"apiServer": null}));
    for command in
        [RECONFIGURE, "kubestrap init phase control-plane apiserver --config /root/new.yaml"]
    {
        node.run(command).fails_with(2, "would lack the aescbc key one");
    }
    write_providers(node, &["two", "identity"]);
    node.run(RESTART).fails_with(2, "would lack the aescbc key one");
    node.assert_findings(&[&["Encryption", "aescbc key one"]]);
    node.run("kubestrap etcd snapshot /root/keyless.tar")
        .fails_with(1, "would lack the aescbc key one");
    node.sh(&format!("sed -i 's/A*=/c2hvcnQ=/' {KEYS}"));
    node.run(RESTART).fails_with(2, "has no valid secret");

    write_providers(node, &["identity", "one"]);
    node.sh(RESTART);
    node.run(RECONFIGURE).fails_with(2, "such as /registry/secrets/");
    node.kubectl(
        "get secrets -A -o json | kubectl --kubeconfig /etc/kubernetes/admin.conf replace -f -",
    );
    node.sh(RECONFIGURE);
    node.kubectl("get secret sealed");
}

pub fn every_api_server_gets_a_key_before_one_writes_with_it(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    ask_for(first, &["one", "identity"]);
    first.run(RECONFIGURE).fails_with(2, second.name()).stderr_has("in second place");

    [first, second].into_iter().for_each(|node| write_providers(node, &["identity", "one"]));
    first.sh(RECONFIGURE);
    write_providers(first, &["one", "identity"]);
    first.run(RESTART).fails_with(2, second.name());
    second.sh("kubestrap reconfigure --yes");
    first.sh(RESTART);

    first.kubectl("create secret generic shared --from-literal word=read");
    assert!(
        first.etcdctl("get /registry/secrets/default/shared").contains("k8s:enc:aescbc:v1:one")
    );
    first.kubectl(&format!("--server https://{} get secret shared", second.endpoint()));
}
