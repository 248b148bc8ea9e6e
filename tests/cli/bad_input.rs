//! Bad input exits with 3, says where it is, and writes nothing.

use crate::sandbox::{CLUSTER, INIT, Outcome, Sandbox};

#[track_caller]
fn refused(sandbox: &Sandbox, flags: &str) -> Outcome {
    let outcome = sandbox.dry_run(flags).exits(3);
    assert_eq!(outcome.stdout, "");
    assert!(!sandbox.path("dry-run/ca.key").exists());
    outcome
}

#[test]
fn a_bad_field_is_named_with_its_file_and_line() {
    for (fields, message) in [
        ("certSANs: [a.test]", "4: certSANs: unknown field; did you mean `apiServer.certSANs`?"),
        (
            "networking:\n  podSubnet: 10.0.0.0",
            "5: networking.podSubnet: \"10.0.0.0\" is not a range",
        ),
        ("networking: [a]", "4: networking:"),
        ("clusterName: a\nclusterName: b", "5: "),
        ("kubernetesVersion: v1.20.0", "4: kubernetesVersion: Kubernetes v1.20.0 is not supported"),
        (
            "certificateValidityPeriod: soon",
            "4: certificateValidityPeriod: \"soon\" is not a duration",
        ),
        ("certificatesDir: pki", "4: certificatesDir: \"pki\" must be an absolute path"),
        ("networking:\n\tdnsDomain: a", "5: is not valid YAML: tabs"),
    ] {
        let (sandbox, message) = (Sandbox::with_cluster(fields), format!("cluster.yaml:{message}"));
        refused(&sandbox, "").says(&message);
        sandbox.run("config validate --config cluster.yaml").exits(3).says(&message);
    }
}

#[test]
fn a_bad_flag_is_named() {
    let sandbox = Sandbox::with_cluster("");
    for (flag, value) in [
        ("--apiserver-advertise-address", "127.0.0.1"),
        ("--apiserver-bind-port", "99999"),
        ("--apiserver-cert-extra-sans", "a_b"),
        ("--control-plane-endpoint", "api.test:https"),
        ("--feature-gates", "Unheard=true"),
        ("--feature-gates", "Valueless"),
        ("--image-repository", "https://registry.test"),
        ("--kubernetes-version", "1.33"),
        ("--node-ip", "eth0"),
        ("--node-ip", "192.0.2.1,192.0.2.2"),
        ("--node-name", "a_b"),
        ("--pod-network-cidr", "10.0.0.0/30"),
        ("--service-dns-domain", "a..b"),
        ("--token-ttl", "1x"),
    ] {
        refused(&sandbox, &format!("{flag} {value}")).says(&format!("{flag}: "));
    }
}

#[test]
fn all_problems_are_reported_together() {
    refused(&Sandbox::with_cluster("addons: [cordns]\nclusterNam: a"), "--token-ttl 1x")
        .says("3 problems")
        .says("cluster.yaml:4:")
        .says("cluster.yaml:5:")
        .says("--token-ttl:");
}

#[test]
fn an_unknown_field_can_be_made_a_warning() {
    let outcome = Sandbox::with_cluster("fromTheFuture: 1").dry_run("--allow-unknown-fields");
    outcome.succeeds().says("cluster.yaml:4: fromTheFuture");
}

#[test]
fn a_malformed_token_is_not_repeated() {
    let secret = "aaaabbbbccccdddd";
    let text = format!("{INIT}bootstrapTokens: [{{token: ABCDEF.{secret}}}]");
    let in_file = refused(&Sandbox::new().file("cluster.yaml", text), "");
    in_file.says("cluster.yaml:5: bootstrapTokens[0].token").never_shows(secret);
    refused(&Sandbox::with_cluster(""), &format!("--token abc.{secret}")).never_shows(secret);
}

#[test]
fn a_file_that_is_no_configuration_is_refused() {
    refused(&Sandbox::new(), "").says("cannot read cluster.yaml");
    let pasted = format!("{CLUSTER}networking:\u{A0}\n  dnsDomain: a.test");
    for (content, message) in [
        (&b"# nothing yet\n"[..], "holds no configuration document"),
        (b"\x1f\x8b\x08\xff", "is neither UTF-8"),
        (b"apiVersion: kubeadm.k8s.io/v1beta4\n", "has no `kind`"),
        (pasted.as_bytes(), "line 4 has a no-break space"),
    ] {
        refused(&Sandbox::new().file("cluster.yaml", content), "").says(message);
    }
}

#[test]
fn init_makes_no_cluster_out_of_a_workers_file() {
    let join = Sandbox::new().run("config print join-defaults").succeeds().stdout;
    refused(&Sandbox::new().file("cluster.yaml", &join), "").says("is it the right file?");
    let shared = Sandbox::with_cluster(&format!("---\n{join}"));
    shared.dry_run("").succeeds().says("does not use a JoinConfiguration");
}

#[test]
fn missing_or_broken_manifests_and_patches_are_refused() {
    let sandbox = Sandbox::with_cluster("addons: [{name: cni, manifests: [cni.yaml]}]");
    refused(&sandbox, "").says("cni.yaml");
    refused(&sandbox.file("cni.yaml", "spec:\n\tcontainers: []"), "").says("cni.yaml:2");
    refused(&Sandbox::with_cluster(""), "--patches absent").says("absent");
}

#[test]
fn join_refuses_incomplete_discovery_settings() {
    let token = "127.0.0.1:1 --token abcdef.aaaabbbbccccdddd";
    for (flags, message) in [
        (String::new(), "nothing says which cluster to join"),
        (token.to_owned(), "--discovery-token-ca-cert-hash"),
        (format!("{token} --discovery-token-ca-cert-hash sha256:12"), "64 hexadecimal digits"),
    ] {
        let line =
            format!("join --dry-run --node-name w1 --cri-socket unix:///nonexistent {flags}");
        Sandbox::new().run(&line).exits(3).says(message).never_shows("aaaabbbbccccdddd");
    }
}

#[test]
fn what_pasting_and_guessing_do_to_a_file_is_named() {
    for (fields, status, words) in [
        ("networking:\n\u{A0}\u{A0}podSubnet: 10.0.0.0/8", 3, "no-break space"),
        ("clusterName: “prod”", 0, "curly quotes"),
        ("controlPlaneEndpoint: 2001:db8::1:6443", 0, "\"[2001:db8::1]:6443\""),
        ("controlPlaneEndpoint: [2001:db8::1]:6443", 3, "in quotes"),
        ("", 0, "addons are opt-in"),
    ] {
        Sandbox::with_cluster(fields)
            .run("config validate --config cluster.yaml")
            .exits(status)
            .says(words);
    }
}

#[test]
fn an_unknown_phase_to_skip_is_refused_at_its_line() {
    let file = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nskipPhases: [addon/kubeproxy]";
    let outcome =
        Sandbox::new().file("f.yaml", file).run("config validate --config f.yaml").exits(3);
    outcome.says("f.yaml:3: skipPhases[0]").says("addon/kube-proxy");
}
