//! Errors and warnings, and where they point.

use super::*;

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
        (Cluster, "addons: [{name: a, chart: ./a, manifests: [b]}]", "only one of"),
        (Cluster, "addons: [{name: a, manifests: [b], values: {c: d}}]", "`values` is only for"),
        (Cluster, "addons: [{name: a, manifests: [b], namespace: c}]", "`namespace` is only for"),
        (
            Cluster,
            "addons: [{name: a, chart: 'oci://b/c'}]",
            "addons[0].version: must be one exact",
        ),
        (
            Cluster,
            "addons: [{name: a, chart: b, repository: c, version: 1.x}]",
            "one exact version",
        ),
        (Cluster, "addons: [{name: a, chart: 'https://me:pw@b/c.tgz'}]", "helm repo add"),
        (Cluster, "addons: [{name: a, chart: ./a, namespace: A}]", "addons[0].namespace"),
        (Cluster, "addons: [{name: coredns, chart: ./a}]", "is built in"),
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
