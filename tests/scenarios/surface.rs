//! The command line, against the real kubeadm's.

use crate::harness::Lab;

/// Prints both programs' help for every command of kubeadm's.
const WALK: &str = r#"
walk() {
    local help word
    help=$(kubeadm "$@" --help)
    printf '@@command %s\n%s\n@@ours\n' "$*" "$help"
    kubestrap "$@" --help 2>&1 || true
    for word in $(sed -n '/^Available Commands:/,/^$/s/^  \([^ ]*\) .*/\1/p' <<<"$help"); do
        [ "$word" = help ] || walk "$@" "$word"
    done
}
walk"#;

/// The flags that a help text lists, each as `--name` or `-n, --name`.
fn flags(help: &str) -> Vec<String> {
    let flag = |line: &str| {
        let indent = line.len() - line.trim_start().len();
        let (short, rest) = line.trim_start().split_once("--")?;
        let name = rest.split([' ', '[']).next()?;
        let is_entry = matches!((indent, short.as_bytes()), (6, []) | (2, [b'-', _, b',', b' ']));
        (is_entry && name != "help").then(|| format!("{short}--{name}"))
    };
    help.lines().filter_map(flag).collect()
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn we_have_every_command_and_flag_of_kubeadm() {
    let lab = Lab::acquire();
    let [host] = lab.hosts(["cp1"]);
    let (mut pairs, mut missing) = (0, Vec::new());
    for entry in host.sh(WALK).split("@@command ").skip(1) {
        let (command, helps) = entry.split_once('\n').unwrap();
        let (theirs, ours) = helps.split_once("@@ours\n").unwrap();
        let theirs = theirs.split_once("\nFlags:\n").unwrap().1;
        // Inherited flags count on every command. The logging library's is checked but not counted.
        pairs += flags(theirs).iter().filter(|flag| *flag != "--vmodule").count();
        if !ours.contains(&format!("Usage: kubestrap {command}")) {
            missing.push(command.to_owned());
            continue;
        }
        let ours = flags(ours);
        let lacking = flags(theirs).into_iter().filter(|flag| !ours.contains(flag));
        missing.extend(lacking.map(|flag| format!("{command} {flag}")));
    }
    assert!(missing.is_empty(), "of {pairs} pairs we lack:\n{}", missing.join("\n"));
    assert_eq!(pairs, 852, "the command-flag pairs in kubeadm 1.34's help");

    for group in ["init phase", "init phase certs", "init phase upload-config", "reset phase"] {
        let succeeds = |program| host.run(&format!("{program} {group}")).code == Some(0);
        assert_eq!(succeeds("kubestrap"), succeeds("kubeadm"), "{group} with no subcommand");
    }

    // As from a container that has the host's root mounted somewhere.
    host.sh("mkdir -p /root/jail/proc && mount -t proc proc /root/jail/proc");
    host.sh("kubestrap init phase certs sa --rootfs /root/jail --config - <<<'{apiVersion: \
        kubeadm.k8s.io/v1beta4, kind: InitConfiguration, localAPIEndpoint: {advertiseAddress: 192.0.2.10}}'");
    assert!(host.exists("/root/jail/etc/kubernetes/pki/sa.key"));
    assert!(!host.exists("/etc/kubernetes/pki/sa.key"));
}
