//! Events on a terminal: a line for each phase, redrawn while the phase runs.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal};
use std::time::Instant;

use super::console::{self, indent, to_stderr};
use super::{Event, Sink};

const ERASE_LINE: &str = "\r\x1b[2K";
/// A live line that wrapped could not be erased, so the terminal is told to cut it off.
const NO_WRAP: (&str, &str) = ("\x1b[?7l", "\x1b[?7h");
const PHASE_WIDTH: usize = 32;

#[derive(Clone, Copy)]
enum Style {
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

struct Running {
    phase: String,
    since: Instant,
    /// The latest step, held back so that it can share the phase's final line.
    step: Option<String>,
    waits_for: Option<String>,
    /// Then it needs no line of its own, and the command that init ends with stays last on the screen.
    has_printed: bool,
}

pub struct TerminalSink {
    colour: bool,
    stdout: console::Stdout,
    dry_run: Cell<bool>,
    running: RefCell<Option<Running>>,
}

impl TerminalSink {
    /// `None` unless standard error is a terminal that can redraw a line.
    pub fn detect() -> Option<Self> {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let can_redraw = io::stderr().is_terminal() && variable("TERM") != "dumb";
        can_redraw.then(|| Self {
            colour: variable("NO_COLOR").is_empty(),
            stdout: Default::default(),
            dry_run: Cell::default(),
            running: RefCell::default(),
        })
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_owned() }
    }

    fn phase_line(&self, mark: &str, style: Style, running: &Running, text: &str) -> String {
        let seconds =
            self.paint(Style::Dim, &format!("{:5.1}s", running.since.elapsed().as_secs_f64()));
        format!("{} {:PHASE_WIDTH$} {seconds}  {text}", self.paint(style, mark), running.phase)
    }

    fn say(&self, line: &str) {
        to_stderr(&format!("{ERASE_LINE}{}\n", line.trim_end()));
    }

    /// Gives a step that is held back its own line, since something else is about to be said.
    fn release_step(&self) {
        if let Some(running) = self.running.borrow_mut().as_mut()
            && let Some(step) = running.step.take()
        {
            self.say(&self.phase_line("·", Style::Dim, running, &step));
        }
    }

    fn remark(&self, label: &str, style: Style, message: &str) {
        self.release_step();
        self.say(&format!("{} {}", self.paint(style, label), indent(message)));
    }

    fn step(&self, message: &str) {
        self.release_step();
        let message =
            format!("{}{}", if self.dry_run.get() { "(dry run) " } else { "" }, indent(message));
        match self.running.borrow_mut().as_mut() {
            Some(running) => (running.step, running.waits_for) = (Some(message), None),
            None => self.say(&message),
        }
    }

    fn end_phase(&self, mark: &str, style: Style) {
        if let Some(running) = self.running.take()
            && (running.step.is_some() || !running.has_printed)
        {
            self.say(&self.phase_line(
                mark,
                style,
                &running,
                running.step.as_deref().unwrap_or(""),
            ));
        }
    }

    fn redraw(&self) {
        if let Some(running) = self.running.borrow().as_ref() {
            let text = running
                .waits_for
                .as_ref()
                .or(running.step.as_ref())
                .and_then(|text| text.lines().next());
            let line = self.phase_line("›", Style::Cyan, running, text.unwrap_or(""));
            to_stderr(&format!("{ERASE_LINE}{}{line}{}", NO_WRAP.0, NO_WRAP.1));
        }
    }
}

impl Sink for TerminalSink {
    fn emit(&self, event: Event) {
        match event {
            Event::DryRunStarted => self.dry_run.set(true),
            Event::PhaseStarted { phase } => {
                self.running.replace(Some(Running {
                    phase,
                    since: Instant::now(),
                    step: None,
                    waits_for: None,
                    has_printed: false,
                }));
            }
            Event::PhaseFinished { .. } => self.end_phase("✓", Style::Green),
            Event::Step(message) => self.step(&message),
            Event::Waiting { what, seen, elapsed } => {
                let text = format!("waiting for {what}: {seen}");
                match self.running.borrow_mut().as_mut() {
                    Some(running) => running.waits_for = Some(text),
                    None => to_stderr(&format!(
                        "{ERASE_LINE}{}{}s {text}{}",
                        NO_WRAP.0,
                        elapsed.as_secs(),
                        NO_WRAP.1
                    )),
                }
            }
            Event::Note(message) => self.remark("note:", Style::Cyan, &message),
            Event::Warning { message, .. } => self.remark("warning:", Style::Yellow, &message),
            Event::Output(text) => {
                self.release_step();
                to_stderr(ERASE_LINE);
                self.stdout.print(&text);
                self.running.borrow_mut().iter_mut().for_each(|running| running.has_printed = true);
            }
            Event::Ended(Some(report)) => {
                self.release_step();
                self.end_phase("✗", Style::Red);
                self.remark("error:", Style::Red, &report.message);
                report.next_step.inspect(|step| self.remark("next:", Style::Cyan, step));
            }
            Event::Ended(None) => to_stderr(ERASE_LINE),
            Event::PhaseSkipped { .. } | Event::Detail(_) | Event::Facts(_) => {}
        }
        self.redraw();
    }

    fn has_lost_output(&self) -> bool {
        self.stdout.has_failed()
    }

    fn confirm(&self, question: &str) -> bool {
        self.release_step();
        to_stderr(ERASE_LINE);
        console::ask(question)
    }
}
