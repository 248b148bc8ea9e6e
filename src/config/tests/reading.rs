//! What a file means: defaults, types, paths and the schema.

use super::*;

#[test]
fn with_no_input_the_defaults_apply() {
    assert_eq!(quiet(Sources::new().init()), InitConfig::default());
}

#[test]
fn every_field_is_read_and_printed_as_written() {
    let sources = file(EVERY_FIELD);
    let config = sources.init().unwrap().value;
    assert!(!config.to_yaml().unwrap().contains("values"), "the record must not get those");
    let text = [
        config.init.to_yaml(),
        config.cluster_documents(),
        sources.join().unwrap().value.to_yaml(),
        sources.reset().unwrap().value.to_yaml(),
        sources.upgrade().unwrap().value.to_yaml(),
        sources.inventory().unwrap().value.to_yaml(),
    ]
    .map(Result::unwrap)
    .join("---\n");
    let parse =
        |text: &str| yaml::documents("f", text.as_bytes(), yaml::Limits::CONFIGURATION).unwrap();
    assert_eq!(parse(&text), parse(EVERY_FIELD));
    assert_eq!(quiet(file(&text).validate_all()).len(), Kind::ALL.len());
}

#[test]
fn printed_defaults_load_without_remark() {
    for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::KubeProxy) {
        let version = Version::new(1, 34, 0);
        let text = match kind {
            Kind::Init => init_defaults(&TOKEN.parse().unwrap(), &version).unwrap(),
            _ => defaults(kind, &version).unwrap(),
        };
        assert_eq!(quiet(file(&text).validate_all())[0], kind);
        assert_eq!(
            text.contains("addons:\n- coredns\n- kube-proxy\n"),
            matches!(kind, Kind::Init | Kind::Cluster)
        );
    }
}

#[test]
fn text_fields_take_what_was_typed() {
    let args = "[{name: a, value: no}, {name: b, value: 1.30}, {name: a, value: 0644}, {name: c}]";
    let cluster = quiet(
        one(Kind::Cluster, &format!("clusterName: 007\napiServer: {{extraArgs: {args}}}"))
            .cluster(),
    );
    let args: Vec<_> = cluster.api_server.component.extra_args.iter().map(Arg::to_string).collect();
    assert_eq!(args, ["--a=no", "--b=1.30", "--a=0644", "--c="]);
    assert_eq!(cluster.cluster_name, "007");
}

#[test]
fn empty_values_mean_the_default_but_an_empty_list_means_none() {
    let cluster =
        "controlPlaneEndpoint: ''\netcd: {}\nnetworking: {podSubnet: ''}\napiServer:\naddons:";
    assert_eq!(quiet(one(Kind::Cluster, cluster).cluster()), ClusterConfiguration::default());
    assert_eq!(quiet(one(Kind::Cluster, "addons: []").cluster()).addons, Some(vec![]));
    let init = quiet(
        one(Kind::Init, "nodeRegistration: {taints: []}\nlocalAPIEndpoint: {bindPort: 0}").init(),
    )
    .init;
    assert_eq!(
        (init.node_registration.taints, init.local_api_endpoint.bind_port),
        (Some(vec![]), 6443)
    );
    assert_eq!(
        quiet(one(Kind::Init, "nodeRegistration: {taints: null}").init())
            .init
            .node_registration
            .taints,
        None
    );
}

#[test]
fn addon_manifests_are_relative_to_the_file() {
    let text = document(Kind::Cluster, "addons: [{name: cni, manifests: [./a.yml, /b]}]");
    for (name, first) in
        [("/etc/k/c.yaml", "/etc/k/a.yml"), ("/dev/fd/63", "./a.yml"), ("-", "./a.yml")]
    {
        let addons = quiet(Sources::new().file(name, text.as_bytes()).cluster()).addons.unwrap();
        assert_eq!(
            addons,
            [Addon::custom(
                "cni",
                crate::config::AddonSource::Manifests(vec![first.into(), "/b".into()])
            )]
        );
    }
}

#[test]
fn the_kubelets_document_is_passed_on_whole() {
    let body = "resolvConf: ''\nfailSwapOn: no\nsystemReserved: {cpu: '1'}\nauthentication: {webhook: {cacheTTL: 0s}}\nnext: {a: [1]}";
    let kubelet = one(Kind::Kubelet, body).init().unwrap().value.kubelet;
    let expected = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "resolvConf": "", "failSwapOn": false,
        "systemReserved": {"cpu": "1"}, "authentication": {"webhook": {"cacheTTL": "0s"}}, "next": {"a": [1]}
    });
    assert_eq!(json!(kubelet), expected);
}

#[test]
fn images_addresses_and_gates_follow_from_the_configuration() {
    let body = "kubernetesVersion: 1.34.3\naddons: [coredns]\ncontrolPlaneEndpoint: 2001:db8::1\nnetworking: {serviceSubnet: ['fd00::/112', 10.96.0.0/12]}";
    let mut cluster = one(Kind::Cluster, body).cluster().unwrap().value;
    assert_eq!(
        cluster.images()[3..],
        [
            "registry.k8s.io/coredns/coredns:v1.12.1",
            "registry.k8s.io/pause:3.10.1",
            "registry.k8s.io/etcd:3.6.5-0"
        ]
    );
    cluster.image_repository = "mirror.example/k8s".into();
    assert_eq!(cluster.coredns_image(), "mirror.example/k8s/coredns:v1.12.1");
    assert_eq!(cluster.networking.dns_service_ip().to_string(), "fd00::a");
    assert_eq!(
        cluster.endpoint(&ApiEndpoint { bind_port: 443, ..Default::default() }).url(),
        "https://[2001:db8::1]:443"
    );
    assert!(cluster.feature_enabled(FeatureGate::NodeLocalCriSocket));
}

#[test]
fn the_schema_describes_fields_and_refuses_unknown_ones() {
    let schema = schema();
    let networking = &schema["allOf"][Kind::Cluster as usize]["then"]["properties"]["networking"];
    assert_eq!(networking["additionalProperties"], false);
    assert!(networking["properties"]["podSubnet"]["description"].is_string());
}
