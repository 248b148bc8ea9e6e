use serde_json::json;

use super::*;
use crate::config::release::{FeatureGate, Version};

/// A seeded generator for the property tests.
#[derive(Default)]
pub struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    pub fn text(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.below(most + 1)).map(|_| pieces[self.below(pieces.len())]).collect()
    }
}

const TOKEN: &str = "abcdef.0123456789abcdef";
const BY_TOKEN: &str = "discovery: {bootstrapToken: {token: abcdef.0123456789abcdef, apiServerEndpoint: 'api:6443', unsafeSkipCAVerification: true}}";
const EVERY_FIELD: &str = include_str!("every-field.yaml");

/// The body starts on line 3.
fn document(kind: Kind, body: &str) -> String {
    format!("apiVersion: {}\nkind: {kind}\n{body}\n", kind.api_version())
}

fn file(text: &str) -> Sources {
    Sources::new().file("c.yaml", text.as_bytes()).clone()
}

fn one(kind: Kind, body: &str) -> Sources {
    file(&document(kind, body))
}

fn lines(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(Problem::to_string).collect()
}

fn errors(sources: &Sources) -> Vec<String> {
    lines(&sources.validate_all().unwrap_err().0)
}

fn quiet<T>(loaded: Result<Loaded<T>, Problems>) -> T {
    let loaded = loaded.unwrap();
    assert_eq!(loaded.warnings, []);
    loaded.value
}

#[track_caller]
fn assert_only(found: &[String], expected: &str) {
    assert!(
        matches!(found, [only] if only.contains(expected)),
        "wanted {expected:?}, found {found:#?}"
    );
}

#[test]
fn with_no_input_the_defaults_apply() {
    assert_eq!(quiet(Sources::new().init()), InitConfig::default());
}

#[test]
fn every_field_is_read_and_printed_as_written() {
    let sources = file(EVERY_FIELD);
    let text = [
        sources.init().unwrap().value.to_yaml(),
        sources.join().unwrap().value.to_yaml(),
        sources.reset().unwrap().value.to_yaml(),
        sources.upgrade().unwrap().value.to_yaml(),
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
            Kind::Init => {
                init_defaults(&crate::cluster::tokens::generate().unwrap(), &version).unwrap()
            }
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
fn mistakes_are_refused_with_place_and_remedy() {
    use Kind::*;
    for (kind, body, expected) in [
        (
            Cluster,
            "apiServer:\ncertSANs: [a]",
            "c.yaml:4: certSANs: unknown field; did you mean `apiServer.certSANs`?",
        ),
        (
            Cluster,
            "networking:\n  podSubnets: x",
            "c.yaml:4: networking.podSubnets: unknown field; did you mean `podSubnet`?",
        ),
        (Cluster, "etcd: {extraArgs: []}", "did you mean `etcd.local.extraArgs`?"),
        (
            Cluster,
            "apiServer: {timeoutForControlPlane: 4m}",
            "`timeouts.controlPlaneComponentHealthCheck` of InitConfiguration",
        ),
        (Init, "addons: []", "`addons` of ClusterConfiguration"),
        (
            Join,
            &format!("{BY_TOKEN}\ncertificateKey: x"),
            "did you mean `controlPlane.certificateKey`?",
        ),
        (
            Cluster,
            "addons: [kubeproxy, coredns]",
            "addons[0]: unknown addon \"kubeproxy\"; did you mean `kube-proxy`?",
        ),
        (Cluster, "addons: [{name: flannel}]", "needs `name` and `manifests`"),
        (Cluster, "addons: [kube-proxy, kube-proxy]", "listed twice"),
        (
            Cluster,
            "addons: [kube-proxy]\nproxy: {disabled: yes}",
            "c.yaml:4: proxy.disabled: `kube-proxy` is both",
        ),
        (Cluster, "kubernetesVersion: 1.30", "such as v1.30.0"),
        (Cluster, "kubernetesVersion: v1.30.2", "handles 1.31 to 1.37"),
        (Cluster, "kubernetesVersion: stable-1.29", "handles 1.31 to 1.37"),
        (
            Cluster,
            "featureGates: {RootlessControlPlane: true}",
            "does not support RootlessControlPlane",
        ),
        (
            Cluster,
            "kubernetesVersion: 1.32.0\nfeatureGates: {EtcdLearnerMode: false}",
            "c.yaml:4: featureGates.EtcdLearnerMode: cannot be turned off",
        ),
        (Cluster, "encryptionAlgorithm: rsa2048", "did you mean `RSA-2048`?"),
        (Cluster, "networking: {serviceSubnet: 10.0.0.0/29}", "too small"),
        (Cluster, "networking: {podSubnet: 10.0.0.0/25}", "smaller than the /24"),
        (Cluster, "networking: {podSubnet: 'fd00::/32'}", "more than 16 bits"),
        (Cluster, "imageRepository: https://mirror", "no scheme"),
        (Cluster, "apiServer: {certSANs: ['a:6443']}", "apiServer.certSANs[0]"),
        (
            Cluster,
            "etcd: {local: {}, external: {endpoints: ['http://a']}}",
            "only one of `local` and `external`",
        ),
        (Cluster, "etcd: {external: {caFile: /ca}}", "etcd.external.endpoints: is required"),
        (Cluster, "etcd: {external: {endpoints: ['a:2379']}}", "must be a URL"),
        (Init, "localAPIEndpoint: {bindPort: 70000}", "from 1 to 65535"),
        (Init, "nodeRegistration: {name: a_b}", "cannot name a Node"),
        (Init, "nodeRegistration: {taints: [{key: a, effect: NoSchedul}]}", "`NoSchedule`?"),
        (
            Init,
            "bootstrapTokens: [{ttl: 1h, expires: '2030-01-01T00:00:00Z'}]",
            "either `ttl` or `expires`",
        ),
        (Init, "bootstrapTokens: [{groups: ['system:masters']}]", "groups[0]"),
        (Join, "", "nothing says which cluster"),
        (Join, &BY_TOKEN.replace("true", "false"), "give the CA's hash"),
        (Join, &BY_TOKEN.replace("abcdef.", ""), "token has no dot"),
        (Join, &BY_TOKEN.replace("}}", "}, file: {kubeConfigPath: /k}}"), "not both"),
        (Join, "discovery: {file: {kubeConfigPath: 'http://a/k'}}", "https URL"),
        (Kubelet, "cgroupDriver: system", "`systemd`?"),
        (KubeProxy, "conntrack: 5", "expected `key: value` fields"),
    ] {
        assert_only(&errors(&one(kind, body)), expected);
    }
    let cluster = document(Cluster, "");
    assert_only(&errors(&file("# nothing")), "holds no configuration");
    assert_only(
        &errors(&file(&cluster.replace("Configuration", "Configuraton"))),
        "`ClusterConfiguration`?",
    );
    assert_only(&errors(&file(&format!("{cluster}---\n{cluster}"))), "c.yaml:5: this is a second");
    assert_only(
        &errors(&file(&document(Kubelet, "").replace("v1beta1", "v1"))),
        "use kubelet.config.k8s.io/v1beta1",
    );
}

#[test]
fn likely_mistakes_are_warned_about() {
    use Kind::*;
    for (kind, body, expected) in [
        (Cluster, "apiServer: {extraArgs: {profiling: false}}", "`- name: profiling`"),
        (Cluster, "addons: [coredns]", "must implement Services"),
        (Cluster, "dns: {imageTag: v1}", "stored for when"),
        (KubeProxy, "mode: ipvs", "stored for when"),
        (Kubelet, "maxPod: 5", "passed on as it is; did you mean `maxPods`?"),
        (Init, "localAPIEndpoint: {advertiseAddress: '2001:db8::1'}", "give an IPv6 range"),
    ] {
        assert_only(&lines(&one(kind, body).validate_all().unwrap().warnings), expected);
    }
    assert_only(
        &lines(&one(Join, BY_TOKEN).reset().unwrap().warnings),
        "does not use a JoinConfiguration",
    );
    assert_only(
        &lines(&one(Cluster, "extra: 1").allow_unknown_fields(true).cluster().unwrap().warnings),
        "ignored",
    );
}

#[test]
fn all_problems_are_reported_at_once_each_in_its_place() {
    let mut sources = one(
        Kind::Cluster,
        "dnss: 1\napiServer:\n  certSANs:\n  - [a]\n  - a_b\ncertificatesDir: pki",
    );
    sources.flag(Kind::Cluster, "networking.podSubnet", "--pod-network-cidr", "x");
    let found = sources.init().unwrap_err().0;
    let places: Vec<_> =
        found.iter().map(|problem| (&*problem.origin, problem.line, &*problem.field)).collect();
    assert_eq!(
        places,
        [
            ("--pod-network-cidr", None, "networking.podSubnet"),
            ("c.yaml", Some(3), "dnss"),
            ("c.yaml", Some(6), "apiServer.certSANs[0]"),
            ("c.yaml", Some(7), "apiServer.certSANs[1]"),
            ("c.yaml", Some(8), "certificatesDir"),
        ]
    );
}

#[test]
fn a_secret_is_not_shown_wherever_it_was_put() {
    for body in [
        "bootstrapTokens: [{token: Abcdef.0123456789abcdef}]",
        "bootstrapTokens: [{token:abcdef.0123456789abcdef}]",
        "bootstrapTokens: [{ttl: abcdef.0123456789abcdef}]",
        "bootstrapTokens: [abcdef.0123456789abcdef]",
        &format!("timeouts: {{discovery: {}}}", "0123456789abcdef".repeat(4)),
    ] {
        assert!(!errors(&one(Kind::Init, body)).concat().contains("0123456789abcdef"), "{body}");
    }
}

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
fn a_version_label_validates_offline_but_must_be_looked_up_to_run() {
    let sources = one(Kind::Cluster, "kubernetesVersion: stable-1.34");
    assert_eq!(quiet(sources.validate_all()), [Kind::Cluster]);
    assert_only(&lines(&sources.init().unwrap_err().0), "cannot look up stable-1.34");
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
            [Addon::Manifests { name: "cni".into(), paths: vec![first.into(), "/b".into()] }]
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

#[test]
fn floods_of_items_and_problems_are_cut_short() {
    let commas = format!("skipPhases: {}", "a,".repeat(200_001));
    assert_only(&errors(&one(Kind::Init, &commas)), "limit of 200000 values");
    let names = format!("apiServer: {{certSANs: [{}]}}", "a_b,".repeat(500));
    let shown = one(Kind::Cluster, &names).cluster().unwrap_err().to_string();
    assert!(shown.starts_with("the configuration has 100 or more problems"));
    assert_eq!(shown.lines().count(), 101);
}

#[test]
fn a_document_of_another_program_is_ignored_with_a_warning() {
    let text =
        format!("{}---\napiVersion: kubevirt.io/v1\nkind: KubeVirt", document(Kind::Cluster, ""));
    assert_only(&lines(&file(&text).init().unwrap().warnings), "not a kind that kubestrap reads");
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
        assert_eq!(found.map(String::from).as_deref(), expected, "{label}");
    }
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
