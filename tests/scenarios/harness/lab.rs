//! One scenario's hold on the lab.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{array, env, thread};

use super::host::Host;
use super::outcome::Outcome;
use super::spec::HostSpec;

const LAB_PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");

/// Only one of a `LAB_NAME` exists at a time. Its hosts are destroyed when it is dropped, or when
/// the test process dies.
pub struct Lab {
    guardian: Child,
    /// The guardian destroys the hosts once every copy of this is closed.
    lifeline: Option<PipeWriter>,
}

impl Lab {
    /// Waits until no other scenario has the lab.
    pub fn acquire() -> Self {
        let (watched, lifeline) = io::pipe().expect("a pipe");
        let mut guardian = lab_command("guard")
            .arg(scenario_label())
            .stdin(watched)
            .stdout(Stdio::piped())
            // Out of reach of a signal sent to the test's process group.
            .process_group(0)
            .spawn()
            .expect("the lab needs python3");
        let mut answer = String::new();
        BufReader::new(guardian.stdout.take().expect("a piped stdout"))
            .read_line(&mut answer)
            .expect("the guardian's answer");
        let lab = Self { guardian, lifeline: Some(lifeline) };
        assert_eq!(answer, "ready\n", "the lab did not start");
        lab
    }

    /// Boots default hosts, numbered from 10.
    pub fn hosts<const N: usize>(&self, names: [&str; N]) -> [Host<'_>; N] {
        self.hosts_with(names, |spec| spec)
    }

    /// Boots hosts numbered from 10, all adjusted in the same way.
    pub fn hosts_with<const N: usize>(
        &self,
        names: [&str; N],
        adjust: impl Fn(HostSpec) -> HostSpec,
    ) -> [Host<'_>; N] {
        self.boot(array::from_fn(|i| adjust(HostSpec::new(names[i], 10 + i as u8))))
    }

    /// Boots default hosts for a further cluster, numbered from `first`.
    pub fn hosts_from<const N: usize>(&self, first: u8, names: [&str; N]) -> [Host<'_>; N] {
        self.boot(array::from_fn(|i| HostSpec::new(names[i], first + i as u8)))
    }

    /// Runs stories that spend their time waiting, each with hosts of its own.
    pub fn side_by_side(stories: &[fn(&Lab)]) {
        let lab = &Self::acquire();
        thread::scope(|scope| {
            stories.iter().for_each(|story| drop(scope.spawn(move || story(lab))))
        });
    }

    fn boot<const N: usize>(&self, specs: [HostSpec; N]) -> [Host<'_>; N] {
        thread::scope(|scope| {
            specs
                .map(|spec| scope.spawn(|| self.host(spec)))
                .map(|boot| boot.join().expect("the host boots"))
        })
    }

    /// Boots one host, with kubestrap installed.
    pub fn host(&self, spec: HostSpec) -> Host<'_> {
        let enter = self.control("up", &spec.arguments());
        let host = Host::new(self, spec, enter.trim().into());
        host.install_kubestrap();
        host
    }

    #[track_caller]
    pub(super) fn control(&self, verb: &str, arguments: &[impl AsRef<str>]) -> String {
        let lifeline = self.lifeline.as_ref().expect("open until dropped");
        let output = lab_command(verb)
            .args(arguments.iter().map(AsRef::as_ref))
            // Should the test be killed, the guardian then waits for this command to end first.
            .stdin(lifeline.try_clone().expect("a copy of the pipe"))
            .output()
            .expect("the lab needs python3");
        Outcome::new(format!("lab {verb}"), output).succeeds().stdout
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let passed = !thread::panicking();
        if let Some(mut lifeline) = self.lifeline.take().filter(|_| passed) {
            // A dead guardian shows in its exit status below.
            let _ = lifeline.write_all(b"passed\n");
        }
        let cleaned_up = self.guardian.wait().is_ok_and(|status| status.success());
        assert!(cleaned_up || !passed, "the lab was not cleaned up");
    }
}

fn lab_command(verb: &str) -> Command {
    let mut command = Command::new(LAB_PROGRAM);
    let name = env::var("LAB_NAME").unwrap_or("scenarios".to_owned());
    command.args(["--name", &name, verb]);
    command
}

/// The test's name, which libtest gives its thread, in the form the lab takes.
fn scenario_label() -> String {
    let thread = thread::current();
    let name = thread.name().unwrap_or("scenario").replace("::", "-");
    name.replace('_', "-").chars().take(40).collect()
}
