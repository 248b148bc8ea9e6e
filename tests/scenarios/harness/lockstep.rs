//! Stopping a command exactly after a line of its progress, with no help from the command.
//!
//! Its standard error is a pipe that holds one write. While a line lies there unread, the command
//! cannot write the next, so it cannot announce, let alone start, another phase.

use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::{ioctl_fionread, read};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, tee};

use super::host::Host;
use super::job::Job;
use super::outcome::Outcome;

const PAGE: usize = 4096;

pub struct Lockstep<'host> {
    pub job: Job<'host>,
    progress: OwnedFd,
    /// What has been taken from the pipe so far.
    stderr: RefCell<String>,
}

impl Host<'_> {
    pub fn spawn_in_lockstep(&self, line: &str) -> Lockstep<'_> {
        let (progress, stderr) = pipe_with(PipeFlags::DIRECT | PipeFlags::CLOEXEC).expect("a pipe");
        fcntl_setpipe_size(&progress, PAGE).expect("a pipe of one page");
        Lockstep {
            job: Job::start(self, line, stderr.into()),
            progress,
            stderr: RefCell::default(),
        }
    }
}

impl Host<'_> {
    /// Kills a kubestrap command early in `phase`, or has the power fail there.
    #[track_caller]
    pub fn interrupt_in(&self, command: &str, phase: &str, cuts_power: bool) {
        let run = self.spawn_in_lockstep(&format!("{command} -o json"));
        let is_next =
            |line: &str| line.contains("phase-started") && line.contains(&format!("\"{phase}\""));
        run.run_until(is_next)
            .unwrap_or_else(|said| panic!("`{command}` never got to {phase}:\n{said}"));
        if cuts_power {
            self.power_off();
        } else {
            run.job.signal("KILL");
        }
        assert_ne!(run.finish().code, Some(0));
        if cuts_power {
            self.power_on();
        }
    }
}

impl Lockstep<'_> {
    /// Lets the command run until it has written a line that `is_last` accepts, and holds it there.
    /// If it ends first, the error is all that it wrote.
    pub fn run_until(&self, mut is_last: impl FnMut(&str) -> bool) -> Result<(), String> {
        while let Some(line) = self.peek() {
            if is_last(&line) {
                return Ok(());
            }
            self.consume(&line);
        }
        Err(self.stderr.borrow().clone())
    }

    /// The same, but returns after `limit` at the latest.
    pub fn run_for(&self, limit: Duration, is_last: impl Fn(&str) -> bool) {
        let started = Instant::now();
        while started.elapsed() < limit {
            if ioctl_fionread(&self.progress).expect("the pipe's content") == 0 {
                thread::sleep(Duration::from_millis(2));
            } else if let Some(line) = self.peek().filter(|line| !is_last(line)) {
                self.consume(&line);
            } else {
                return;
            }
        }
    }

    /// Waits for the next line, and leaves it in the pipe.
    fn peek(&self) -> Option<String> {
        let (copy, into_copy) = pipe_with(PipeFlags::CLOEXEC).expect("a pipe");
        let copied = tee(&self.progress, &into_copy, PAGE, SpliceFlags::empty()).expect("a peek");
        (copied > 0).then(|| {
            let mut buffer = [0; PAGE];
            let length = read(&copy, &mut buffer).expect("the copy");
            String::from_utf8_lossy(&buffer[..length]).into_owned()
        })
    }

    fn consume(&self, line: &str) {
        read(&self.progress, &mut [0; PAGE]).expect("the line");
        self.stderr.borrow_mut().push_str(line);
    }

    /// Lets the command run to its end. The outcome has all of its standard error.
    #[must_use = "assert on the outcome"]
    pub fn finish(self) -> Outcome {
        let _ = self.run_until(|_| false);
        let mut outcome = self.job.finish();
        outcome.stderr = self.stderr.into_inner();
        outcome
    }
}
