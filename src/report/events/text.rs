//! Events as plain lines, for logs and pipes.

use std::cell::{Cell, RefCell};

use super::console::{self, indent, say};
use super::pace::Pace;
use super::{Event, Sink, message_in};
use crate::report::interrupt::Interrupt;

#[derive(Default)]
pub struct TextSink {
    verbose: bool,
    dry_run: Cell<bool>,
    phase: RefCell<Option<String>>,
    pace: Pace,
    stdout: console::Stdout,
}

impl TextSink {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, ..Self::default() }
    }

    fn progress(&self, message: &str) {
        let phase = self.phase.borrow().as_ref().map(|phase| format!("[{phase}] "));
        let prefix = if self.dry_run.get() { "(dry run) " } else { "" };
        say(&format!("{}{prefix}{}", phase.unwrap_or_default(), indent(message)));
    }
}

impl Sink for TextSink {
    fn emit(&self, event: Event) {
        match event {
            Event::DryRunStarted { .. } => self.dry_run.set(true),
            Event::PhaseStarted { phase } => *self.phase.borrow_mut() = Some(phase),
            Event::PhaseFinished { phase, took } => {
                *self.phase.borrow_mut() = None;
                if self.verbose {
                    say(&format!("[{phase}] took {:.2}s", took.as_secs_f64()));
                }
            }
            Event::PhaseSkipped { phase, reason } if self.verbose => {
                say(&format!("[{phase}] skipped: {reason}"))
            }
            Event::Step(message) => self.progress(&message),
            Event::Detail(message) if self.verbose => self.progress(&message),
            Event::Waiting { what, seen, elapsed } if self.pace.is_due(&seen, elapsed) => {
                self.progress(&format!("waiting for {what}: {seen} ({}s)", elapsed.as_secs()));
            }
            Event::FromHost { host, line } => {
                message_in(&line).inspect(|message| self.progress(&format!("{host}: {message}")));
            }
            Event::Note(message) => say(&format!("note: {}", indent(&message))),
            Event::Warning { message, .. } => say(&format!("warning: {}", indent(&message))),
            Event::Output(text) => self.stdout.print(&text),
            Event::Ended { failure: Some(report), .. } => {
                say(&format!("error: {}", indent(&report.message)));
                report.outcome_text().inspect(|text| say(&format!("outcome: {text}")));
                if let Some(step) = report.next_step {
                    say(&format!("next: {}", indent(&step)));
                }
            }
            Event::PhaseSkipped { .. }
            | Event::Detail(_)
            | Event::Waiting { .. }
            | Event::HostDone(_)
            | Event::Result(_)
            | Event::Ended { failure: None, .. } => {}
        }
    }

    fn has_lost_output(&self) -> bool {
        self.stdout.has_failed()
    }

    fn confirm(&self, question: &str, interrupt: &Interrupt) -> bool {
        console::ask(question, interrupt)
    }
}
