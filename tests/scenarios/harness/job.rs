//! A command running in the background on a host.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Output, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::host::Host;
use super::outcome::Outcome;

pub struct Job<'host> {
    host: &'host Host<'host>,
    line: String,
    child: Child,
    /// The job's process group, as the host numbers it. Its leader is `timeout`.
    group: String,
    lines: Receiver<String>,
    stdout: JoinHandle<Vec<u8>>,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl<'host> Job<'host> {
    pub(super) fn start(host: &'host Host<'host>, line: &str, stderr: Stdio) -> Self {
        // The trap lets bash outlive a signal and report how the command took it. Unlike an
        // ignored signal, it is not inherited.
        let announced = format!("trap : INT TERM HUP; echo $PPID; {line}");
        let mut child = host.shell(&announced).stderr(stderr).spawn().expect("the host is on");
        let mut stdout = BufReader::new(child.stdout.take().expect("a piped stdout"));
        let stderr = child.stderr.take().map(BufReader::new);
        let mut group = String::new();
        stdout.read_line(&mut group).expect("the job's first line");
        let (sender, lines) = mpsc::channel();
        Self {
            host,
            line: line.to_owned(),
            child,
            group: group.trim().to_owned(),
            lines,
            stdout: collect(stdout, sender.clone()),
            stderr: stderr.map(|stderr| collect(stderr, sender)),
        }
    }

    /// Waits for the next line, on either stream, that contains `text`; `None` if the job ends first.
    #[must_use]
    pub fn line_with(&self, text: &str) -> Option<String> {
        self.lines().find(|line| line.contains(text))
    }

    /// Each further line, on either stream, as it arrives.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter()
    }

    /// Sends a signal to the job's processes on the host, if any are left. `KILL` ends them all.
    /// Any other spares `timeout`, which would repeat it and then kill a command that takes its
    /// time to end.
    pub fn signal(&self, signal: &str) {
        let group = &self.group;
        self.host.sh(&match signal {
            "KILL" => format!("kill -KILL -- -{group} || ! kill -0 -- -{group}"),
            _ => format!(
                "for pid in $(pgrep -g {group} | grep -vx {group}); do
                   kill -{signal} $pid || ! kill -0 $pid
                 done"
            ),
        });
    }

    #[must_use = "assert on the outcome"]
    pub fn finish(mut self) -> Outcome {
        let output = Output {
            status: self.child.wait().expect("the job's exit status"),
            stdout: self.stdout.join().expect("the job's stdout"),
            stderr: self.stderr.map_or(Vec::new(), |it| it.join().expect("the job's stderr")),
        };
        Outcome::new(self.host.describe(&self.line), output)
    }
}

fn collect(
    mut stream: BufReader<impl Read + Send + 'static>,
    lines: Sender<String>,
) -> JoinHandle<Vec<u8>> {
    thread::spawn(move || {
        let mut all = Vec::new();
        let mut start = 0;
        while stream.read_until(b'\n', &mut all).is_ok_and(|n| n > 0) {
            // Nobody listens once the job has been dropped.
            let _ = lines.send(String::from_utf8_lossy(&all[start..]).trim_end().to_owned());
            start = all.len();
        }
        all
    })
}
