//! Older API versions, and versions of Kubernetes.

use super::*;

#[test]
fn v1beta3_is_converted() {
    let old = |kind, body: &str| file(&document(kind, body).replace("v1beta4", "v1beta3"));
    let config = quiet(
        old(Kind::Cluster, "apiServer: {timeoutForControlPlane: 9m, extraArgs: {b: 1, a: x}}")
            .init(),
    );
    assert_eq!(
        config.cluster.api_server.component.extra_args.0,
        [Arg::new("a", "x"), Arg::new("b", "1")]
    );
    assert_eq!(config.init.timeouts.control_plane_component_health_check, Duration::from_mins(9));
    let join = old(Kind::Join, "discovery: {timeout: 1m, file: {kubeConfigPath: /k}}");
    assert_eq!(quiet(join.join()).timeouts.discovery, Duration::from_mins(1));
}

#[test]
fn older_versions_are_only_migrated() {
    let cluster = document(
        Kind::Cluster,
        "dns: {type: CoreDNS}\nscheduler: {extraArgs: {v: 2}}\napiServer: {timeoutForControlPlane: 9m}",
    );
    let sources = file(&format!(
        "{}---\n{}",
        cluster.replace("v1beta4", "v1beta2"),
        document(Kind::Kubelet, "maxPods: 5")
    ));
    assert_only(
        &errors(&sources),
        "c.yaml:1: apiVersion: kubeadm.k8s.io/v1beta2 is too old; convert the file with `kubestrap config migrate",
    );
    let config = quiet(file(&quiet(sources.migrate())).init());
    assert_eq!(config.cluster.scheduler.extra_args.get("v"), Some("2"));
    assert_eq!(config.init.timeouts.control_plane_component_health_check, Duration::from_mins(9));
    assert_eq!(config.kubelet["maxPods"], 5);
}

#[test]
fn a_version_label_validates_offline_but_must_be_looked_up_to_run() {
    let sources = one(Kind::Cluster, "kubernetesVersion: stable-1.34");
    assert_eq!(quiet(sources.validate_all()), [Kind::Cluster]);
    assert_only(&lines(&sources.init().unwrap_err().0), "cannot look up stable-1.34");
}

#[test]
fn a_newer_release_locks_out_only_what_renders_manifests() {
    let newer = document(Kind::Cluster, "kubernetesVersion: v1.38.0\ncertificatesDir: /pki");
    for text in [
        newer.clone(),
        newer.replace("v1beta4", "v1"),
        format!("{newer}encryptionAlgorithm: ML-DSA\nfeatureGates: {{Later: true}}"),
        format!("{newer}---\n{}", document(Kind::KubeProxy, "mode: later")),
    ] {
        let mut sources = Sources::new();
        assert!(sources.stored("kubeadm-config", &text).init().is_err(), "{text}");
        let Loaded { value, warnings } = sources.accept_any_release().init().unwrap();
        assert_eq!(value.cluster.certificates_dir.to_str(), Some("/pki"));
        assert!(lines(&warnings).concat().contains("this command goes by 1.37"), "{text}");
    }
    let mut unknown_place = Sources::new();
    unknown_place.stored("kubeadm-config", &format!("{newer}etcd: {{external: 1}}"));
    assert!(unknown_place.accept_any_release().init().is_err());
    let mut in_file = one(Kind::Cluster, "encryptionAlgorithm: ML-DSA");
    assert!(in_file.accept_any_release().init().is_err());
}

#[test]
fn a_label_that_cannot_be_looked_up_stays_within_its_minor() {
    for (label, expected) in [
        ("stable", Some("v1.33.4")),
        ("latest-1", Some("v1.33.4")),
        ("release/stable-1.33", Some("v1.33.4")),
        ("stable-1.32", Some("v1.32.10")),
        ("stable-1.99", None),
    ] {
        let found = label.parse::<VersionRequest>().unwrap().offline(Version::new(1, 33, 4));
        assert_eq!(found.map(|it| it.to_string()).as_deref(), expected, "{label}");
    }
}
