use std::process::Command;

use crate::sandbox::Sandbox;

#[test]
fn every_visible_command_gets_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.run("manpages man").succeeds();
    assert!(sandbox.read("man/kubestrap.1").contains(r"kubestrap\-join(1)"));
    assert!(sandbox.read("man/kubestrap-init-phase-certs-ca.1").contains(r"\-\-cert\-dir"));
}

#[test]
fn bash_completes_phases_and_their_flags() {
    let script = Sandbox::new().run("completion bash").succeeds().stdout;
    let sandbox = Sandbox::new().file("completion", script);
    let ask = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _kubestrap kubestrap "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (line, expected) in [
        ("kubestrap init phase control-plane sch", "scheduler"),
        ("kubestrap init phase certs etcd-ca --cert", "--cert-dir"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", ask]).arg(sandbox.path("completion")).args(line.split(' '));
        assert_eq!(String::from_utf8(bash.output().unwrap().stdout).unwrap().trim(), expected);
    }
}

#[test]
fn zsh_and_fish_have_completions_and_other_shells_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("completion zsh").succeeds().prints("#compdef kubestrap");
    sandbox.run("completion fish").succeeds().prints("complete -c kubestrap");
    sandbox.run("completion csh").exits(3).says("bash, zsh, fish");
}
