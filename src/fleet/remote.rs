//! Running kubestrap on the hosts, and getting it there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::cluster::operation_lease::HOLDER_VARIABLE;
use crate::config::{Inventory, InventoryHost};
use crate::io::host::{Host, architecture_of};
use crate::io::input;
use crate::io::ssh::{AccessProblem, Input, Output, Ssh};
use crate::report::error::{Code, Failure, Report};
use crate::report::events::{Event, Events};

pub const INSTALLED: &str = "/usr/local/bin/kubestrap";
/// It answers the survey, and takes the other's place only once the plan is accepted.
pub const UPLOADED: &str = "/usr/local/bin/.kubestrap-upload";
/// sudo's own may lack /usr/local/bin.
const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Or else each dry run would leave a new one in /tmp.
const DRY_RUN_DIRECTORY: &str = "KUBESTRAP_DRYRUN_DIR=/run/kubestrap-apply/dry-run";
const UPLOADS_AT_ONCE: usize = 5;
const DOES_NOT_RUN: i32 = 86;
const STATIC_BUILD: &str = "build a static kubestrap for it as in docs/installing.md, and name that under `binaries` in the Inventory";

/// Arguments: the digests of our programs, then the places to look. Prints the place or `none`.
const FIND_PROGRAM: &str = r#"digests=$1; shift
for it in "$@"; do
    if [ -x "$it" ] && case "$digests" in *"$(sha256sum <"$it" | cut -c1-64)"*) ;; *) false ;; esac; then
        echo "$it"; exec "$it" node status --timeout 10s --output json
    fi
done
echo none; uname -m"#;
/// Arguments: the place, and the digest.
const RECEIVE_PROGRAM: &str = r#"set -e; part=$1.$$; trap 'rm -f "$part"' EXIT
mkdir -p "${1%/*}"; cat >"$part"
[ "$(sha256sum <"$part" | cut -c1-64)" = "$2" ] || { echo "it arrived damaged" >&2; exit 1; }
chmod 755 "$part"; "$part" version >/dev/null || exit 86
mv -f "$part" "$1""#;

pub struct Remote {
    pub ssh: Ssh,
    pub events: Events,
    /// This operation's name in the cluster's Lease.
    pub holder: String,
    local: Host,
    /// With their SHA-256, by architecture.
    programs: BTreeMap<String, (PathBuf, String)>,
    pub uploads: Semaphore,
}

/// A host that could not be reached, as opposed to one that refused.
#[derive(Debug)]
pub struct Unreachable(String);

impl std::fmt::Display for Unreachable {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl Remote {
    /// `command` is the one that others are told of while it holds the cluster.
    pub fn new(local: &Host, inventory: &Inventory, command: &str) -> Result<Self> {
        let mut paths = inventory.binaries.clone();
        paths.entry(local.architecture()).or_insert(std::env::current_exe()?);
        let mut programs = BTreeMap::new();
        for (architecture, path) in paths {
            programs.insert(architecture, (path.clone(), local.sha256(&path)?));
        }
        let user = std::env::var("USER").unwrap_or("an unknown user".to_owned());
        let since = jiff::Timestamp::now();
        Ok(Self {
            ssh: Ssh::new()?,
            events: local.events().clone(),
            holder: format!(
                "`{command}` by {user} on {}, process {}, since {since:.0}",
                local.hostname(),
                std::process::id()
            ),
            local: local.clone(),
            programs,
            uploads: Semaphore::new(UPLOADS_AT_ONCE),
        })
    }

    /// For a cluster whose only host in reach is this machine.
    pub fn of_this_machine(local: &Host, command: &str) -> Result<Self> {
        Ok(Self { ssh: Ssh::local()?, ..Self::new(local, &Inventory::default(), command)? })
    }

    /// The Lease's holder may be running from the upload, so that is renamed and not copied.
    pub async fn install(&self, host: &InventoryHost) -> Result<()> {
        self.events.changes().note();
        self.text(host, &script(r#"mv -f "$1" "$2""#, &[UPLOADED, INSTALLED]), Vec::new())
            .await
            .map(drop)
    }

    /// Where our kubestrap is on `host`, and what its `node status` says. It is uploaded if need be.
    pub async fn status<T: DeserializeOwned>(&self, host: &InventoryHost) -> Result<(String, T)> {
        let digests: Vec<_> = self.programs.values().map(|(_, digest)| digest.as_str()).collect();
        let find = script(FIND_PROGRAM, &[&digests.join(" "), INSTALLED, UPLOADED]);
        let mut output = self
            .ssh
            .run(host, &find, Input::Bytes(Vec::new()), |line| line.starts_with('{'))
            .await?;
        if let Some(machine) = output.stdout.strip_prefix("none\n") {
            self.upload(host, architecture_of(machine.trim())).await?;
            output = self
                .ssh
                .run(host, &find, Input::Bytes(Vec::new()), |line| line.starts_with('{'))
                .await?;
        }
        let (program, document) = output.stdout.split_once('\n').unwrap_or_default();
        let status = serde_json::from_value(result_of(&output, document)?);
        Ok((program.to_owned(), status.context("its `node status` cannot be understood")?))
    }

    async fn upload(&self, host: &InventoryHost, architecture: &str) -> Result<()> {
        let Some((path, digest)) = self.programs.get(architecture) else {
            let message = format!(
                "its architecture is {architecture}, and this kubestrap is for {}",
                self.local.architecture()
            );
            bail!(Failure::new(Code::Preflight, message).next_step(STATIC_BUILD));
        };
        let _permit = self.uploads.acquire().await?;
        self.progress(host, "uploading kubestrap");
        let words = script(RECEIVE_PROGRAM, &[UPLOADED, digest]);
        let output =
            self.ssh.run(host, &words, Input::File(self.local.open(path)?), |_| false).await?;
        if output.status == Some(DOES_NOT_RUN) {
            let message =
                format!("{} does not run there: {}", path.display(), output.stderr.join(" "));
            bail!(Failure::new(Code::Preflight, message).next_step(STATIC_BUILD));
        }
        stdout_of(output).map(drop).context("cannot upload kubestrap")
    }

    /// The words that run `program` as a step of this operation.
    pub fn words(&self, program: &str, arguments: &[impl AsRef<str>]) -> Vec<String> {
        let start = [
            "env".to_owned(),
            PATH.to_owned(),
            DRY_RUN_DIRECTORY.to_owned(),
            format!("{HOLDER_VARIABLE}={}", self.holder),
            program.to_owned(),
        ];
        start.into_iter().chain(arguments.iter().map(|it| it.as_ref().to_owned())).collect()
    }

    /// For a command that has no JSON result.
    pub async fn text(
        &self,
        host: &InventoryHost,
        words: &[String],
        input: Vec<u8>,
    ) -> Result<String> {
        stdout_of(self.ssh.run(host, words, Input::Bytes(input), |_| false).await?)
    }

    /// Runs a command with `-o json` and returns its result. Its events are shown under `shown_as`, if given.
    pub async fn json(
        &self,
        host: &InventoryHost,
        words: Vec<String>,
        input: String,
        shown_as: Option<&InventoryHost>,
    ) -> Result<Value> {
        self.json_from(host, words, Input::Bytes(input.into_bytes()), shown_as).await
    }

    pub async fn json_from(
        &self,
        host: &InventoryHost,
        mut words: Vec<String>,
        input: Input,
        shown_as: Option<&InventoryHost>,
    ) -> Result<Value> {
        words.push("--output=json".to_owned());
        let take = |line: &str| {
            let event = serde_json::from_str::<Value>(line).ok().filter(Value::is_object);
            if let (Some(event), Some(host)) = (&event, shown_as) {
                self.pass_on(host, event);
            }
            event.is_some()
        };
        let output = self.ssh.run(host, &words, input, take).await?;
        // After a lost connection, nobody knows.
        let document: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        if shown_as.is_some() && document["changed"] != false {
            self.events.changes().note();
        }
        result_of(&output, &output.stdout)
    }

    pub fn progress(&self, host: &InventoryHost, message: &str) {
        self.pass_on(host, &serde_json::json!({"event": "step", "message": message}));
    }

    pub fn pass_on(&self, host: &InventoryHost, event: &Value) {
        let text = |field: &str| event[field].as_str().unwrap_or_default();
        match text("event") {
            // This machine has read the same file.
            "warning" if text("message").starts_with(input::PIPED) => {}
            "warning" => {
                self.events.warn(text("code"), format!("{}: {}", host.address, text("message")))
            }
            // The result has it.
            "error" => {}
            _ => self
                .events
                .emit(Event::FromHost { host: host.address.clone(), line: event.clone() }),
        }
    }
}

pub fn script(text: &str, arguments: &[&str]) -> Vec<String> {
    ["env", PATH, "sh", "-c", text, "sh"]
        .iter()
        .chain(arguments)
        .map(|it| (*it).to_owned())
        .collect()
}

/// The result document of a command that succeeded, or else its error.
pub fn result_of(output: &Output, document: &str) -> Result<Value> {
    let mut result: Value = serde_json::from_str(document).unwrap_or_default();
    if result["ok"] == true {
        return Ok(result);
    }
    let phase = format!("phase {}: ", result["error"]["phase"].as_str().unwrap_or_default());
    let Ok(Report { cause, message, next_step, .. }) =
        serde_json::from_value(result["error"].take())
    else {
        return Err(failure_of(output));
    };
    let failure = Failure::new(cause, message.strip_prefix(&phase).unwrap_or(&message));
    Err(match next_step {
        Some(step) => failure.next_step(step).into(),
        None => failure.into(),
    })
}

fn stdout_of(output: Output) -> Result<String> {
    if output.status == Some(0) { Ok(output.stdout) } else { Err(failure_of(&output)) }
}

fn failure_of(output: &Output) -> anyhow::Error {
    let said = output.stderr.last().map_or("no reason is given", String::as_str);
    let (message, step) = match output.access_problem() {
        None => {
            return anyhow::anyhow!(
                "{}",
                Some(output.stderr.join("\n"))
                    .filter(|it| !it.is_empty())
                    .unwrap_or(said.to_owned())
            );
        }
        Some(AccessProblem::Unreachable) => {
            return anyhow::Error::msg(Unreachable(format!("ssh cannot reach it: {said}")));
        }
        Some(AccessProblem::UnknownHostKey) => (
            "its host key is unknown".to_owned(),
            "log in once with ssh, and accept the key after checking it",
        ),
        Some(AccessProblem::ChangedHostKey) => (
            "its host key has changed".to_owned(),
            "find out why; if the host was installed anew, remove the old key with `ssh-keygen -R`",
        ),
        Some(AccessProblem::LoginRefused) => (
            format!("ssh cannot log in: {said}"),
            "check `user` and `identityFile`, or your ssh agent",
        ),
        Some(AccessProblem::SudoRefused) => (
            format!("its user cannot become root: {said}"),
            "log in as root, or let that user run sudo without a password",
        ),
    };
    Failure::new(Code::Preflight, message).next_step(step).into()
}
