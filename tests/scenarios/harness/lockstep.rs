//! Stopping a command exactly after a line of its progress, with no help from the command.
//!
//! Its standard error is a pipe that holds one write. While a line lies there unread, the command
//! cannot write the next, so it cannot announce, let alone start, another phase.

use std::cell::RefCell;
use std::os::fd::OwnedFd;

use rustix::io::read;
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
    pub fn run_until(&self, is_last: impl Fn(&str) -> bool) -> Result<(), String> {
        let (copy, into_copy) = pipe_with(PipeFlags::CLOEXEC).expect("a pipe");
        let mut buffer = [0; PAGE];
        while tee(&self.progress, &into_copy, PAGE, SpliceFlags::empty()).expect("a peek") > 0 {
            let length = read(&copy, &mut buffer).expect("the copy");
            let line = String::from_utf8_lossy(&buffer[..length]).into_owned();
            if is_last(&line) {
                return Ok(());
            }
            self.stderr.borrow_mut().push_str(&line);
            read(&self.progress, &mut buffer).expect("the line");
        }
        Err(self.stderr.borrow().clone())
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
