//! The process's three streams, as every sink uses them.

use std::cell::OnceCell;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::report::interrupt::Interrupt;

/// A script's answer is in the pipe from the start. One that never comes must not hang the run.
const PIPED_ANSWER: Duration = Duration::from_secs(2);
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// A reader that went away (`| head`, a dropped SSH session) must not stop work on a node halfway.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn say(line: &str) {
    to_stderr(&format!("{line}\n"));
}

/// Remembers a failed write, since a script would take the missing result for a success.
#[derive(Default)]
pub struct Stdout(OnceCell<io::Error>);

impl Stdout {
    pub fn print(&self, text: &str) {
        let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
        if let Err(error) = io::stdout().write_all(line.as_bytes())
            && error.kind() != io::ErrorKind::BrokenPipe
            && self.0.get().is_none()
        {
            say(&format!(
                "error: cannot write to standard output: {}",
                self.0.get_or_init(|| error)
            ));
        }
    }

    pub fn has_failed(&self) -> bool {
        self.0.get().is_some()
    }
}

pub fn indent(message: &str) -> String {
    message.trim_end().replace('\n', "\n  ")
}

pub fn ask(question: &str, interrupt: &Interrupt) -> bool {
    to_stderr(&format!("{question} [y/N] "));
    let is_yes = read_yes(interrupt);
    if !io::stdin().is_terminal() || interrupt.is_received() {
        say("");
    }
    is_yes
}

pub fn read_yes(interrupt: &Interrupt) -> bool {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(io::stdin().lines().next()));
    let (asked, is_terminal) = (Instant::now(), io::stdin().is_terminal());
    let keeps_waiting =
        || !interrupt.is_received() && (is_terminal || asked.elapsed() < PIPED_ANSWER);
    let answer = loop {
        match receiver.recv_timeout(SIGNAL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) if keeps_waiting() => {}
            answer => break answer.ok(),
        }
    };
    let answer = answer.flatten().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
