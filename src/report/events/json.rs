//! Events for programs: JSON lines on standard error, and one document on standard output at the end.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::pace::Pace;
use super::{Event, Sink, console};
use crate::report::error::Report;
use crate::report::interrupt::Interrupt;
use crate::report::result::{PhaseError, PhaseTime, ResultDocument, Warning};

#[derive(Default)]
pub struct JsonSink {
    verbose: bool,
    phase: RefCell<Option<String>>,
    pace: Pace,
    result: RefCell<ResultDocument<Value>>,
    stdout: console::Stdout,
}

impl JsonSink {
    pub fn new(command: &str, verbose: bool) -> Self {
        let result = ResultDocument { command: command.to_owned(), ..Default::default() };
        Self { verbose, result: result.into(), ..Self::default() }
    }

    fn line(&self, event: &str, fields: Value) {
        let time = format!("{:.3}", jiff::Timestamp::now());
        let mut line = json!({"event": event, "time": time, "phase": *self.phase.borrow()});
        if let (Value::Object(line), Value::Object(fields)) = (&mut line, fields) {
            line.extend(fields);
        }
        console::say(&line.to_string());
    }

    fn end(&self, failure: Option<Report>, has_changed: bool) {
        let mut result = self.result.borrow_mut();
        result.ok = failure.is_none();
        result.changed = has_changed;
        if let Some(report) = failure {
            self.line("error", json!(report));
            result.error = Some(PhaseError { report, phase: self.phase.take() });
        }
        self.stdout.print(&format!("{:#}", json!(*result)));
    }
}

impl Sink for JsonSink {
    fn emit(&self, event: Event) {
        match event {
            Event::DryRunStarted { directory } => {
                let mut result = self.result.borrow_mut();
                result.dry_run = true;
                result.dry_run_directory = Some(directory);
            }
            Event::PhaseStarted { phase } => {
                self.phase.replace(Some(phase));
                self.line("phase-started", json!({}));
            }
            Event::PhaseFinished { phase, took } => {
                let seconds = (took.as_secs_f64() * 1000.0).round() / 1000.0;
                self.line("phase-finished", json!({"seconds": seconds}));
                self.result.borrow_mut().phases.push(PhaseTime { name: phase, seconds });
                self.phase.take();
            }
            Event::PhaseSkipped { phase, reason } => {
                self.line("phase-skipped", json!({"phase": phase, "message": reason}))
            }
            Event::Step(message) => self.line("step", json!({"message": message})),
            Event::Detail(message) if self.verbose => {
                self.line("detail", json!({"message": message}))
            }
            Event::Waiting { what, seen, elapsed } if self.pace.is_due(&seen, elapsed) => {
                self.line(
                    "waiting",
                    json!({"for": what, "message": seen, "seconds": elapsed.as_secs()}),
                );
            }
            Event::FromHost { host, line } => {
                self.line("host", json!({"host": host, "line": line}))
            }
            Event::Detail(_) | Event::Waiting { .. } | Event::HostDone(_) => {}
            Event::Note(message) => self.line("note", json!({"message": message})),
            Event::Warning { code, message } => {
                let warning = Warning { code, message };
                self.line("warning", json!(warning));
                self.result.borrow_mut().warnings.push(warning);
            }
            Event::Output(text) => {
                let line = text.strip_suffix('\n').unwrap_or(&text);
                self.result.borrow_mut().text.extend([line, "\n"]);
            }
            Event::Result(fields) => self.result.borrow_mut().fields = Some(fields),
            Event::Ended { failure, has_changed } => self.end(failure, has_changed),
        }
    }

    fn has_lost_output(&self) -> bool {
        self.stdout.has_failed()
    }

    fn confirm(&self, question: &str, interrupt: &Interrupt) -> bool {
        self.line("question", json!({"message": question}));
        console::read_yes(interrupt)
    }
}
