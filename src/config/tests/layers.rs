//! Flags, the file, stored documents and fallbacks together.

use super::*;

#[test]
fn flags_outrank_the_file_which_outranks_what_is_stored_and_found() {
    let mut sources = Sources::new();
    sources
        .fallback(Kind::Cluster, "kubernetesVersion", "v1.33.0")
        .fallback(Kind::Cluster, "clusterName", "found")
        .stored("kubeadm-config", &document(Kind::Cluster, "clusterName: stored"));
    assert_eq!(quiet(sources.cluster()).cluster_name, "stored");
    sources.file("c.yaml", document(Kind::Cluster, "clusterName: file").as_bytes());
    assert_eq!(sources.get(Kind::Cluster, "clusterName").unwrap(), "file");
    let cluster = quiet(sources.flag(Kind::Cluster, "clusterName", "--name", "flag").cluster());
    assert_eq!(
        (&*cluster.cluster_name, cluster.kubernetes_version),
        ("flag", Version::new(1, 33, 0))
    );
}

#[test]
fn flags_add_to_arguments_and_ignored_checks_and_reach_into_lists() {
    let body = "nodeRegistration: {ignorePreflightErrors: [Swap], kubeletExtraArgs: [{name: node-ip, value: a}, {name: v, value: 2}]}";
    let mut sources = one(Kind::Init, body);
    sources
        .flag(
            Kind::Init,
            "nodeRegistration.kubeletExtraArgs",
            "--node-ip",
            json!([{"name": "node-ip", "value": "b"}]),
        )
        .flag(
            Kind::Init,
            "nodeRegistration.ignorePreflightErrors",
            "--ignore-preflight-errors",
            "Mem,NumCPU",
        )
        .flag(Kind::Init, "bootstrapTokens[0].token", "--token", TOKEN)
        .flag(Kind::Cluster, "addons", "--addons", "");
    let InitConfig { init, cluster, .. } = quiet(sources.init());
    assert_eq!(
        init.node_registration.kubelet_extra_args.0,
        [Arg::new("v", "2"), Arg::new("node-ip", "b")]
    );
    assert_eq!(init.node_registration.ignore_preflight_errors, ["Swap", "Mem", "NumCPU"]);
    assert_eq!(
        init.bootstrap_tokens,
        [BootstrapToken { token: TOKEN.parse().ok(), ..Default::default() }]
    );
    assert_eq!(cluster.addons, Some(vec![]));
}

#[test]
fn a_detected_address_never_makes_a_worker_a_control_plane() {
    let join = |body: &str| {
        let mut sources = one(Kind::Join, &format!("{BY_TOKEN}\n{body}"));
        quiet(
            sources
                .fallback(Kind::Join, "controlPlane.localAPIEndpoint.advertiseAddress", "192.0.2.1")
                .join(),
        )
    };
    assert_eq!(join("").control_plane, None);
    assert_eq!(join("").discovery.tls_bootstrap_token, TOKEN.parse().ok());
    for body in
        ["controlPlane: {}", "controlPlane:\n  localAPIEndpoint: {advertiseAddress: 0.0.0.0}"]
    {
        assert_eq!(
            join(body).control_plane.unwrap().local_api_endpoint.endpoint().to_string(),
            "192.0.2.1:6443"
        );
    }
}

#[test]
fn the_role_flag_keeps_the_files_control_plane_settings() {
    let mut sources = one(
        Kind::Join,
        &format!("{BY_TOKEN}\ncontrolPlane: {{certificateKey: {}}}", "12".repeat(32)),
    );
    let join = quiet(sources.flag(Kind::Join, "controlPlane", "--control-plane", json!({})).join());
    assert_eq!(join.control_plane.unwrap().certificate_key, Some([0x12; 32].into()));
}

#[test]
fn a_stored_document_is_read_leniently_and_written_back_whole() {
    let body = "future: {a: 1}\nnetworking: {later: x}\nfeatureGates: {Gone: true}\nproxy: {disabled: true}";
    let mut sources = Sources::new();
    sources.stored("kubeadm-config", &document(Kind::Cluster, body)).flag(
        Kind::Cluster,
        "addons",
        "--addons",
        "kube-proxy",
    );
    let Loaded { value, warnings } = sources.cluster().unwrap();
    assert_eq!(warnings.len(), 3);
    let text = value.to_stored_yaml().unwrap();
    assert!(
        text.contains("future:\n  a: 1\n")
            && text.contains("  later: x\n")
            && text.contains("proxy: {}"),
        "{text}"
    );
    assert!(!text.contains("addons"));
}

#[test]
fn a_wrong_type_in_a_components_stored_document_is_a_warning_and_stays() {
    let mut sources = Sources::new();
    let stored =
        sources.stored("kubelet-config", &document(Kind::Kubelet, "kubeReserved: {cpu: 1}"));
    let Loaded { value, warnings } = stored.init().unwrap();
    assert_only(&lines(&warnings), "kubeReserved.cpu: expected text");
    assert_eq!(kubelet_type_errors("", &value.kubelet.into())[0].field, "kubeReserved.cpu");
}
