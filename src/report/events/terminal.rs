//! Events on a terminal: a line for each phase, redrawn while the phase runs.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use super::console::{self, indent, to_stderr};
use super::{Event, Sink};
use crate::report::interrupt::Interrupt;

const ERASE_LINE: &str = "\r\x1b[2K";
const PHASE_WIDTH: usize = 22;
const FALLBACK_COLUMNS: usize = 80;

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
    /// The latest step and its time, held back so that it can share the phase's final line.
    step: Option<(String, Duration)>,
    waits_for: Option<String>,
    has_printed: bool,
}

pub struct TerminalSink {
    colour: bool,
    stdout: console::Stdout,
    dry_run: Cell<bool>,
    running: RefCell<Option<Running>>,
    /// The final line of a phase that printed a result. It waits for another phase, so that the
    /// command that init ends with stays last on the screen.
    postponed: RefCell<Option<String>>,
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
            postponed: RefCell::default(),
        })
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_owned() }
    }

    fn phase_line(
        &self,
        mark: &str,
        style: Style,
        phase: &str,
        time: Duration,
        text: &str,
    ) -> String {
        let seconds = self.paint(Style::Dim, &format!("{:5.1}s", time.as_secs_f64()));
        format!("{} {phase:PHASE_WIDTH$} {seconds}  {text}", self.paint(style, mark))
    }

    fn say(&self, line: &str) {
        to_stderr(&format!("{ERASE_LINE}{}\n", line.trim_end()));
    }

    /// Gives a step that is held back its own line, since something else is about to be said.
    fn release_step(&self) {
        if let Some(running) = self.running.borrow_mut().as_mut()
            && let Some((step, time)) = running.step.take()
        {
            self.say(&self.phase_line("·", Style::Dim, &running.phase, time, &step));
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
            Some(running) => {
                (running.step, running.waits_for) = (Some((message, running.since.elapsed())), None)
            }
            None => self.say(&message),
        }
    }

    fn end_phase(&self, mark: &str, style: Style) {
        let Some(Running { phase, since, step, has_printed, .. }) = self.running.take() else {
            return;
        };
        let text = step.as_ref().map_or("", |(text, _)| text);
        let line = self.phase_line(mark, style, &phase, since.elapsed(), text);
        if has_printed && step.is_none() {
            self.postponed.replace(Some(line));
        } else {
            self.say(&line);
        }
    }

    fn redraw(&self) {
        let running = self.running.borrow();
        let Some(Running { phase, since, step, waits_for, .. }) = running.as_ref() else { return };
        let text = waits_for.as_ref().or(step.as_ref().map(|(text, _)| text));
        // What it waits for matters more than the alignment.
        let line =
            format!("{phase} {:.1}s  {}", since.elapsed().as_secs_f64(), text.map_or("", |it| it));
        self.live(&line);
    }

    /// A line that wrapped could not be erased, so it is cut to fit.
    fn live(&self, text: &str) {
        let columns =
            rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col.into());
        let room = if columns == 0 { FALLBACK_COLUMNS } else { columns }.saturating_sub(4);
        let mut letters = text.lines().next().unwrap_or_default().chars();
        let mut line: String = letters.by_ref().take(room).collect();
        line.extend(letters.next().map(|_| '…'));
        to_stderr(&format!("{ERASE_LINE}{} {line}", self.paint(Style::Cyan, "›")));
    }
}

/// On a narrow screen the cause has to come first, and an address is the least of it.
fn brief(what: &str, seen: &str) -> String {
    let words = seen.split(' ').map(|word| if word.contains("://") { "the server" } else { word });
    format!("{} (waiting for {what})", words.collect::<Vec<_>>().join(" "))
}

impl Sink for TerminalSink {
    fn emit(&self, event: Event) {
        match event {
            Event::DryRunStarted { .. } => self.dry_run.set(true),
            Event::PhaseStarted { phase } => {
                self.postponed.take().inspect(|line| self.say(line));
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
            Event::Waiting { what, seen, elapsed } => match self.running.borrow_mut().as_mut() {
                Some(running) => running.waits_for = Some(brief(&what, &seen)),
                None => self.live(&format!("{}s waiting for {what}: {seen}", elapsed.as_secs())),
            },
            Event::Note(message) => self.remark("note:", Style::Cyan, &message),
            Event::Warning { message, .. } => self.remark("warning:", Style::Yellow, &message),
            Event::Output(text) => {
                self.release_step();
                to_stderr(ERASE_LINE);
                self.stdout.print(&text);
                self.running.borrow_mut().iter_mut().for_each(|running| running.has_printed = true);
            }
            Event::Ended { failure: Some(report), .. } => {
                self.release_step();
                self.end_phase("✗", Style::Red);
                self.remark("error:", Style::Red, &report.message);
                report.outcome_text().inspect(|text| self.remark("outcome:", Style::Red, text));
                report.next_step.inspect(|step| self.remark("next:", Style::Cyan, step));
            }
            Event::Ended { failure: None, .. } => to_stderr(ERASE_LINE),
            Event::PhaseSkipped { .. } | Event::Detail(_) | Event::Result(_) => {}
        }
        self.redraw();
    }

    fn has_lost_output(&self) -> bool {
        self.stdout.has_failed()
    }

    fn confirm(&self, question: &str, interrupt: &Interrupt) -> bool {
        self.release_step();
        to_stderr(ERASE_LINE);
        console::ask(question, interrupt)
    }
}
