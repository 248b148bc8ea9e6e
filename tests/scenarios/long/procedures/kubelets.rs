//! Which requests for a kubelet's serving certificate are approved.

use serde_json::json;

use crate::harness::{Fleet, Host};

/// For a cluster with `serverTLSBootstrap`. The worker asks for a name that its Node also claims.
pub fn a_name_that_is_not_its_own_is_not_approved(fleet: &mut Fleet, cp: &Host, worker: &Host) {
    let ask = |request: &str, names: &str| {
        worker.sh(&format!(
            r#"openssl req -newkey rsa:2048 -noenc -keyout /dev/null -subj /O=system:nodes/CN=system:node:{} -addext subjectAltName={names} 2>/dev/null |
            jq -Rs '{{apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest", metadata: {{name: "{request}"}},
                spec: {{request: @base64, signerName: "kubernetes.io/kubelet-serving", usages: ["digital signature", "server auth"]}}}}' |
            kubectl --kubeconfig /etc/kubernetes/kubelet.conf create -f -"#,
            worker.name()
        ))
    };
    let verdict = |request: &str| {
        cp.kubectl(&format!("get csr {request} -o 'jsonpath={{.status.conditions[*].type}}'"))
    };
    let own = format!("DNS:{},IP:{}", worker.name(), worker.address());
    ask("renewal", &own);
    ask("other-name", &format!("{own},DNS:registry.test"));
    ask("other-address", &format!("{own},IP:{}", cp.address()));
    cp.assert_findings(&[&["KubeletServingCertificate", "renewal of", worker.name()]]);
    let claim = json!([{"op": "add", "path": "/status/addresses/-", "value": {"type": "InternalDNS", "address": "registry.test"}}]);
    cp.kubectl(&format!(
        "patch node {} --subresource status --type json -p '{claim}'",
        worker.name()
    ));

    fleet
        .run("certs approve-kubelets")
        .succeeds()
        .warns(1, "registry.test")
        .warns(2, "is not approved");
    assert_eq!(["renewal", "other-name", "other-address"].map(verdict), ["Approved", "", ""]);

    fleet.entry(worker)["certSANs"] = json!(["registry.test"]);
    fleet.apply();
    assert_eq!(["other-name", "other-address"].map(verdict), ["Approved", ""]);
    cp.kubectl("delete csr other-address");
}
