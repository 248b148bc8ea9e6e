//! What a node's record says about it, and whether it is believed.

use serde_json::json;

use super::inspect::{assert_refused, await_serving};
use crate::harness::Host;
use crate::long::checks::cluster::{Cluster, PATCHED};
use crate::long::checks::steps::{MANIFESTS, RECONFIGURE, await_exit, edit_configuration, flag};

const CA: &str = "/etc/kubernetes/pki/ca.crt";
const NODE_ID: &str = "/var/lib/kubelet/kubestrap-node-id";
const RECORD: &str = "/var/lib/kubestrap/record.json";

pub fn the_record_outlives_a_change_of_ca(cluster: &Cluster) {
    let [node] = cluster.nodes();
    make_another_ca(node);
    // Each run has something to change, so that it writes the record.
    let reconfigure = |verbosity| {
        edit_configuration(node, json!({"scheduler": flag("v", verbosity)}));
        node.sh(RECONFIGURE);
    };

    node.sh(&format!("cat /root/other.crt /root/original.crt >{CA}"));
    reconfigure("1");
    node.sh(&format!("cp /root/original.crt {CA}"));
    reconfigure("2");

    assert!(node.read(RECORD).contains("patched"), "the record has lost the patches");
    assert!(node.read(&format!("{MANIFESTS}/kube-apiserver.yaml")).contains(PATCHED));
}

pub fn a_record_that_does_not_fit_is_reported_and_kept(cluster: &Cluster) {
    let [node] = cluster.nodes();
    edit_configuration(node, json!({"scheduler": flag("v", "3")}));
    // The record changes, not the CA: the API server would reload that, and let nobody in.
    let (own, pin) = (node.read(RECORD), node.ca_pin());
    let foreign = own.replace(&pin, &format!("sha256:{}", "0".repeat(64)));
    let install = |record: &str| {
        node.write(RECORD, record);
        node.sh(&format!("chmod 600 {RECORD}"));
    };
    install(&foreign);
    node.sh(&format!("if [ -e {NODE_ID} ]; then mv {NODE_ID} /root; fi; echo another >{NODE_ID}"));

    let outcome = node.run(RECONFIGURE);

    assert!(node.read(RECORD) == foreign, "the record was overwritten by {outcome}");
    assert_refused(node, RECONFIGURE, &[RECORD, "kubestrap abandon"]);
    assert_eq!(node.read(RECORD), foreign);
    install(&own);
    node.sh(&format!("mv /root/kubestrap-node-id {NODE_ID}"));
}

pub fn init_refuses_another_version_after_single_phases(cluster: &Cluster) {
    let [node] = cluster.nodes();
    node.sh("sed 's/^kubernetesVersion: .*/kubernetesVersion: v1.34.3/' /root/init.yaml >/root/newer.yaml
        systemctl stop kubelet; pkill -KILL -x kube-apiserver");
    await_exit(node, "kube-apiserver");

    let error = assert_refused(node, "kubestrap init --config /root/newer.yaml", &[]);

    assert_eq!(error["code"], "node-in-use", "{error}");
    node.sh("systemctl start kubelet");
    await_serving(node);
}

fn make_another_ca(node: &Host) {
    node.sh(&format!(
        "cp {CA} /root/original.crt
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
            -subj /CN=other -keyout /root/other.key -out /root/other.crt"
    ));
}
