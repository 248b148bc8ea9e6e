//! Events for programs: JSON lines on standard error, and one document on standard output at the end.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::pace::Pace;
use super::{Event, Sink, console};
use crate::report::error::Report;
use crate::report::interrupt::Interrupt;

pub struct JsonSink {
    verbose: bool,
    phase: RefCell<Option<String>>,
    pace: Pace,
    result: RefCell<Value>,
    stdout: console::Stdout,
}

impl JsonSink {
    pub fn new(command: &str, verbose: bool) -> Self {
        let result = json!({"formatVersion": 1, "command": command, "ok": false, "dryRun": false, "dryRunFolder": null, "warnings": [], "phases": [], "text": ""});
        Self {
            verbose,
            phase: RefCell::default(),
            pace: Pace::default(),
            result: result.into(),
            stdout: Default::default(),
        }
    }

    fn line(&self, event: &str, fields: Value) {
        let time = format!("{:.3}", jiff::Timestamp::now());
        let mut line = json!({"event": event, "time": time, "phase": *self.phase.borrow()});
        extend(&mut line, fields);
        console::say(&line.to_string());
    }

    fn append(&self, list: &str, entry: Value) {
        if let Some(list) = self.result.borrow_mut()[list].as_array_mut() {
            list.push(entry);
        }
    }

    fn end(&self, failure: Option<Report>) {
        let mut result = self.result.take();
        result["ok"] = failure.is_none().into();
        if let Some(report) = failure {
            self.line("error", json!(report));
            result["error"] = json!(report);
            result["error"]["phase"] = json!(*self.phase.borrow());
        }
        self.stdout.print(&format!("{result:#}"));
    }
}

impl Sink for JsonSink {
    fn emit(&self, event: Event) {
        match event {
            Event::DryRunStarted => self.result.borrow_mut()["dryRun"] = true.into(),
            Event::PhaseStarted { phase } => {
                self.phase.replace(Some(phase));
                self.line("phase-started", json!({}));
            }
            Event::PhaseFinished { phase, took } => {
                let seconds = (took.as_secs_f64() * 1000.0).round() / 1000.0;
                self.line("phase-finished", json!({"seconds": seconds}));
                self.append("phases", json!({"name": phase, "seconds": seconds}));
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
            Event::Detail(_) | Event::Waiting { .. } => {}
            Event::Note(message) => self.line("note", json!({"message": message})),
            Event::Warning { code, message } => {
                let warning = json!({"code": code, "message": message});
                self.line("warning", warning.clone());
                self.append("warnings", warning);
            }
            Event::Output(text) => {
                if let Value::String(all) = &mut self.result.borrow_mut()["text"] {
                    all.extend([text.strip_suffix('\n').unwrap_or(&text), "\n"]);
                }
            }
            Event::Facts(facts) => extend(&mut self.result.borrow_mut(), facts),
            Event::Ended(failure) => self.end(failure),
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

fn extend(document: &mut Value, fields: Value) {
    if let (Value::Object(document), Value::Object(fields)) = (document, fields) {
        document.extend(fields);
    }
}
