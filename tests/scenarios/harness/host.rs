//! A booted lab host: its shell, files and power switch.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::job::Job;
use super::lab::Lab;
use super::outcome::Outcome;
use super::spec::{HostSpec, Kubernetes, Network};
use super::wait::{TIMEOUT, Timer, eventually};

/// Ends a command that hangs, so that one scenario cannot stall the suite.
const COMMAND_LIMIT: &str = "10m";

pub struct Host<'lab> {
    lab: &'lab Lab,
    pub(super) spec: HostSpec,
    /// The lab's script that runs its arguments on this host.
    enter: PathBuf,
}

impl<'lab> Host<'lab> {
    pub(super) fn new(lab: &'lab Lab, spec: HostSpec, enter: PathBuf) -> Self {
        Self { lab, spec, enter }
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The host's address; on a dual-stack host, the IPv4 one.
    pub fn address(&self) -> String {
        match self.spec.network {
            Network::Ipv4 | Network::Dual => format!("192.0.2.{}", self.spec.number),
            Network::Ipv6 => format!("2001:db8::{}", self.spec.number),
        }
    }

    /// Where an API server on this host listens.
    pub fn endpoint(&self) -> String {
        match self.spec.network {
            Network::Ipv4 | Network::Dual => format!("{}:6443", self.address()),
            Network::Ipv6 => format!("[{}]:6443", self.address()),
        }
    }

    /// Runs a line of bash, with `-e` and `pipefail`, whatever its exit code turns out to be.
    #[must_use = "assert on the outcome, or use `sh`"]
    pub fn run(&self, line: &str) -> Outcome {
        let _timer = Timer::start(&self.describe(line));
        let output = self.shell(line).output().expect("the host is on");
        Outcome::new(self.describe(line), output)
    }

    /// Runs a line that must succeed, and returns its trimmed standard output.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.run(line).succeeds().stdout.trim().to_owned()
    }

    /// Runs a kubestrap command, which must succeed, and returns its result document.
    #[track_caller]
    pub fn json(&self, command: &str) -> serde_json::Value {
        serde_json::from_str(&self.sh(&format!("{command} -o json"))).expect("JSON")
    }

    /// Repeats a line until it succeeds with exactly this output.
    #[track_caller]
    pub fn await_output(&self, line: &str, expected: &str) {
        eventually(&format!("`{line}` prints {expected:?}"), TIMEOUT, || {
            let seen = self.run(line).result()?;
            if seen == expected { Ok(()) } else { Err(seen) }
        });
    }

    /// Starts a line in the background.
    pub fn spawn(&self, line: &str) -> Job<'_> {
        Job::start(self, line, Stdio::piped())
    }

    /// Writes a file, making its directories.
    #[track_caller]
    pub fn write(&self, path: &str, contents: &str) {
        let line = format!("install -D -m 644 /dev/stdin {}", quote(path));
        let mut child = self.shell(&line).stdin(Stdio::piped()).spawn().expect("the host is on");
        let mut stdin = child.stdin.take().expect("a piped stdin");
        let written = stdin.write_all(contents.as_bytes());
        drop(stdin);
        let output = child.wait_with_output().expect("the command's output");
        Outcome::new(self.describe(&line), output).succeeds();
        written.expect("the whole file is written");
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.run(&format!("cat {}", quote(path))).succeeds().stdout
    }

    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        self.sh(&format!("test -e {} || echo absent", quote(path))).is_empty()
    }

    /// The checksum of every file that a join or init could have written, to compare with a later one.
    #[track_caller]
    pub fn node_files(&self) -> String {
        // Some time after init, the kubelet there gets itself a certificate. Only its keys are in SEC 1.
        self.sh(r#"shopt -s nullglob; own=
            [ ! -e /etc/kubernetes/super-admin.conf ] || own='/var/lib/kubelet/pki/kubelet-client-*'
            find /dev/null /etc/kubernetes* /var/lib/kubelet*/{*.yaml,*.env,pki*} -type f \
                ! \( -path "$own" -exec grep -q 'EC PRIVATE KEY' {} \; \) -exec sha256sum {} + | sort -k2"#)
    }

    #[track_caller]
    pub fn assert_blank(&self) {
        assert_eq!(self.node_files(), "");
        // containerd takes back by itself a Pod whose making was cut short, or logs that it could not.
        let given_up = "journalctl -u containerd | grep SANDBOX_UNKNOWN | grep -oE '[0-9a-f]{64}'";
        self.await_output(
            &format!("ctr -n k8s.io containers list -q | {{ grep -vxFf <({given_up}) || true; }}"),
            "",
        );
        assert_eq!(self.sh("grep /var/lib/kubelet /proc/mounts || true"), "");
        assert_ne!(self.run("systemctl is-active kubelet").stdout.trim(), "active");
        assert!(!self.exists("/var/lib/etcd/member"));
        assert!(!self.exists("/var/lib/kubestrap"));
    }

    /// Identifies the running kubelet and containers; any restart changes it.
    #[track_caller]
    pub fn running_processes(&self) -> String {
        self.sh("systemctl show -p MainPID kubelet; ctr -n k8s.io tasks list | sort")
    }

    /// Cuts the power. The disk stays, and so does everything in the page cache.
    pub fn power_off(&self) {
        self.lab.control("off", &[self.name()]);
    }

    pub fn power_on(&self) {
        self.lab.control("boot", &[self.name()]);
    }

    /// Cuts the power, and boots with the addresses of another number.
    pub fn reboot_as(mut self, number: u8) -> Self {
        self.power_off();
        self.lab.control("boot", &[self.name(), &number.to_string()]);
        self.spec.number = number;
        self
    }

    /// Removes the host and its disk, which frees its name and number.
    pub fn destroy(self) {
        self.lab.control("down", &[self.name()]);
    }

    /// Limits the host, and commands run on it, to a percentage of one core; 0 lifts the limit.
    pub fn throttle(&self, percent: u32) {
        self.lab.control("throttle", &[self.name(), &percent.to_string()]);
    }

    /// Replaces `kubeadm`, `kubectl` or `kubelet`, as its package would, restarting nothing.
    pub fn install(&self, program: &str, kubernetes: Kubernetes) {
        self.lab.control("use", &[self.name(), kubernetes.minor(), program]);
    }

    /// Gives the host Helm 3 or Helm 4.
    pub fn install_helm(&self, major: u8) {
        self.lab.control("helm", &[self.name(), &major.to_string()]);
    }

    pub(super) fn install_kubestrap(&self) {
        let path = env::var_os("LAB_KUBESTRAP").unwrap_or(env!("CARGO_BIN_EXE_kubestrap").into());
        let binary = File::open(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let line = "install /dev/stdin /usr/local/bin/kubestrap";
        let output = self.shell(line).stdin(binary).output();
        Outcome::new(self.describe(line), output.expect("the host is on")).succeeds();
    }

    /// `timeout` also makes the line a process group of its own, led by its parent.
    pub(super) fn shell(&self, line: &str) -> Command {
        let mut command = Command::new(&self.enter);
        command
            .args(["timeout", "--verbose", "--kill-after=10", COMMAND_LIMIT])
            .args(["bash", "-e", "-o", "pipefail", "-c", line])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(super) fn describe(&self, line: &str) -> String {
        format!("{}# {line}", self.name())
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).expect("no NUL byte").into_owned()
}
