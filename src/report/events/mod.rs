//! What a run has to say. Code emits events; a [`Sink`] decides how they look.

mod console;
mod json;
mod layout;
mod pace;
mod terminal;
mod text;

use std::cell::{Ref, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use crate::report::changes::Changes;
use crate::report::error::Report;
use crate::report::interrupt::Interrupt;
use crate::report::redaction::Secrets;
use crate::report::result::CommandResult;
pub use json::JsonSink;
pub use terminal::TerminalSink;
pub use text::TextSink;

#[derive(Debug)]
pub enum Event {
    /// From here on, steps are only shown.
    DryRunStarted {
        directory: String,
    },
    PhaseStarted {
        phase: String,
    },
    PhaseFinished {
        phase: String,
        took: Duration,
    },
    PhaseSkipped {
        phase: String,
        reason: String,
    },
    /// Something was done or decided.
    Step(String),
    /// Shown only on request.
    Detail(String),
    /// Sent on every poll of a wait; sinks thin these out.
    Waiting {
        what: String,
        seen: String,
        elapsed: Duration,
    },
    /// One of the JSON lines of a command that runs on another host.
    FromHost {
        host: String,
        line: serde_json::Value,
    },
    /// Nothing runs on that host any more.
    HostDone(String),
    Note(String),
    Warning {
        code: String,
        message: String,
    },
    /// What the command was run for. The only event that goes to standard output.
    Output(String),
    /// The same for programs: fields of the result document.
    Result(serde_json::Value),
    /// The last event.
    Ended {
        failure: Option<Report>,
        has_changed: bool,
    },
}

impl Event {
    fn hide(&mut self, secrets: &Secrets) {
        match self {
            Self::Step(text)
            | Self::Detail(text)
            | Self::Note(text)
            | Self::Output(text)
            | Self::Warning { message: text, .. }
            | Self::PhaseSkipped { reason: text, .. } => secrets.hide_in(text),
            Self::Waiting { what, seen, .. } => {
                [what, seen].into_iter().for_each(|it| secrets.hide_in(it))
            }
            Self::Result(fields) | Self::FromHost { line: fields, .. } => {
                secrets.hide_in_all(fields)
            }
            Self::Ended { failure: Some(Report { message, next_step, .. }), .. } => {
                next_step.iter_mut().chain([message]).for_each(|it| secrets.hide_in(it));
            }
            Self::DryRunStarted { .. }
            | Self::HostDone(_)
            | Self::PhaseStarted { .. }
            | Self::PhaseFinished { .. }
            | Self::Ended { failure: None, .. } => {}
        }
    }
}

/// What a JSON line tells people, if anything.
fn message_in(line: &serde_json::Value) -> Option<String> {
    let message = line["message"].as_str()?;
    match line["event"].as_str()? {
        "step" | "note" => Some(message.to_owned()),
        "waiting" => Some(format!("waiting for {}: {message}", line["for"].as_str()?)),
        _ => None,
    }
}

pub trait Sink {
    fn emit(&self, event: Event);

    /// The columns of standard output, if a person reads it on a terminal.
    fn output_width(&self) -> Option<usize> {
        None
    }

    fn has_lost_output(&self) -> bool {
        false
    }

    /// Asks a yes-or-no question.
    fn confirm(&self, question: &str, interrupt: &Interrupt) -> bool;
}

/// A cheap handle on the run: its sink, its signals, and what it has changed.
#[derive(Clone)]
pub struct Events {
    sink: Rc<dyn Sink>,
    interrupt: Rc<Interrupt>,
    changes: Rc<Changes>,
    secrets: Rc<RefCell<Secrets>>,
}

impl Events {
    pub fn new(sink: Rc<dyn Sink>) -> Self {
        Self { sink, interrupt: Rc::default(), changes: Rc::default(), secrets: Rc::default() }
    }

    pub fn interrupt(&self) -> &Rc<Interrupt> {
        &self.interrupt
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// From here on, the credentials in this manifest or configuration are hidden in every event.
    pub fn learn_secrets(&self, document: &serde_json::Value) {
        self.secrets.borrow_mut().learn_from(document);
    }

    /// The same for a chart's values.
    pub fn learn_values(&self, values: &serde_json::Value) {
        self.secrets.borrow_mut().learn_from_values("", values);
    }

    pub fn secrets(&self) -> Ref<'_, Secrets> {
        self.secrets.borrow()
    }

    pub fn emit(&self, mut event: Event) {
        event.hide(&self.secrets());
        self.sink.emit(event);
    }

    /// Output that is of no use without its secrets. docs/security.md lists each use.
    pub fn reveal(&self, text: impl Display) {
        self.sink.emit(Event::Output(text.to_string()));
    }

    pub fn step(&self, message: impl Display) {
        self.emit(Event::Step(message.to_string()));
    }

    /// A step that tells of a change, which a dry run has not made.
    pub fn done(&self, message: impl Display) {
        if !self.changes.is_dry_run() {
            self.step(message);
        }
    }

    pub fn detail(&self, message: impl Display) {
        self.emit(Event::Detail(message.to_string()));
    }

    pub fn host_done(&self, host: &str) {
        self.emit(Event::HostDone(host.to_owned()));
    }

    pub fn note(&self, message: impl Display) {
        self.emit(Event::Note(message.to_string()));
    }

    /// `code` is a stable name for scripts: kebab-case, or a preflight check's name.
    pub fn warn(&self, code: &str, message: impl Display) {
        self.emit(Event::Warning { code: code.to_owned(), message: message.to_string() });
    }

    /// A newline is added unless `text` ends with one.
    pub fn output(&self, text: impl Display) {
        self.emit(Event::Output(text.to_string()));
    }

    pub fn result<R: CommandResult>(&self, result: &R) {
        match result.text() {
            Some(text) if R::SHOWS_SECRETS => self.reveal(text),
            Some(text) if R::IS_PROSE => self.output_prose(text),
            Some(text) => self.output(text),
            None => {}
        }
        self.emit(Event::Result(serde_json::json!(result)));
    }

    fn output_prose(&self, mut text: String) {
        if let Some(width) = self.sink.output_width() {
            // A secret that a line break had split would no longer be found.
            self.secrets().hide_in(&mut text);
            text = layout::wrap(&text, width);
        }
        self.output(text);
    }

    pub fn has_lost_output(&self) -> bool {
        self.sink.has_lost_output()
    }

    pub fn confirm(&self, question: impl Display) -> bool {
        self.sink.confirm(&question.to_string(), &self.interrupt)
    }
}

#[cfg(test)]
pub use recorder::Recorder;

#[cfg(test)]
mod recorder {
    use std::cell::RefCell;

    use super::*;

    /// Keeps events for tests to look at, and answers no to every question.
    #[derive(Default)]
    pub struct Recorder(pub RefCell<Vec<Event>>);

    impl Recorder {
        pub fn start() -> (Events, Rc<Self>) {
            let recorder = Rc::new(Self::default());
            (Events::new(recorder.clone()), recorder)
        }

        /// Everything said so far, in debug form.
        pub fn text(&self) -> String {
            format!("{:?}", self.0.borrow())
        }
    }

    impl Sink for Recorder {
        fn emit(&self, event: Event) {
            self.0.borrow_mut().push(event);
        }

        fn confirm(&self, _question: &str, _interrupt: &Interrupt) -> bool {
            false
        }
    }
}
