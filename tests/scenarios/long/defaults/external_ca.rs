//! The procedure of "An external CA" in docs/certificates.md, from the first certificates to past their end.

use std::time::Duration;

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, Lab, eventually};
use crate::long::external::copy;

const SIGN: &str = include_str!("../../../../examples/sign-requests.sh");
const RENEW: &str = "kubestrap certs renew all --restart --yes";
const INIT: &str = "kubestrap init --config /root/init.yaml";
const FIRST_VALIDITY: Duration = Duration::from_secs(180);

/// The CAs' keys stay on `office`.
fn issue(office: &Host, node: &Host, request: &str, signing: &str) {
    node.sh(&format!("rm -rf /root/out; kubestrap certs generate-csr {request} --cert-dir /root/out/pki --kubeconfig-dir /root/out"));
    office.sh("rm -rf /root/out");
    copy(node, "/root/out", office, "/root/out");
    office.sh(&format!("bash /root/sign-requests.sh /root/ca /root/out {signing}"));
    copy(office, "/root/out", node, "/etc/kubernetes");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_cluster_outlives_its_first_certificates() {
    let lab = Lab::acquire();
    let [cp, worker, office] =
        lab.hosts_with(["cp1", "w1", "office"], |host| host.kubernetes(V1_33));
    office.write("/root/sign-requests.sh", SIGN);
    office.sh("for name in ca front-proxy-ca etcd-ca; do
            for set in ca other; do kubestrap init phase certs $name --cert-dir /root/$set; done
        done
        cp -r /root/ca /root/public; find /root/public -name '*.key' -delete");
    copy(&office, "/root/public", &cp, "/etc/kubernetes/pki");
    ClusterConfig::new(&cp)
        .addons(&[])
        .cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}))
        .write_to(&cp);
    let config = "--config /root/init.yaml";
    issue(&office, &cp, config, "");

    for (signing, fault) in [
        ("-copy_extensions none", "apiserver.crt does not name"),
        (
            "-CA /root/other/ca.crt -CAkey /root/other/ca.key",
            "apiserver.crt is signed by another CA",
        ),
    ] {
        issue(&office, &cp, &format!("apiserver {config}"), signing);
        cp.run(INIT)
            .fails_with(2, fault)
            .stderr_has("have the CA /etc/kubernetes/pki/ca.crt sign it");
    }

    let end =
        office.sh(&format!("date -u -d '+{} seconds' +%Y%m%d%H%M%SZ", FIRST_VALIDITY.as_secs()));
    let briefly = format!("-not_after {end}");
    issue(&office, &cp, config, &briefly);
    cp.sh(INIT);
    let discovery = json!({"apiServerEndpoint": cp.endpoint(), "token": cp.sh("kubestrap token create"), "caCertHashes": [cp.ca_pin()]});
    let join = json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "JoinConfiguration", "discovery": {"bootstrapToken": discovery}});
    worker.write("/root/join.yaml", &join.to_string());
    issue(&office, &worker, "--config /root/join.yaml", &briefly);
    worker.sh("kubestrap join --config /root/join.yaml");
    cp.await_ready(&[&cp, &worker]);
    cp.sh("kubestrap upgrade apply v1.34.3 --yes");
    worker.sh("kubestrap upgrade node");
    cp.assert_control_plane_runs(V1_34);

    for node in [&worker, &cp] {
        node.run(RENEW).fails_with(1, "were not renewed");
        issue(&office, node, "", "");
        node.run("kubestrap certs check-expiration --within 30d")
            .exits(1)
            .stderr_has("which nothing renews");
        node.assert_findings(&[&["CertificateExpiry", "the kubelet's"]]);
        node.sh(RENEW);
        node.sh("kubestrap certs check-expiration --within 30d");
    }

    eventually("the first certificates have expired", FIRST_VALIDITY, || {
        office.run(&format!("[[ $(date -u +%Y%m%d%H%M%SZ) > {end} ]]")).result()
    });
    cp.kubectl("create deployment scheduled --image lab.test/busybox:1 -- busybox sleep 999");
    cp.kubectl("rollout status deployment scheduled --timeout 2m");
    for node in [&cp, &worker] {
        cp.await_lease_renewal(node);
        node.await_doctor_ok();
    }
}
