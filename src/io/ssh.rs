//! Running commands as root on other hosts, through the system's `ssh` with the operator's own
//! settings and host-key checks.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::config::InventoryHost;
use crate::report::error::{Code, Failure};

/// Whatever comes before this line is from the login shell's start-up files.
const START: &str = "--- kubestrap ---\n";
const AS_ROOT: &str = r#"echo; echo "--- kubestrap ---"; if [ "$(id -u)" = 0 ]; then exec "$@"; fi; exec sudo -n -- "$@""#;
/// ssh's own exit status, after which nobody knows how the command ended.
const CONNECTION_FAILED: i32 = 255;
const OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=4",
    "ServerAliveCountMax=4",
    "ControlMaster=auto",
    // A run that is killed leaves its connections open for no longer than this.
    "ControlPersist=15",
    "RemoteCommand=none",
];

/// Shares one connection to each host between commands.
pub struct Ssh {
    /// In /tmp, since a socket's path has to be short.
    sockets: TempDir,
    is_local: bool,
}

/// It ends when it is dropped, or when this process does.
pub struct Tunnel {
    pub port: u16,
    _ssh: Child,
}

pub enum Input {
    Bytes(Vec<u8>),
    File(File),
}

pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    /// The lines of standard error that the caller did not take.
    pub stderr: Vec<String>,
}

/// Why a command did not get to run, or its end is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessProblem {
    Unreachable,
    UnknownHostKey,
    ChangedHostKey,
    LoginRefused,
    SudoRefused,
}

impl Ssh {
    pub fn new() -> Result<Self> {
        let sockets = tempfile::Builder::new().prefix("kubestrap-ssh-").tempdir_in("/tmp");
        Ok(Self {
            sockets: sockets.context("cannot make a directory for ssh's sockets in /tmp")?,
            is_local: false,
        })
    }

    /// Runs every command on this machine, in the same way but without ssh.
    pub fn local() -> Result<Self> {
        Ok(Self { is_local: true, ..Self::new()? })
    }

    /// `take` gets each line of standard error as it comes, and returns whether it was of use.
    pub async fn run(
        &self,
        host: &InventoryHost,
        words: &[String],
        input: Input,
        take: impl FnMut(&str) -> bool,
    ) -> Result<Output> {
        let (stdin, bytes) = match input {
            Input::Bytes(bytes) => (Stdio::piped(), bytes),
            Input::File(file) => (file.into(), Vec::new()),
        };
        let mut child = self.spawn(host, words, stdin)?;
        let pipe = child.stdin.take();
        let feed = async {
            if let Some(mut pipe) = pipe {
                // A command that fails early reads nothing, and says why.
                let _ = pipe.write_all(&bytes).await;
            }
        };
        tokio::join!(feed, finish(child, take)).1
    }

    /// Like [`Self::run`], with a line on standard input at each `interval`. The lines come from a
    /// thread, so they go on while the caller waits for a person's answer, and end with the future.
    pub async fn run_with_heartbeat(
        &self,
        host: &InventoryHost,
        words: &[String],
        interval: Duration,
        end: impl Future<Output = ()>,
        take: impl FnMut(&str) -> bool,
    ) -> Result<Output> {
        let (reader, mut writer) = std::io::pipe().context("cannot make a pipe")?;
        let child = self.spawn(host, words, reader.into())?;
        let (stop, stopped) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            let is_due = || {
                stopped.recv_timeout(interval) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            };
            while is_due() && writer.write_all(b"\n").is_ok() {}
        });
        let mut output = Box::pin(finish(child, take));
        tokio::select! {
            output = &mut output => return output,
            () = end => drop(stop),
        }
        output.await
    }

    /// Forwards a port on this machine's loopback to `target`, as `host` reaches it. That has a
    /// connection of its own, since a shared one would keep the port open after this process.
    pub async fn forward(&self, host: &InventoryHost, target: &str) -> Result<Tunnel> {
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let options = [
            "-oControlPath=none",
            "-oExitOnForwardFailure=yes",
            "-L",
            &format!("127.0.0.1:{port}:{target}"),
        ];
        let mut child = self.spawn_with(&options, host, &["cat".to_owned()], Stdio::piped())?;
        let mut lines =
            BufReader::new(child.stdout.as_mut().context("ssh has no standard output")?).lines();
        while let Some(line) = lines.next_line().await? {
            if line == START.trim_end() {
                return Ok(Tunnel { port, _ssh: child });
            }
        }
        anyhow::bail!(
            "ssh cannot forward a port: {}",
            finish(child, |_| false).await?.stderr.join(" ")
        )
    }

    fn spawn(&self, host: &InventoryHost, words: &[String], stdin: Stdio) -> Result<Child> {
        self.spawn_with(&[], host, words, stdin)
    }

    /// Of two values for one option, ssh takes the first.
    fn spawn_with(
        &self,
        options: &[&str],
        host: &InventoryHost,
        words: &[String],
        stdin: Stdio,
    ) -> Result<Child> {
        let mut command = Command::new(if self.is_local { "sh" } else { "ssh" });
        if self.is_local {
            // As on another host, it runs to its end whatever happens to this process.
            command.args(["-c", AS_ROOT, "sh"]).args(words).process_group(0);
        } else {
            command.args(options).kill_on_drop(true);
            command.args(arguments(host, &self.sockets.path().to_string_lossy(), words)?);
        }
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Failure::new(Code::Preflight, "there is no `ssh` on the PATH")
                    .next_step("install OpenSSH's client")
                    .into())
            }
            child => child.context("cannot run ssh"),
        }
    }
}

fn arguments(host: &InventoryHost, sockets: &str, words: &[String]) -> Result<Vec<String>> {
    let mut arguments = vec!["-T".to_owned(), format!("-oControlPath={sockets}/%C")];
    arguments.extend(OPTIONS.map(|option| format!("-o{option}")));
    for (flag, value) in [
        ("-l", host.user.clone()),
        ("-p", host.port.map(|port| port.to_string())),
        ("-i", host.identity_file.as_ref().map(|path| path.display().to_string())),
        ("-J", host.jump_host.clone()),
    ] {
        arguments.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
    }
    // The login shell reads the command again.
    let line = ["sh", "-c", AS_ROOT, "sh"].into_iter().chain(words.iter().map(String::as_str));
    arguments.extend(["--".to_owned(), host.address.clone(), shlex::try_join(line)?]);
    Ok(arguments)
}

async fn finish(mut child: Child, mut take: impl FnMut(&str) -> bool) -> Result<Output> {
    let mut out = child.stdout.take().context("ssh has no standard output")?;
    let mut lines =
        BufReader::new(child.stderr.take().context("ssh has no standard error")?).split(b'\n');
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let read_lines = async {
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line).trim().to_owned();
            if !line.is_empty() && !take(&line) {
                stderr.push(line);
            }
        }
        Ok(())
    };
    let (_, (), status) = tokio::try_join!(out.read_to_end(&mut stdout), read_lines, child.wait())?;
    let stdout = String::from_utf8_lossy(&stdout);
    let stdout = stdout.split_once(START).map_or("", |(_, own)| own).to_owned();
    Ok(Output { status: status.code(), stdout, stderr })
}

impl Output {
    pub fn access_problem(&self) -> Option<AccessProblem> {
        let says = |text: &str| self.stderr.iter().any(|line| line.contains(text));
        match self.status {
            Some(0) => None,
            Some(CONNECTION_FAILED) if says("IDENTIFICATION HAS CHANGED") => {
                Some(AccessProblem::ChangedHostKey)
            }
            Some(CONNECTION_FAILED) if says("Host key verification failed") => {
                Some(AccessProblem::UnknownHostKey)
            }
            Some(CONNECTION_FAILED) if says("Permission denied (") => {
                Some(AccessProblem::LoginRefused)
            }
            Some(CONNECTION_FAILED) | None => Some(AccessProblem::Unreachable),
            _ if self.stdout.is_empty() && (says("sudo:") || says("sudoers")) => {
                Some(AccessProblem::SudoRefused)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_reach_the_remote_command_as_they_are() {
        let words = ["printf", "%s|", "a b", "$(false)", "'; exit 7", "*"].map(String::from);
        let host = InventoryHost { address: "host".to_owned(), ..InventoryHost::default() };
        let mut arguments = arguments(&host, "/tmp/sockets", &words).unwrap();
        let line = arguments.pop().unwrap();
        assert!(arguments.ends_with(&["--".to_owned(), "host".to_owned()]));
        assert_eq!(shlex::split(&line).unwrap()[4..], words);
    }

    #[test]
    fn ssh_and_sudo_are_understood() {
        for (status, line, expected) in [
            (
                255,
                "ssh: connect to host h port 22: No route to host",
                Some(AccessProblem::Unreachable),
            ),
            (255, "Host key verification failed.", Some(AccessProblem::UnknownHostKey)),
            (
                255,
                "@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @",
                Some(AccessProblem::ChangedHostKey),
            ),
            (255, "me@h: Permission denied (publickey).", Some(AccessProblem::LoginRefused)),
            (1, "sudo: a password is required", Some(AccessProblem::SudoRefused)),
            (0, "sudo: unable to resolve host h", None),
            (1, "cat: no such file", None),
        ] {
            let output = Output {
                status: Some(status),
                stdout: String::new(),
                stderr: vec![line.to_owned()],
            };
            assert_eq!(output.access_problem(), expected, "{line}");
        }
    }
}
