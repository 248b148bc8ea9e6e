//! What scripts and guides written for kubeadm rely on.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::sandbox::{Sandbox, yaml};

#[test]
fn called_as_kubeadm_the_version_is_that_of_kubernetes() {
    let sandbox = Sandbox::new().kubelet("v1.33.4");
    let version = |format: &str| {
        let mut kubeadm = Command::new(env!("CARGO_BIN_EXE_kubestrap"));
        kubeadm.arg0("/usr/bin/kubeadm").args(["version", "-o", format]);
        String::from_utf8(kubeadm.env("PATH", sandbox.path("")).output().unwrap().stdout).unwrap()
    };
    assert_eq!(version("short"), "v1.33.4\n");
    assert!(version("").contains(r#"Major:"1", Minor:"33", GitVersion:"v1.33.4""#));
    for format in ["json", "yaml"] {
        let client = &yaml(&version(format))["clientVersion"];
        assert_eq!([&client["minor"], &client["gitVersion"]], ["33", "v1.33.4"]);
    }
    let own = sandbox.run("version -o short").succeeds().stdout;
    assert_eq!(own, format!("v{}\n", env!("CARGO_PKG_VERSION")));
    sandbox.run("version -o xml").exits(3).says("short");
}

#[test]
fn help_comes_in_every_form() {
    let sandbox = Sandbox::new();
    for line in ["", "help", "-h", "--help"] {
        sandbox.run(line).succeeds().prints("upgrade");
    }
    for line in ["help token create", "token create -h", "--help token create"] {
        sandbox.run(line).succeeds().prints("--print-join-command");
    }
    sandbox.run("certificates --help").succeeds().prints("certificate-key");
}

#[test]
fn what_kubeadm_removed_points_to_its_replacement() {
    for (line, replacement) in [
        ("join --dry-run --experimental-control-plane", "use --control-plane"),
        ("init --dry-run --experimental-upload-certs=true", "use --upload-certs"),
        ("alpha certs renew all", "use `certs`"),
        ("-v 5 config upload", "init phase upload-config"),
    ] {
        Sandbox::new().run(line).exits(3).says(replacement);
    }
}

#[test]
fn a_flag_without_effect_says_so() {
    let sandbox = Sandbox::with_cluster("");
    for (line, flag) in [
        ("token generate", "--vmodule"),
        ("token generate", "--log-file"),
        ("config print join-defaults", "--kubeconfig"),
        ("init phase upload-config kubeadm --dry-run --config cluster.yaml", "--cri-socket"),
    ] {
        sandbox.run(&format!("{line} {flag} x")).succeeds().says(&format!("{flag} has no effect"));
        sandbox.run(line).succeeds().never_shows("has no effect");
    }
}

#[test]
fn deprecated_extra_args_flags_reach_the_manifests() {
    let sandbox = Sandbox::with_cluster("");
    let phase = "init phase control-plane all --dry-run --config cluster.yaml";
    sandbox.run(&format!("{phase} --scheduler-extra-args v=4,profiling=false")).succeeds();
    assert!(sandbox.read("dry-run/kube-scheduler.yaml").contains("--profiling=false"));
    sandbox.run(&format!("{phase} --apiserver-extra-args v")).exits(3).says("NAME=VALUE");
}

#[test]
fn a_root_that_cannot_be_entered_stops_the_command() {
    let outcome = Sandbox::new().run("token generate --rootfs missing").exits(1);
    assert_eq!(outcome.says("cannot chroot into missing").stdout, "");
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kubestrap"));
    let output = command.args(["token", "generate"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"));
}

#[test]
fn an_unset_variable_neither_empties_a_list_nor_passes_for_a_file() {
    let sandbox = Sandbox::with_cluster("apiServer: {certSANs: [api.test]}");
    sandbox.dry_run("--apiserver-cert-extra-sans=").succeeds().says("api.test");
    sandbox.run("config validate --config=").exits(3).says("--config is empty");
    sandbox
        .run("certs renew all --cert-dir a --kubeconfig-dir b")
        .exits(1)
        .says("nothing to renew");
}

#[test]
fn a_misspelt_field_in_a_patch_is_named() {
    let sandbox = Sandbox::with_cluster("")
        .file("p/etcd.yaml", "spec: {containers: [{name: etcd, resorces: {limits: {cpu: 1}}}]}")
        .file("p/kubeletconfiguration.yaml", "{maxPod: 10, maxPods: 10}");
    sandbox.dry_run("--patches p").exits(3).says("unknown field spec.containers[0].resorces");
    let sandbox = sandbox.file("p/etcd.yaml", "spec: {}");
    sandbox.dry_run("--patches p").succeeds().says("unknown field maxPod;");
}
