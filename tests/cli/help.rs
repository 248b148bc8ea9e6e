use crate::sandbox::Sandbox;

/// The paths in the phase list of a command's help.
fn phases(command: &str) -> Vec<String> {
    let help = Sandbox::new().run(&format!("{command} --help")).succeeds().stdout;
    let list = help.split_once("Phases, in order:\n").unwrap().1;
    let list = list.split_once("\nExamples:\n").unwrap().0;
    let names = list.lines().filter(|line| !line.starts_with("      "));
    let mut group = "";
    let mut paths = Vec::new();
    for name in names.filter_map(|line| line.split_whitespace().next()) {
        if name.starts_with('/') {
            paths.push(format!("{group}{name}"));
        } else {
            group = name;
            paths.push(name.to_owned());
        }
    }
    paths
}

#[test]
fn init_lists_kubeadms_phases_in_order() {
    let expected = [
        "preflight",
        "certs",
        "certs/ca",
        "kubeconfig",
        "etcd",
        "etcd/local",
        "control-plane",
        "kubelet-start",
        "wait-control-plane",
        "upload-config",
        "upload-certs",
        "mark-control-plane",
        "bootstrap-token",
        "kubelet-finalize",
        "addon",
        "addon/coredns",
        "addon/kube-proxy",
        "show-join-command",
    ];
    let mut listed = phases("init");
    listed.retain(|path| expected.contains(&path.as_str()));
    assert_eq!(listed, expected);
}

#[test]
fn join_lists_kubeadms_phases_in_order() {
    let expected = "preflight control-plane-prepare control-plane-prepare/download-certs \
        control-plane-prepare/certs control-plane-prepare/kubeconfig \
        control-plane-prepare/control-plane check-etcd kubelet-start etcd-join \
        kubelet-wait-bootstrap control-plane-join control-plane-join/etcd \
        control-plane-join/mark-control-plane wait-control-plane";
    let mut listed = phases("join");
    listed.retain(|path| expected.split(' ').any(|name| name == path));
    assert_eq!(listed.join(" "), expected);
}

#[test]
fn every_listed_phase_is_a_command_and_a_group_has_all() {
    let sandbox = Sandbox::new();
    for command in ["init", "join", "reset"] {
        let paths = phases(command);
        assert_eq!(paths[0], "preflight");
        for path in &paths {
            let is_group = paths.iter().any(|other| other.starts_with(&format!("{path}/")));
            let words = if is_group { format!("{path} all") } else { path.replace('/', " ") };
            sandbox.run(&format!("{command} phase {words} --help")).succeeds().prints("--config");
        }
    }
}

#[test]
fn the_version_goes_to_standard_output() {
    let outcome = Sandbox::new().run("--version").succeeds();
    assert_eq!(outcome.stdout, format!("kubestrap {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_missing_subcommand_is_bad_usage_and_lists_the_choices() {
    for (line, choice) in
        [("config", "migrate"), ("init phase", "certs"), ("init phase certs", "etcd-ca")]
    {
        Sandbox::new().run(line).exits(3).says("a subcommand is needed").says(choice);
    }
}

#[test]
fn a_misspelt_command_or_flag_gets_the_nearest() {
    let sandbox = Sandbox::new();
    sandbox.run("init phase cert all --dry-run").exits(3).says("'certs'");
    sandbox.run("init --dry-run --pod-network-cdr x").exits(3).says("'--pod-network-cidr'");
}

#[test]
fn help_fits_80_columns_when_it_is_piped_and_ends_with_examples() {
    let help = Sandbox::new().run("init --help").succeeds().stdout;
    assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
    assert!(help.ends_with("  kubestrap init --config cluster.yaml --dry-run\n"), "{help}");
}
