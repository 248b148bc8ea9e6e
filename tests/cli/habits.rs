//! Files and scripts as people have them for kubeadm.

use serde_json::{Value, json};
use x509_parser::prelude::parse_x509_certificate;

use crate::sandbox::{CLUSTER, INIT, Sandbox, yaml};

const KUBELET: &str =
    "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const PROXY: &str =
    "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n";
const VALIDATE: &str = "config validate --config cluster.yaml";
const CERTS: &str = "init phase certs all --config cluster.yaml --cert-dir pki";
const WHOLE: &str = "--skip-phases preflight --addons coredns,kube-proxy";

fn with_init(text: String) -> Sandbox {
    Sandbox::new().file("cluster.yaml", format!("{CLUSTER}---\n{text}"))
}

fn container(sandbox: &Sandbox, component: &str) -> Value {
    yaml(&sandbox.read(&format!("dry-run/{component}.yaml")))["spec"]["containers"][0].take()
}

#[test]
fn quotes_around_a_kubelet_argument_are_systemds_to_remove() {
    for (value, written) in [
        ("'tier=edge,rack=r7'", "tier=edge,rack=r7"),
        (r#"a="b",c=d"#, "a=b,c=d"),
        (r"a\<5%", "a<5%"),
        ("a b", r"a\\ b"),
        ("it's", r"it\\'s"),
    ] {
        let args = json!([{"name": "node-labels", "value": value}]);
        let sandbox =
            with_init(INIT.replace("{name:", &format!("{{kubeletExtraArgs: {args}, name:")));
        sandbox.dry_run(WHOLE).succeeds();
        let file = sandbox.read("dry-run/kubeadm-flags.env");
        assert!(file.contains(&format!("--node-labels={written}\"")), "{value}: {file}");
    }
}

#[test]
fn a_certificate_that_serves_is_kept_and_a_reissued_one_loses_no_name() {
    let asking = |names: &str| format!("{CLUSTER}apiServer: {{certSANs: [{names}]}}\n---\n{INIT}");
    let sandbox = Sandbox::new().file("cluster.yaml", asking("vip.test, '*.apps.test'"));
    sandbox.run(CERTS).succeeds();
    let first = sandbox.read("pki/apiserver.crt");
    let sandbox = sandbox.file("cluster.yaml", asking("one.apps.test"));
    sandbox.run(CERTS).succeeds().never_shows("reissued");
    assert_eq!(sandbox.read("pki/apiserver.crt"), first);

    let sandbox = sandbox.file("cluster.yaml", asking("a.b.apps.test"));
    sandbox.run(CERTS).succeeds().says("does not name a.b.apps.test; its names are kept");
    let block = pem::parse(sandbox.read("pki/apiserver.crt")).unwrap();
    let (_, certificate) = parse_x509_certificate(block.contents()).unwrap();
    let names = format!("{:?}", certificate.subject_alternative_name().unwrap());
    assert!(["vip.test", "*.apps.test", "a.b.apps.test"].iter().all(|it| names.contains(it)));

    // It has every name and usage of etcd's client certificate, under another common name.
    let (peer, key) = (sandbox.read("pki/etcd/peer.crt"), sandbox.read("pki/etcd/peer.key"));
    let sandbox = sandbox
        .file("pki/apiserver-etcd-client.crt", &peer)
        .file("pki/apiserver-etcd-client.key", key);
    sandbox.run(CERTS).succeeds();
    assert_eq!(sandbox.read("pki/apiserver-etcd-client.crt"), peer);
}

#[test]
fn the_lines_that_scripts_replace_are_in_the_config_maps() {
    let sandbox = Sandbox::with_cluster("").kubelet("v1.34.3");
    let init = sandbox.dry_run(WHOLE).succeeds();
    let defaults = "config print init-defaults --component-configs KubeProxyConfiguration,KubeletConfiguration";
    let printed = sandbox.run(defaults).succeeds().stdout;
    for (name, key, lines) in [
        (
            "kube-proxy",
            "config.conf",
            ["  strictARP: false", "metricsBindAddress: \"\"", "mode: \"\"", "  maxPerCore: null"],
        ),
        (
            "kubelet-config",
            "kubelet",
            [
                "shutdownGracePeriod: 0s",
                "memorySwap: {}",
                "cgroupDriver: systemd",
                "  verbosity: 0",
            ],
        ),
    ] {
        let object = init.object("ConfigMap", name).unwrap();
        for text in [object["data"][key].as_str().unwrap(), &printed] {
            assert!(lines.iter().all(|line| text.lines().any(|it| it == *line)), "{text}");
        }
    }
}

#[test]
fn startup_probes_last_as_long_as_init_waits() {
    let old = format!("{CLUSTER}apiServer: {{timeoutForControlPlane: 61s}}\n---\n{INIT}");
    for (sandbox, failures) in [
        (with_init(format!("{INIT}timeouts: {{controlPlaneComponentHealthCheck: 12m}}")), 72),
        (Sandbox::new().file("cluster.yaml", old.replace("v1beta4", "v1beta3")), 7),
    ] {
        sandbox.dry_run(WHOLE).succeeds();
        for component in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
            assert_eq!(
                container(&sandbox, component)["startupProbe"]["failureThreshold"],
                failures
            );
        }
    }
}

#[test]
fn a_wrong_type_in_a_components_document_is_named_with_its_line() {
    for (document, body, field) in [
        (KUBELET, "shutdownGracePeriod: 30", "shutdownGracePeriod"),
        (KUBELET, "imageMaximumGCAge: 7d", "imageMaximumGCAge"),
        (KUBELET, "containerLogMaxFiles: several", "containerLogMaxFiles"),
        (KUBELET, "maxPods: '5'", "maxPods"),
        (KUBELET, "systemReserved: {cpu: 1}", "systemReserved.cpu"),
        (KUBELET, "reservedMemory: [{limits: {memory: 1GB}}]", "reservedMemory[0].limits.memory"),
        (PROXY, "nodePortAddresses: false", "nodePortAddresses"),
        (PROXY, "ipvs: {strictARP: enabled}", "ipvs.strictARP"),
    ] {
        let sandbox = Sandbox::with_cluster(&format!("{document}{body}"));
        sandbox.run(VALIDATE).exits(3).says(&format!("cluster.yaml:7: {field}: "));
        let result = yaml(&sandbox.run(&format!("{VALIDATE} -o json")).exits(3).stdout);
        assert_eq!(
            (&result["problems"][0]["field"], &result["problems"][0]["line"]),
            (&json!(field), &json!(7))
        );
    }
    let later = Sandbox::with_cluster(&format!("{PROXY}ipvs: {{later: 1}}"));
    let result = yaml(&later.run(&format!("{VALIDATE} -o json")).succeeds().stdout);
    assert!(result["warnings"].to_string().contains("ipvs.later: unknown field"), "{result}");
    assert_eq!(result["kinds"][1], "KubeProxyConfiguration");
    let patched = Sandbox::with_cluster("").file("p/kubeletconfiguration.yaml", "maxPods: many");
    patched.dry_run("--patches p").exits(3).says("maxPods");
}

#[test]
fn playbooks_find_the_join_commands_after_their_markers() {
    let sandbox = Sandbox::with_cluster("controlPlaneEndpoint: api.test:6443");
    for (flag, lines_to_command) in [("", 3), ("--upload-certs", 2)] {
        let printed = sandbox.dry_run(&format!("{WHOLE} {flag}")).succeeds().stdout;
        let after = |marker: &str, lines| {
            printed.lines().skip_while(|line| !line.starts_with(marker)).nth(lines).unwrap()
        };
        assert!(
            after("Then you can join any number of worker nodes", 2).starts_with("kubestrap join")
        );
        let command = after("You can now join any number of control-plane nodes", lines_to_command);
        assert!(command.starts_with("  kubestrap join"), "{command}");
        assert_eq!(printed.matches("--certificate-key").count(), usize::from(!flag.is_empty()));
    }
}

#[test]
fn a_label_that_cannot_be_looked_up_falls_back_with_a_warning() {
    for (label, version) in
        [("stable-1.33", "v1.33.4"), ("stable", "v1.33.4"), ("stable-1.32", "v1.32.10")]
    {
        let sandbox = Sandbox::with_cluster(&format!("kubernetesVersion: {label}"));
        let offline = sandbox.kubelet("v1.33.4").variable("HTTPS_PROXY", "http://127.0.0.1:1");
        let listed = offline.run("config images list --config cluster.yaml").succeeds();
        listed.prints(&format!("kube-apiserver:{version}")).says(&format!("Using {version}"));
        offline.run(CERTS).succeeds();
    }
}

#[test]
fn node_masks_follow_the_controller_managers_rules() {
    let (dual, one) = ("10.244.0.0/16,fd00::/56", "10.0.0.0/8");
    for (pods, flags, refusal) in [
        (one, "node-cidr-mask-size: 26", None),
        (one, "node-cidr-mask-size-ipv4: 26", None),
        (one, "node-cidr-mask-size-ipv6: 64", Some("take it out")),
        (one, "node-cidr-mask-size: 24, node-cidr-mask-size-ipv4: 24", Some("only one of")),
        (
            dual,
            "node-cidr-mask-size: 24",
            Some("use `node-cidr-mask-size-ipv4` and `node-cidr-mask-size-ipv6`"),
        ),
        (dual, "node-cidr-mask-size: 24, node-cidr-mask-size-ipv6: 64", Some("instead")),
        (dual, "node-cidr-mask-size-ipv6: 80", Some("more than 16 bits")),
    ] {
        let fields = format!(
            "networking: {{podSubnet: '{pods}'}}\ncontrollerManager: {{extraArgs: {{{flags}}}}}"
        );
        let outcome = Sandbox::with_cluster(&fields).run(VALIDATE);
        outcome.exits(if refusal.is_some() { 3 } else { 0 }).says(refusal.unwrap_or_default());
    }
}

#[test]
fn a_repeated_key_is_refused_only_with_another_value() {
    let twice = |second: &str| {
        Sandbox::with_cluster(&format!("clusterName: a\nproxy: {{}}\nclusterName: {second}"))
    };
    twice("'a'").run(CERTS).succeeds().says("cluster.yaml:6: clusterName: this key is given twice");
    twice("b").run(CERTS).exits(3).says("cluster.yaml:6: clusterName").says("first on line 4");
}

#[test]
fn validate_reads_the_addons_variable() {
    let with =
        |list| Sandbox::with_cluster("dns: {imageTag: v1.11.3}").variable("KUBESTRAP_ADDONS", list);
    assert_eq!(with("coredns,kube-proxy").run(VALIDATE).succeeds().stderr, "");
    with("coredns,kubeproxy").run(VALIDATE).exits(3).says("KUBESTRAP_ADDONS").says("`kube-proxy`?");
}

#[test]
fn a_vendors_coredns_gets_the_whole_corefile() {
    let init = Sandbox::with_cluster("dns: {imageTag: v1.11.3_acme.2}").dry_run(WHOLE).succeeds();
    init.prints("max_concurrent 1000")
        .prints("disable denial")
        .never_shows("Corefile is written without");
}

#[test]
fn certificate_rotation_is_on_unless_a_patch_turns_it_off() {
    let sandbox = Sandbox::with_cluster(&format!("{KUBELET}rotateCertificates: false"))
        .file("p/kubeletconfiguration.yaml", "rotateCertificates: false");
    for (flags, expected) in [("", true), ("--patches p", false)] {
        sandbox
            .dry_run(&format!("{WHOLE} {flags}"))
            .succeeds()
            .says("rotateCertificates: is turned on");
        assert_eq!(yaml(&sandbox.read("dry-run/config.yaml"))["rotateCertificates"], expected);
    }
}

#[test]
fn only_a_near_miss_of_a_real_field_stops_init() {
    for (field, init, validate) in [
        ("metadata: {name: generated}", 0, 0),
        ("dns: {type: CoreDNS}", 0, 0),
        ("x-template-origin: ours", 0, 3),
        ("dns: {type: kube-dns}", 3, 3),
        ("netwroking: {}", 3, 3),
        ("networking: {podCIDR: 10.244.0.0/16}", 3, 3),
        ("apiServer: {anonymous-auth: 'false'}", 3, 3),
        ("apiServer: {extraArgs: [{name: a, is: b}]}", 3, 3),
        ("spec: {clusterName: a}", 3, 3),
        ("apiServer: {somethingLater: 1}", 0, 3),
        ("podSubnet: 10.244.0.0/16", 3, 3),
    ] {
        let sandbox = Sandbox::with_cluster(field);
        sandbox.run(CERTS).exits(init).says("unknown field");
        sandbox.run(VALIDATE).exits(validate).says("unknown field");
    }
}

#[test]
fn every_field_of_the_version_has_a_value() {
    let version = yaml(&Sandbox::new().run("version -o json").succeeds().stdout);
    let fields = version["clientVersion"].as_object().unwrap();
    assert!(fields.len() == 9 && fields.values().all(|value| value != ""), "{version}");
}

#[test]
fn what_is_changed_in_a_file_is_said() {
    for (fields, said) in [
        ("controlPlaneEndpoint: API.test", "lower case"),
        ("apiServer: {certSANs: [API.test]}", "lower case, as api.test"),
        ("imageRepository: mirror.test/", "`/` at its end"),
        ("scheduler: {extraArgs: [{name: --v, value: '2'}]}", "read as `v`"),
        ("addons: [coredns, kube-proxy]\ndns: {imageTag: v1.8.4}", "without the cache's `disable`"),
    ] {
        Sandbox::with_cluster(fields).run(VALIDATE).succeeds().says(said);
    }
    let published =
        with_init(format!("{INIT}bootstrapTokens: [{{token: abcdef.0123456789abcdef}}]"));
    published.run(VALIDATE).succeeds().says("init refuses that");
    let folded = INIT.replace("{name:", "{kubeletExtraArgs: [{name: v, value: \"2\\n\"}], name:");
    with_init(folded).run(VALIDATE).exits(3).says("kubeletExtraArgs[0].value: holds a line break");
    with_init(INIT.replace("localhost", "Node-1")).run(VALIDATE).succeeds().says("called node-1");
}

#[test]
fn etcd_never_gets_both_spellings_of_a_flag() {
    let (old, new) =
        ("experimental-watch-progress-notify-interval", "watch-progress-notify-interval");
    for (tag, given, absent) in [
        ("3.6.5-0", format!("{old}: 9s"), format!("--{new}")),
        ("3.6.5-0", "experimental-initial-corrupt-check: true".into(), "--feature-gates".into()),
        ("mine", format!("{new}: 9s"), format!("--{old}")),
        ("mine", "feature-gates: InitialCorruptCheck=false".into(), "initial-corrupt-check".into()),
    ] {
        let etcd = format!(
            "kubernetesVersion: v1.34.3\netcd: {{local: {{imageTag: {tag}, extraArgs: {{{given}}}}}}}"
        );
        let sandbox = Sandbox::with_cluster(&etcd);
        sandbox.dry_run("").succeeds().never_shows("EtcdFlags");
        assert!(!container(&sandbox, "etcd").to_string().contains(&absent), "{given}");
    }
    let removed = "kubernetesVersion: v1.34.3\netcd: {local: {extraArgs: {enable-v2: true}}}";
    Sandbox::with_cluster(removed).run(VALIDATE).exits(3).says("no longer has --enable-v2");
    let patch = json!([{"op": "add", "path": "/spec/containers/0/command/-", "value": format!("--{old}=9s")}]);
    let patched = Sandbox::with_cluster("kubernetesVersion: v1.34.3")
        .file("p/etcd+json.json", patch.to_string());
    patched.dry_run("--patches p").says("[EtcdFlags] etcd v3.6.5 exits if it has both");
}

#[test]
fn certificates_and_kubeconfigs_are_made_for_a_newer_kubernetes() {
    let sandbox = crate::certs::node("")
        .file("cluster.yaml", format!("{CLUSTER}kubernetesVersion: v1.38.0\n---\n{INIT}"));
    for command in [
        "certs renew all --kubeconfig-dir conf",
        "certs check-expiration --kubeconfig-dir conf",
        "kubeconfig user --client-name me",
        "kubeconfig discovery",
    ] {
        let line = format!("{command} --config cluster.yaml --cert-dir pki");
        sandbox.run(&line).succeeds().says("this command goes by 1.37");
    }
    sandbox.dry_run("").exits(3).says("v1.38.0 is not supported");
}
