//! Commands and flags that old guides use and that kubeadm has dropped, with their replacements.

use crate::report::error::{Code, Failure};

/// The first match counts, so longer commands come first.
const COMMANDS: &[(&str, &str)] = &[
    ("alpha certs", "use `certs`"),
    ("alpha kubeconfig", "use `kubeconfig user`"),
    ("alpha phase", "use `init phase`"),
    ("alpha", "its commands are now `certs`, `kubeconfig` and `init phase`"),
    ("config upload", "use `init phase upload-config all --config FILE`"),
    ("config print-default", "use `config print init-defaults`"),
    ("config print-defaults", "use `config print init-defaults`"),
    ("upgrade node config", "use `upgrade node phase kubelet-config`"),
    ("upgrade node experimental-control-plane", "use `upgrade node`"),
    ("reset phase update-cluster-status", "leave it out: clusters have no ClusterStatus now"),
    (
        "join phase control-plane-join update-status",
        "leave it out: clusters have no ClusterStatus now",
    ),
    (
        "init phase kubelet-finalize experimental-cert-rotation",
        "use `init phase kubelet-finalize enable-client-cert-rotation`",
    ),
];

const FLAGS: &[(&str, &str)] = &[
    ("--experimental-control-plane", "use --control-plane"),
    ("--experimental-upload-certs", "use --upload-certs"),
    ("--experimental-patches", "use --patches"),
    ("--experimental-kustomize", "use --patches"),
    ("--experimental-output", "use --output"),
    ("--skip-preflight-checks", "use --ignore-preflight-errors=all"),
    ("--api-advertise-addresses", "use --apiserver-advertise-address"),
    ("--use-kubernetes-version", "use --kubernetes-version"),
    ("--kubelet-version", "leave it out: the version comes from the cluster"),
    ("--csr-only", "use `certs generate-csr`"),
    ("--csr-dir", "use `certs generate-csr`"),
    ("--use-api", "use `certs generate-csr`, and have the requests signed"),
    ("--api-server-manifest", MANIFESTS),
    ("--controller-manager-manifest", MANIFESTS),
    ("--scheduler-manifest", MANIFESTS),
];
const MANIFESTS: &str = "leave it out: the manifests in /etc/kubernetes/manifests are compared";

/// For a command line that did not parse, with its subcommands first.
pub fn explain(words: &[String]) -> Option<Failure> {
    let is_called = |command: &str| {
        // Flags may stand between the names.
        let (mut names, mut words) = (command.split(' '), words.iter().map(String::as_str));
        names.next() == words.next() && names.all(|name| words.any(|word| word == name))
    };
    let is_given = |flag: &str| words.iter().any(|word| word.split('=').next() == Some(flag));
    let (name, advice) = COMMANDS
        .iter()
        .find(|(command, _)| is_called(command))
        .or_else(|| FLAGS.iter().find(|(flag, _)| is_given(flag)))?;
    Some(Failure::new(Code::Usage, format!("`{name}` is from an older kubeadm")).next_step(advice))
}
