//! The staged operations, run on a cluster's only control-plane node without an Inventory.

use crate::harness::{ClusterConfig, Host, Lab};

/// How the values of all Secrets in etcd start, up to the key's name.
pub fn stored_forms(cp: &Host) -> String {
    cp.etcdctl(
        r#"get --prefix /registry/secrets/ -w json |
        jq -r '[.kvs[].value | @base64d | if startswith("k8s:enc:") then split(":")[2:5] | join(":") else "plain" end] | unique | join(" ")'"#,
    )
}

/// Keeps the administrator's certificate, and returns the line that asks the API with it.
pub fn as_present_administrator(cp: &Host) -> String {
    cp.sh("sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf | while read -r part; do base64 -d <<<$part; done >/root/old.pem");
    format!(
        "curl -sk --cert /root/old.pem -o /dev/null -w '%{{http_code}}' https://{}/apis",
        cp.endpoint()
    )
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn one_control_plane_encrypts_its_secrets_and_rotates_its_cas() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    cp.init(&ClusterConfig::new(&cp).addons(&["kube-proxy"]));
    cp.kubectl(
        "create secret generic kept --from-literal word=before --from-literal more=never-in-plain",
    );
    let files = cp.node_files();
    cp.run("kubestrap secrets rotate-key --yes").fails_with(2, "not encrypted");
    cp.run("kubestrap secrets encrypt --dry-run").succeeds().stdout_has("rewrite every Secret");
    cp.run("kubestrap certs rotate-ca")
        .stdout_has("saved join commands")
        .fails_with(1, "not confirmed");
    cp.kubectl("label node cp1 node-role.kubernetes.io/control-plane-");
    cp.run("kubestrap secrets encrypt --yes").fails_with(2, "marked as control plane");
    cp.kubectl("label node cp1 node-role.kubernetes.io/control-plane=");
    assert_eq!((cp.node_files(), stored_forms(&cp).as_str()), (files, "plain"));

    cp.sh("kubestrap secrets encrypt --yes --stop-before rewrite");
    cp.assert_findings(&[&["Operation", "stage rewrite", "kubestrap secrets encrypt"]]);
    for command in ["upgrade apply v1.34.3", "reconfigure", "certs rotate-ca"] {
        cp.run(&format!("kubestrap {command} --yes")).fails_with(2, "`secrets encrypt`");
    }
    cp.run("kubestrap operation cancel").fails_with(2, "may rely on what is new");
    cp.run("kubestrap etcd snapshot /root/midway.tar").succeeds().warns(1, "stage rewrite");
    cp.sh("kubestrap secrets encrypt --yes");
    cp.run("kubestrap etcd restore /root/midway.tar --dry-run")
        .succeeds()
        .warns(1, "during a staged operation");
    let forms = stored_forms(&cp);
    assert!(forms.starts_with("secretbox:v1:") && !forms.contains(' '), "{forms}");
    assert_eq!(cp.sh("grep -ac never-in-plain /var/lib/etcd/member/snap/db || true"), "0");
    assert_eq!(cp.json("kubestrap secrets status")["encrypted"], true);
    assert_eq!(cp.json("kubestrap secrets encrypt")["changed"], false);

    let (old_pin, as_old_administrator) = (cp.ca_pin(), as_present_administrator(&cp));
    assert_eq!(cp.sh(&as_old_administrator), "200");
    cp.run("kubestrap certs rotate-ca --yes --stop-before issue").succeeds().warns(1, "both CAs");
    cp.sh("cp /etc/kubernetes/pki/ca.crt /root/both.crt");
    cp.sh("kubestrap certs rotate-ca --yes --stop-before drop");
    assert_eq!(cp.sh(&as_old_administrator.replace("-sk", "-s --cacert /root/both.crt")), "200");
    cp.sh("kubestrap certs rotate-ca --yes");
    cp.run("kubestrap etcd restore /root/midway.tar --dry-run")
        .fails_with(2, "CA has been replaced");
    assert_eq!(cp.sh(&as_old_administrator), "401");
    assert_ne!(cp.ca_pin(), old_pin);
    assert_eq!(crate::restore::secrets(&cp), "kept=before");
    assert!(!cp.exists("/etc/kubernetes/pki/operation"));
    cp.await_doctor_ok();
    cp.run("kubestrap reconfigure --yes").succeeds().stderr_has("nothing differs");
}
