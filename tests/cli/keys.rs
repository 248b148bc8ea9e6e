//! The certs and kubeconfig phases, run for real into directories of the caller's.

use crate::sandbox::{Outcome, Sandbox, yaml};

fn phase(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.run(&format!("init phase {words} --config cluster.yaml --cert-dir ./pki"))
}

#[test]
fn a_second_run_keeps_what_exists_and_fixes_what_is_missing() {
    let sandbox = Sandbox::with_cluster("");
    phase(&sandbox, "certs all").succeeds();
    let kept = || ["pki/ca.key", "pki/apiserver.crt", "pki/sa.key"].map(|name| sandbox.read(name));
    let before = kept();
    std::fs::remove_file(sandbox.path("pki/etcd/peer.crt")).unwrap();
    phase(&sandbox, "certs all").succeeds();
    assert_eq!(kept(), before);
    assert!(sandbox.read("pki/etcd/peer.crt").starts_with("-----BEGIN CERTIFICATE-----"));
}

#[test]
fn a_new_name_reissues_the_serving_certificate() {
    let sandbox = Sandbox::with_cluster("");
    phase(&sandbox, "certs all").succeeds();
    phase(&sandbox, "certs apiserver --apiserver-cert-extra-sans new.test")
        .succeeds()
        .says("reissued");
    let der = pem::parse(sandbox.read("pki/apiserver.crt")).unwrap();
    let (_, certificate) = x509_parser::parse_x509_certificate(der.contents()).unwrap();
    let names = &certificate.subject_alternative_name().unwrap().unwrap().value.general_names;
    assert!(names.contains(&x509_parser::extensions::GeneralName::DNSName("new.test")));
}

#[test]
fn administrators_use_the_shared_endpoint_and_components_the_local_one() {
    let sandbox = Sandbox::with_cluster("controlPlaneEndpoint: api.test");
    phase(&sandbox, "certs ca").succeeds();
    phase(&sandbox, "kubeconfig all --kubeconfig-dir conf").succeeds();
    for (name, server) in [
        ("admin", "https://api.test:6443"),
        ("super-admin", "https://api.test:6443"),
        ("controller-manager", "https://192.0.2.10:6443"),
        ("scheduler", "https://192.0.2.10:6443"),
    ] {
        let kubeconfig = yaml(&sandbox.read(&format!("conf/{name}.conf")));
        assert_eq!(kubeconfig["clusters"][0]["cluster"]["server"], server, "{name}");
    }
}

#[test]
fn a_missing_ca_fails_with_the_way_to_get_one() {
    for words in ["certs apiserver", "kubeconfig admin --kubeconfig-dir conf"] {
        let outcome = phase(&Sandbox::with_cluster(""), words);
        outcome.exits(1).says("pki/ca.crt is missing").says("init phase certs ca");
    }
}
