//! What a whole life cycle prints and writes: no stray secret, no loose mode, no unsynced file.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use crate::harness::Kubernetes::V1_33;
use crate::harness::{ClusterConfig, Host, Lab};

const TOKEN_SECRET: &str = "s3cr3ts3cr3ts3cr";
const KEY: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";
/// In the proxy's URL, in a variable of any name, in a flag, in a variable that is removed later, and as an encryption key.
const MARKERS: [&str; 5] = [
    "proxy-m4rker",
    "variable-m4rker",
    "argument-m4rker",
    "removed-m4rker",
    "m4rkerm4rkerm4rkerm4rkerm4rkerm4rkerm4rkerA=",
];
/// Nothing goes through it.
const PROXY: &str =
    "HTTPS_PROXY=http://ann:proxy-m4rker@127.0.0.1:9 NO_PROXY=192.0.2.0/24,10.0.0.0/8";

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
            host.run(&format!("umask 000; {PROXY} {trace} kubestrap {arguments} -v 10")).succeeds();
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
        let directory = Path::new(quoted[1]).parent().expect("a directory").to_str().expect("text");
        let is_link = quoted[1].ends_with("kubelet-client-current.pem");
        assert!(
            syncs(calls[at - 1], if is_link { directory } else { quoted[0] }),
            "the file is not synced before {call}"
        );
        assert!(syncs(calls[at + 1], directory), "the directory is not synced after {call}");
        quoted[1].to_owned()
    };
    renames.map(check).collect()
}

/// Only certificates and the kubelet's settings are for anyone to read.
#[track_caller]
fn assert_mode(host: &Host, path: &str) {
    let modes =
        host.sh(&format!("[ ! -e '{path}' ] || stat -L -c %a '{path}' \"$(dirname '{path}')\""));
    let Some((file, directory)) = modes.split_once('\n') else { return };
    let is_public = [".crt", "config.yaml", "flags.env"].iter().any(|end| path.ends_with(end));
    assert!(file == "600" || is_public && file == "644", "{path} has mode {file}");
    assert!(["700", "755"].contains(&directory), "the directory of {path} has mode {directory}");
}

/// A line from the middle of each private key on the host, as PEM has it and as a kubeconfig does.
fn key_fragments(host: &Host) -> Vec<String> {
    let keys = "$(find /etc/kubernetes -name '*.key')";
    let fragments = host.sh(&format!(
        "for key in {keys}; do sed -n 3p $key; base64 -w0 $key | cut -c150-190; done
        grep -rh client-key-data /etc/kubernetes | cut -c150-190"
    ));
    fragments.lines().map(String::from).collect()
}

fn with_markers(control_planes: &[&Host]) -> ClusterConfig {
    let providers = json!([{"aescbc": {"keys": [{"name": "one", "secret": MARKERS[4]}]}}]);
    let keys = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": providers}],
    });
    for host in control_planes {
        host.write("/etc/encryption/keys.yaml", &keys.to_string());
        host.sh("chmod 600 /etc/encryption/keys.yaml");
    }
    ClusterConfig::new(control_planes[0]).addons(&["coredns", "kube-proxy"]).cluster(json!({
        "encryptionAlgorithm": "ECDSA-P256",
        "apiServer": {
            "extraArgs": [{"name": "encryption-provider-config", "value": "/etc/encryption/keys.yaml"}],
            "extraVolumes": [{"name": "keys", "hostPath": "/etc/encryption", "mountPath": "/etc/encryption"}],
            "extraEnvs": [{"name": "PLAIN", "value": MARKERS[1]}],
        },
        "controllerManager": {"extraArgs": [{"name": "cluster-name", "value": format!("https://ann:{}@a.test", MARKERS[2])}]},
    }))
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn no_secret_is_printed_unasked_and_every_file_is_tight_and_synced() {
    let lab = Lab::acquire();
    let [cp1, cp2, worker] = lab.hosts_with(["cp1", "cp2", "w1"], |host| host.kubernetes(V1_33));
    let config = with_markers(&[&cp1, &cp2]);
    let removed = json!({"extraEnvs": [{"name": "OLD", "value": MARKERS[3]}]});
    config.clone().cluster(json!({"scheduler": removed})).write_to(&cp1);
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
    config.write_to(&cp1);
    for command in [
        "reconfigure --config /root/init.yaml --dry-run -o json",
        "reconfigure --config /root/init.yaml --yes",
        "upgrade apply v1.34.3 --dry-run --print-config",
        "upgrade apply v1.34.3 --dry-run -o json",
        "init phase control-plane all --dry-run",
        "init phase upload-config all --dry-run",
        "init phase upload-certs --upload-certs --dry-run",
        "init phase addon all --dry-run -o json",
        "doctor -o json",
        "etcd members",
        "restart kube-scheduler --dry-run",
        "abandon --yes",
        "config validate --config /root/init.yaml",
        "certs renew all --restart --dry-run",
        "upgrade plan v1.34.3",
        "upgrade diff v1.34.3",
        "certs check-expiration",
        "certs renew all",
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
    let as_node = "kubectl --kubeconfig /etc/kubernetes/kubelet.conf -n kube-system";
    let readable =
        worker.sh(&format!("{as_node} get configmap kubeadm-config kubelet-config -o yaml"));
    worker
        .run(&format!("{as_node} get secret kubestrap-earlier-configurations"))
        .exits(1)
        .stderr_has("Forbidden");
    // A control plane that joins needs the variables and flags that are configured now.
    assert_eq!(MARKERS.map(|marker| readable.contains(marker)), [false, true, true, false, false]);
    witness.run(&cp2, "reset --force");
    witness.run(&cp1, "etcd snapshot /root/alone.tar -o json");
    cp1.sh("systemctl stop kubelet; pkill -KILL -x etcd; mv /etc/kubernetes /root/lost");
    witness.run(&cp1, "etcd restore /root/alone.tar --dry-run");

    assert!(secrets.len() > 50 && witness.written.len() > 50, "{:?}", witness.written);
    let encoded = cp1.sh(&format!("printf %s {TOKEN_SECRET} | base64 | tr -d ="));
    secrets.extend(MARKERS.iter().chain(&[TOKEN_SECRET, &encoded, KEY]).map(ToString::to_string));
    for host in [&cp1, &cp2, &worker] {
        host.write("/root/secrets", &secrets.join("\n"));
        assert_eq!(
            host.sh(
                "ls -d /tmp/kubestrap-dry-run-* >/dev/null; grep -rlFf /root/secrets /tmp || true"
            ),
            ""
        );
    }
    secrets.push("PRIVATE KEY".to_owned());
    for secret in secrets {
        let leak = witness.printed.lines().find(|line| line.contains(&secret));
        assert_eq!(leak, None, "{secret}");
    }
    assert_eq!(
        worker.sh(&format!("grep -rl {TOKEN_SECRET} /etc/kubernetes /var/lib/kube* || true")),
        ""
    );
}
