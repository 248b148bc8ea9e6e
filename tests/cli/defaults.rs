//! Defaults that would leak a secret, or exit 0 with a wrong result.

use std::fs;
use std::path::Path;

use x509_parser::prelude::{
    FromDer, ParsedExtension, X509CertificationRequest, parse_x509_certificate,
};

use crate::certs::{HERE, node};
use crate::sandbox::{Sandbox, documents};

const PUBLISHED: &str = "abcdef.0123456789abcdef";
const JOIN: &str = "apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
nodeRegistration: {name: w1}
discovery: {bootstrapToken: {apiServerEndpoint: 'api.test:6443', token: abcdef.fedcba9876543210, unsafeSkipCAVerification: true}}
";

fn everything_in(directory: &Path) -> String {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries
        .map(
            |path| {
                if path.is_dir() { everything_in(&path) } else { fs::read_to_string(path).unwrap() }
            },
        )
        .collect()
}

#[test]
fn the_printed_defaults_have_a_new_token_and_a_published_one_is_refused() {
    let sandbox = Sandbox::with_cluster("");
    let token = || {
        let printed = sandbox.run("config print init-defaults").succeeds().never_shows(PUBLISHED);
        documents(&printed.stdout)[0]["bootstrapTokens"][0]["token"].clone()
    };
    assert_ne!(token(), token());
    for flags in ["", "--skip-phases preflight"] {
        sandbox
            .dry_run(&format!("--token {PUBLISHED} {flags}"))
            .says("[BootstrapToken]")
            .says("a real run would stop");
    }
    sandbox
        .run(&format!("token create {PUBLISHED} --kubeconfig absent"))
        .exits(2)
        .says("[BootstrapToken]");
}

#[test]
fn a_dry_run_shows_and_leaves_no_password() {
    let fields = "scheduler: {extraEnvs: [{name: ANY, value: m4rker-one}], extraArgs: [{name: a-token, value: m4rker-two}]}";
    let sandbox =
        Sandbox::with_cluster(fields).variable("HTTPS_PROXY", "http://ann:m4rker-three@proxy.test");
    for flags in ["", "-o json -v 9"] {
        sandbox
            .dry_run(&format!("--addons kube-proxy {flags}"))
            .succeeds()
            .prints("@proxy.test")
            .never_shows("m4rker");
        assert!(!everything_in(&sandbox.path("dry-run")).contains("m4rker"));
    }
}

#[test]
fn a_dry_run_of_a_renewal_leaves_no_key() {
    let sandbox = node("").variable("KUBESTRAP_DRYRUN_DIR", "left");
    for _ in 0..2 {
        sandbox.run(&format!("certs renew all {HERE} --dry-run")).succeeds();
    }
    let left = everything_in(&sandbox.path("left"));
    assert!(left.contains("BEGIN CERTIFICATE") && left.contains("client-key-data: (hidden"));
    assert!(!left.contains("PRIVATE KEY") && !left.contains("client-key-data: LS0t"));
}

#[test]
fn without_settings_a_renewal_follows_the_old_certificate() {
    let sandbox = node("certificateValidityPeriod: 30d");
    let kind_and_validity = || {
        let der = pem::parse(sandbox.read("pki/apiserver.crt")).unwrap();
        let (_, certificate) = parse_x509_certificate(der.contents()).unwrap();
        let period = certificate.validity();
        (
            certificate.public_key().algorithm.algorithm.to_string(),
            period.not_after.timestamp() - period.not_before.timestamp(),
        )
    };
    let (before, key) = (kind_and_validity(), sandbox.read("pki/apiserver.key"));
    sandbox
        .run("certs renew all --cert-dir pki --kubeconfig-dir conf --kubeconfig absent")
        .succeeds();
    assert_eq!(kind_and_validity(), before);
    assert_ne!(sandbox.read("pki/apiserver.key"), key);
}

#[test]
fn a_renewal_fails_if_a_named_or_ending_certificate_stays() {
    for (validity, status_of_all) in [("8760h", 0), ("20d", 1), ("1ns", 1)] {
        let sandbox = node(&format!("certificateValidityPeriod: {validity}"));
        fs::remove_file(sandbox.path("pki/ca.key")).unwrap();
        sandbox
            .run(&format!("certs renew apiserver {HERE}"))
            .exits(1)
            .says("apiserver was not renewed");
        sandbox.run(&format!("certs renew all {HERE}")).exits(status_of_all);
    }
}

#[test]
fn a_patch_or_a_role_that_would_be_passed_over_is_refused() {
    let sandbox =
        Sandbox::with_cluster("").file("patches/kube-scheduler.yml", "metadata: {labels: {a: b}}");
    sandbox.dry_run("--patches patches").exits(3).says("rename it to kube-scheduler.yaml");
    let sandbox = sandbox.file("join.yaml", format!("{JOIN}controlPlane:\n"));
    sandbox.run("config validate --config join.yaml").exits(3).says("`controlPlane: {}`");
}

#[test]
fn manifests_in_a_subdirectory_are_not_passed_over() {
    let object = |name| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}");
    for (listed, status) in [("cni", 3), ("cni, cni/more", 0)] {
        Sandbox::with_cluster(&format!("addons: [{{name: cni, manifests: [{listed}]}}]"))
            .file("cni/a.yaml", object("a"))
            .file("cni/more/b.yaml", object("b"))
            .dry_run("")
            .exits(status);
    }
}

#[test]
fn overlapping_ranges_fail_a_check_and_a_join_file_verifies_the_ca() {
    let sandbox = Sandbox::with_cluster("networking: {podSubnet: 10.96.0.0/16}");
    sandbox.dry_run("").says("[NetworkRanges]").says("overlaps the Service range");
    sandbox.run("config print join-defaults").prints("caCertHashes").never_shows("unsafeSkip");
}

#[test]
fn an_audit_log_is_mounted_and_a_file_without_a_volume_is_named() {
    let flags = "[{name: audit-log-path, value: /var/log/audit/a.log}, {name: audit-policy-file, value: /etc/policy.yaml}]";
    let sandbox = Sandbox::with_cluster(&format!("apiServer: {{extraArgs: {flags}}}"));
    sandbox
        .dry_run("")
        .says("/var/log/audit is mounted")
        .says("[ExtraVolumes]")
        .says("hostPath: \"/etc/policy.yaml\"");
    assert!(sandbox.read("dry-run/kube-apiserver.yaml").contains("mountPath: /var/log/audit"));
}

#[test]
fn requests_can_be_for_one_worker_or_one_certificate_and_carry_their_usages() {
    let sandbox = Sandbox::with_cluster("").file("join.yaml", JOIN);
    sandbox
        .run("certs generate-csr --config join.yaml --cert-dir w1 --kubeconfig-dir w1")
        .succeeds();
    sandbox.run("certs generate-csr kubelet.conf --config cluster.yaml --node-name w2 --cert-dir w2 --kubeconfig-dir w2").succeeds();
    assert!(sandbox.read("w1/kubelet.conf").contains("server: https://api.test:6443"));
    for name in ["w1", "w2"] {
        assert_eq!(fs::read_dir(sandbox.path(name)).unwrap().count(), 2);
        let der = pem::parse(sandbox.read(&format!("{name}/kubelet.conf.csr"))).unwrap();
        let (_, request) = X509CertificationRequest::from_der(der.contents()).unwrap();
        assert!(
            request
                .certification_request_info
                .subject
                .to_string()
                .ends_with(&format!("system:node:{name}"))
        );
        let is_for_clients = |it: &ParsedExtension| matches!(it, ParsedExtension::ExtendedKeyUsage(usage) if usage.client_auth);
        assert!(request.requested_extensions().unwrap().any(is_for_clients));
    }
    sandbox.run(&format!("certs generate-csr api-server {HERE}")).exits(3).says("apiserver");
}
