//! `certs`, `kubeconfig user` and `-o`, in scratch directories with no cluster to ask.

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::prelude::{FromDer, X509CertificationRequest, parse_x509_certificate};

use crate::sandbox::{Sandbox, yaml};

pub const HERE: &str = "--config cluster.yaml --cert-dir pki --kubeconfig-dir conf";

pub fn node(fields: &str) -> Sandbox {
    let sandbox = Sandbox::with_cluster(fields);
    sandbox.run("init phase certs all --config cluster.yaml --cert-dir pki").succeeds();
    sandbox.run(&format!("init phase kubeconfig all {HERE}")).succeeds();
    sandbox
}

#[test]
fn expired_certificates_are_shown_and_renewed_without_a_cluster() {
    let sandbox = node("certificateValidityPeriod: 1ns");
    let flags = "--cert-dir pki --kubeconfig-dir conf --kubeconfig absent";
    let left = || {
        let report = sandbox.run(&format!("certs check-expiration {flags} -o json")).succeeds();
        let report = yaml(&report.says("there is no absent").stdout);
        let all = report["certificates"].as_array().unwrap().iter();
        all.map(|entry| entry["residualTime"].as_i64().unwrap() > 0).collect::<Vec<_>>()
    };
    assert_eq!(left(), [false; 11]);
    let one = sandbox.run(&format!("certs renew scheduler.conf {flags}")).succeeds();
    one.says("use: kube-scheduler.");
    assert_eq!(left().iter().filter(|is_valid| **is_valid).count(), 1);
    sandbox.run(&format!("certs renew all {flags}")).succeeds().says("etcd, kube-apiserver");
    assert_eq!(left(), [true; 11]);
}

#[test]
fn missing_files_and_external_cas_are_reported() {
    let sandbox = node("");
    for name in ["pki/apiserver.crt", "pki/front-proxy-ca.key"] {
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
    let check = format!("certs check-expiration {HERE}");
    sandbox.run(&check).prints("\n!MISSING! apiserver\n").prints("front-proxy-ca          yes\n");
    let missing = sandbox.run(&format!("{check} -o jsonpath={{..[?(@.missing==true)].name}}"));
    assert_eq!(missing.succeeds().stdout, "apiserver\n");
    sandbox.run(&format!("certs renew front-proxy-client {HERE}")).says("its CA is external");
}

#[test]
fn requests_are_signed_by_their_keys_and_never_replace_one() {
    let sandbox = Sandbox::with_cluster("");
    sandbox.run(&format!("certs generate-csr {HERE}")).succeeds();
    for (name, subject) in [
        ("pki/apiserver.csr", "CN=kube-apiserver"),
        ("conf/kubelet.conf.csr", "O=system:nodes, CN=system:node:localhost"),
    ] {
        let der = pem::parse(sandbox.read(name)).unwrap();
        let (_, request) = X509CertificationRequest::from_der(der.contents()).unwrap();
        request.verify_signature().unwrap();
        assert_eq!(request.certification_request_info.subject.to_string(), subject);
    }
    let admin = sandbox.read("conf/admin.conf");
    assert!(admin.contains("client-key-data") && !admin.contains("certificate"));
    sandbox.run(&format!("certs generate-csr {HERE}")).exits(1).says("nothing was written");
    assert_eq!(sandbox.read("conf/admin.conf"), admin);
}

#[test]
fn a_user_gets_every_group_or_a_token() {
    let sandbox = node("controlPlaneEndpoint: api.test");
    let user = "kubeconfig user --config cluster.yaml --cert-dir pki --client-name ann";
    let made = sandbox.run(&format!("{user} --org a,b --org c --validity-period 1h")).succeeds();
    let kubeconfig = yaml(&made.prints("server: https://api.test:6443").stdout);
    let data = kubeconfig["users"][0]["user"]["client-certificate-data"].as_str().unwrap();
    let der = pem::parse(BASE64_STANDARD.decode(data).unwrap()).unwrap();
    let (_, certificate) = parse_x509_certificate(der.contents()).unwrap();
    assert_eq!(certificate.subject().to_string(), "O=a, O=b, O=c, CN=ann");
    let period = certificate.validity();
    assert_eq!(period.not_after.timestamp() - period.not_before.timestamp(), 65 * 60);
    sandbox.run(&format!("{user} --token abc")).prints("token: abc").never_shows("client-key");
}

#[test]
fn every_output_format_prints_the_same_document() {
    let sandbox = Sandbox::new().file("t", r#"{{range .images}}{{.}}{{"\n"}}{{end}}"#);
    let sandbox = sandbox.file("p", r#"{range .images[*]}{@}{"\n"}{end}"#);
    let list = |format: &str| sandbox.run(&format!("config images list -o {format}"));
    for format in ["go-template-file=t", "templatefile=t", "jsonpath-file=p"] {
        assert_eq!(list(format).succeeds().stdout, list("text").stdout, "{format}");
    }
    assert_eq!(yaml(&list("json").stdout), yaml(&list("yaml").stdout));
    list("json").prints("{\n    \"kind\": \"Images\",\n    \"apiVersion\": \"output.kubeadm");
    list("jsonpath-as-json={.kind}").prints("[\n    \"Images\"\n]\n");
    list("template={{.absent}}").prints("<no value>");
    for format in ["template={{.absent}}", "jsonpath={.absent}"] {
        list(&format!("{format} --allow-missing-template-keys=false")).exits(1).says("absent");
    }
    for format in ["wide", "jsonpath", "template={{"] {
        list(format).exits(3);
    }
}

#[test]
fn within_fails_only_for_what_ends_that_soon() {
    let (sandbox, check) =
        (node("certificateValidityPeriod: 20d"), format!("certs check-expiration {HERE} --within"));
    sandbox.run(&format!("{check} 19d")).succeeds();
    sandbox
        .run(&format!("{check} 30d"))
        .exits(1)
        .prints("CERTIFICATE")
        .says("admin.conf, apiserver,")
        .never_shows(", ca");
    sandbox.run(&format!("{check} soon")).exits(3);
}

#[test]
fn renewal_covers_the_kubelets_own_file_and_a_dry_run_nothing() {
    let sandbox = node("");
    let link = sandbox.path("kubelet-client-current.pem");
    let mut kubeconfig = yaml(&sandbox.read("conf/kubelet.conf"));
    let embedded = |field: &str| {
        BASE64_STANDARD.decode(kubeconfig["users"][0]["user"][field].as_str().unwrap()).unwrap()
    };
    let old = [embedded("client-certificate-data"), embedded("client-key-data")].concat();
    kubeconfig["users"][0]["user"] =
        serde_json::json!({"client-certificate": link, "client-key": link});
    let sandbox = sandbox
        .file("kubelet-client-current.pem", &old)
        .file("conf/kubelet.conf", kubeconfig.to_string());

    sandbox.run(&format!("certs renew all {HERE} --dry-run")).succeeds();
    assert_eq!(std::fs::read(&link).unwrap(), old);
    let result =
        yaml(&sandbox.run(&format!("certs renew kubelet.conf {HERE} -o json")).succeeds().stdout);
    assert_eq!(result["renewed"], serde_json::json!(["kubelet.conf"]));
    assert!(link.is_symlink() && std::fs::read(&link).unwrap() != old);
    assert_eq!(sandbox.read("conf/kubelet.conf"), kubeconfig.to_string());
    sandbox
        .run(&format!("certs renew all {HERE} --restart --dry-run"))
        .exits(3)
        .says("this node uses");
}
