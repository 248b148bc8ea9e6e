//! What a whole life cycle prints and writes: no stray secret, no loose mode, no unsynced file.

use std::collections::BTreeSet;
use std::path::Path;

use crate::harness::Kubernetes::V1_33;
use crate::harness::{ClusterConfig, Host, Lab};

const TOKEN_SECRET: &str = "s3cr3ts3cr3ts3cr";
const KEY: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";

/// Runs commands under umask 000 at the highest verbosity, and keeps what they print.
#[derive(Default)]
struct Witness {
    printed: String,
    written: BTreeSet<String>,
}

impl Witness {
    #[track_caller]
    fn run(&mut self, host: &Host, arguments: &str) {
        let trace = "strace -o /root/trace -y -e trace=fsync,syncfs,rename,renameat,renameat2";
        let outcome =
            host.run(&format!("umask 000; {trace} kubestrap {arguments} -v 10")).succeeds();
        self.printed += &format!("{}{}", outcome.stdout, outcome.stderr);
        let written = durably_written(&host.read("/root/trace"));
        written.iter().for_each(|path| assert_mode(host, path));
        self.written.extend(written);
    }
}

/// A power cut in the lab keeps the page cache, so the system calls have to show it.
fn durably_written(trace: &str) -> Vec<String> {
    let calls: Vec<_> = trace.lines().filter(|line| line.ends_with("= 0")).collect();
    let syncs = |call: &str, path: &str| {
        (call.starts_with("fsync") || call.starts_with("syncfs"))
            && call.contains(&format!("<{path}>"))
    };
    let renames = calls.iter().enumerate().filter(|(_, call)| call.starts_with("rename"));
    let check = |(at, call): (usize, &&str)| {
        let quoted: Vec<_> = call.split('"').skip(1).step_by(2).collect();
        let folder = Path::new(quoted[1]).parent().expect("a folder").to_str().expect("text");
        let is_link = quoted[1].ends_with("kubelet-client-current.pem");
        assert!(
            syncs(calls[at - 1], if is_link { folder } else { quoted[0] }),
            "the file is not synced before {call}"
        );
        assert!(syncs(calls[at + 1], folder), "the folder is not synced after {call}");
        quoted[1].to_owned()
    };
    renames.map(check).collect()
}

/// Only certificates and the kubelet's settings are for anyone to read.
#[track_caller]
fn assert_mode(host: &Host, path: &str) {
    let modes =
        host.sh(&format!("[ ! -e '{path}' ] || stat -L -c %a '{path}' \"$(dirname '{path}')\""));
    let Some((file, folder)) = modes.split_once('\n') else { return };
    let is_public = [".crt", "config.yaml", "flags.env"].iter().any(|end| path.ends_with(end));
    assert!(file == "600" || is_public && file == "644", "{path} has mode {file}");
    assert!(["700", "755"].contains(&folder), "the folder of {path} has mode {folder}");
}

/// A line from the middle of each private key on the host, as PEM has it and as a kubeconfig does.
fn key_fragments(host: &Host) -> Vec<String> {
    let keys = "$(find /etc/kubernetes /tmp -name '*.key')";
    let fragments = host.sh(&format!(
        "for key in {keys}; do sed -n 3p $key; base64 -w0 $key | cut -c150-190; done
        grep -rh client-key-data /etc/kubernetes /tmp | cut -c150-190"
    ));
    fragments.lines().map(String::from).collect()
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn no_secret_is_printed_unasked_and_every_file_is_tight_and_synced() {
    let lab = Lab::acquire();
    let [cp1, cp2, worker] = lab.hosts_with(["cp1", "cp2", "w1"], |host| host.kubernetes(V1_33));
    let config = ClusterConfig::new(&cp1).addons(&["coredns", "kube-proxy"]);
    config.cluster(serde_json::json!({"encryptionAlgorithm": "ECDSA-P256"})).write_to(&cp1);
    let (mut witness, token) = (Witness::default(), format!("--token abcdef.{TOKEN_SECRET}"));

    let init =
        format!("init --config /root/init.yaml --upload-certs {token} --certificate-key {KEY}");
    witness.run(&cp1, &format!("{init} --dry-run"));
    witness.run(&cp1, &format!("{init} --skip-token-print --skip-certificate-key-print"));
    witness.run(&cp1, &format!("{init} --skip-token-print --skip-certificate-key-print -o json"));
    let join =
        format!("join {} {token} --discovery-token-unsafe-skip-ca-verification", cp1.endpoint());
    for (host, command) in [
        (&worker, join.clone()),
        (&cp2, format!("{join} --control-plane --certificate-key {KEY}")),
        (&worker, "upgrade node".to_owned()),
        (&cp2, "upgrade apply v1.33.4 --yes --patches /root/patches".to_owned()),
    ] {
        host.write("/root/patches/kube-scheduler.yaml", "metadata: {labels: {restarted: once}}");
        witness.run(host, &format!("{command} --dry-run"));
        witness.run(host, &command);
    }
    for command in [
        "upgrade apply v1.34.3 --dry-run",
        "upgrade plan v1.34.3",
        "upgrade diff v1.34.3",
        "certs check-expiration",
        "certs renew all",
        "config view",
        "reconfigure --dry-run",
        "etcd snapshot /root/cluster.tar",
        "node remove w1 --dry-run",
        &format!("token create ghijkl.{TOKEN_SECRET} --dry-run --print-join-command"),
        &format!("token delete abcdef.{TOKEN_SECRET}"),
        "reset --dry-run",
    ] {
        witness.run(&cp1, command);
    }
    let mut secrets = [key_fragments(&cp1), key_fragments(&cp2)].concat();
    witness.run(&cp2, "reset --force");

    assert!(secrets.len() > 50 && witness.written.len() > 50, "{:?}", witness.written);
    let encoded = cp1.sh(&format!("printf %s {TOKEN_SECRET} | base64 | tr -d ="));
    secrets.extend([TOKEN_SECRET, &encoded, KEY, "PRIVATE KEY"].map(String::from));
    for secret in secrets {
        let leak = witness.printed.lines().find(|line| line.contains(&secret));
        assert_eq!(leak, None, "{secret}");
    }
    assert_eq!(
        worker.sh(&format!("grep -rl {TOKEN_SECRET} /etc/kubernetes /var/lib/kube* || true")),
        ""
    );
}
