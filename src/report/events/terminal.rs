//! Events on a terminal: a line for each phase, which is live while the phase runs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, IsTerminal};
use std::time::Duration;

use ::console::{Style, Term};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::console::{self, indent};
use super::{Event, Sink, layout, message_in};
use crate::report::interrupt::Interrupt;

const DIM: Style = Style::new().dim();
const RED: Style = Style::new().red();
const GREEN: Style = Style::new().green();
const YELLOW: Style = Style::new().yellow();
const CYAN: Style = Style::new().cyan();
/// indicatif redraws from a thread of its own, so the time moves on while the runtime blocks.
const TICK: Duration = Duration::from_millis(100);

struct Running {
    phase: String,
    /// The latest step and its time, held back so that it can share the phase's final line.
    step: Option<(String, Duration)>,
    has_printed: bool,
}

#[derive(Default)]
pub struct TerminalSink {
    colour: bool,
    stdout: console::Stdout,
    dry_run: Cell<bool>,
    running: RefCell<Option<Running>>,
    /// Shows the phase, or a wait outside of any. Dropping it clears the line.
    live: RefCell<Option<ProgressBar>>,
    /// The final line of a phase that printed a result. It waits for another phase, so that the
    /// command that init ends with stays last on the screen.
    postponed: RefCell<Option<String>>,
    /// What each host that is at work has said last.
    hosts: RefCell<BTreeMap<String, String>>,
}

impl TerminalSink {
    /// `None` unless standard error is a terminal that can redraw a line.
    pub fn detect() -> Option<Self> {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let can_redraw = io::stderr().is_terminal() && variable("TERM") != "dumb";
        can_redraw.then(|| Self { colour: variable("NO_COLOR").is_empty(), ..Self::default() })
    }

    /// Colours the first `part` of `text`.
    fn paint(&self, text: &str, part: &str, style: Style) -> String {
        text.replacen(part, &style.force_styling(self.colour).apply_to(part).to_string(), 1)
    }

    /// `message` is indicatif's key: `wide_msg` cuts the one line to fit, and `msg` may have several.
    fn live_style(&self, message: &str) -> ProgressStyle {
        let template = self.paint(&format!("› {{seconds}} {{prefix}}{{{message}}}"), "›", CYAN);
        let seconds = |state: &ProgressState, out: &mut dyn fmt::Write| {
            let _ = out.write_str(&layout::seconds(state.elapsed()));
        };
        let style = ProgressStyle::with_template(&template).expect("the template is constant");
        style.with_key("seconds", seconds)
    }

    fn live_line(&self, name: &str) -> ProgressBar {
        let line = ProgressBar::new_spinner()
            .with_style(self.live_style("wide_msg"))
            .with_prefix(name.to_owned());
        line.enable_steady_tick(TICK);
        line
    }

    /// Shows `text`, or else a line for each host that is at work.
    fn show(&self, text: &str) {
        let (mut live, hosts) = (self.live.borrow_mut(), self.hosts.borrow());
        let line = live.get_or_insert_with(|| self.live_line(""));
        if hosts.is_empty() {
            line.set_message(text.lines().next().unwrap_or_default().to_owned());
            line.set_style(self.live_style("wide_msg"));
        } else {
            line.set_style(self.live_style("msg"));
            line.set_message(layout::host_lines(&hosts, width()));
        }
    }

    /// Takes the live line off the screen while `write` runs.
    fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        if self.running.borrow().is_none() {
            // Outside a phase, nothing else tells that a wait has ended.
            self.live.take();
        }
        match self.live.borrow().as_ref() {
            // MultiProgress's method of this name would panic once the terminal is gone.
            Some(line) => line.suspend(write),
            None => write(),
        }
    }

    fn say(&self, text: &str) {
        self.suspend(|| console::say(text));
    }

    fn elapsed(&self) -> Duration {
        self.live.borrow().as_ref().map(ProgressBar::elapsed).unwrap_or_default()
    }

    fn phase_line(
        &self,
        mark: &str,
        style: Style,
        time: Duration,
        phase: &str,
        step: &str,
    ) -> String {
        let line = layout::phase_line(mark, time, phase, step, width());
        self.paint(&self.paint(&line, &layout::seconds(time), DIM), mark, style)
    }

    fn start_phase(&self, phase: String) {
        self.postponed.take().inspect(|line| self.say(line));
        self.live.take();
        let name = format!("{phase:room$} ", room = layout::name_width(width()));
        self.live.replace(Some(self.live_line(&name)));
        self.running.replace(Some(Running { phase, step: None, has_printed: false }));
    }

    fn end_phase(&self, mark: &str, style: Style) {
        let Some(Running { phase, step, has_printed }) = self.running.take() else { return };
        let text = step.as_ref().map_or("", |(text, _)| text);
        let line = self.phase_line(mark, style, self.elapsed(), &phase, text);
        self.live.take();
        if has_printed && step.is_none() {
            self.postponed.replace(Some(line));
        } else {
            self.say(&line);
        }
    }

    fn step(&self, message: &str) {
        self.release_step();
        let dry_run = if self.dry_run.get() { "(dry run) " } else { "" };
        let message = format!("{dry_run}{}", indent(message));
        if let Some(running) = self.running.borrow_mut().as_mut() {
            self.show(&message);
            running.step = Some((message, self.elapsed()));
            return;
        }
        self.say(&layout::wrap(&message, width()));
    }

    /// Gives a step that is held back its own line, since something else is about to be said.
    fn release_step(&self) {
        let line = match self.running.borrow_mut().as_mut() {
            Some(Running { phase, step, .. }) => {
                step.take().map(|(text, time)| self.phase_line("·", DIM, time, phase, &text))
            }
            None => None,
        };
        if let Some(line) = line {
            self.show("");
            self.say(&line);
        }
    }

    fn remark(&self, label: &str, style: Style, message: &str) {
        self.release_step();
        let text = layout::wrap(&format!("{label} {}", indent(message)), width());
        self.say(&self.paint(&text, label, style));
    }

    fn output(&self, text: &str) {
        self.release_step();
        self.suspend(|| self.stdout.print(text));
        if let Some(running) = self.running.borrow_mut().as_mut() {
            running.has_printed = true;
        }
    }
}

/// Asked each time, since the window may have changed.
fn width() -> usize {
    let (_rows, columns) = Term::stderr().size();
    columns.into()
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
            Event::PhaseStarted { phase } => self.start_phase(phase),
            Event::PhaseFinished { .. } => self.end_phase("✓", GREEN),
            Event::Step(message) => self.step(&message),
            Event::Waiting { what, seen, .. } => self.show(&brief(&what, &seen)),
            Event::FromHost { host, line } => {
                self.hosts.borrow_mut().extend(message_in(&line).map(|message| (host, message)));
                self.show("");
            }
            Event::HostDone(host) => {
                self.hosts.borrow_mut().remove(&host);
                self.show("");
            }
            Event::Note(message) => self.remark("note:", CYAN, &message),
            Event::Warning { message, .. } => self.remark("warning:", YELLOW, &message),
            Event::Output(text) => self.output(&text),
            Event::Ended { failure: Some(report), .. } => {
                self.release_step();
                self.end_phase("✗", RED);
                self.remark("error:", RED, &report.message);
                report.outcome_text().inspect(|text| self.remark("outcome:", RED, text));
                report.next_step.inspect(|step| self.remark("next:", CYAN, step));
            }
            Event::Ended { failure: None, .. } => drop(self.live.take()),
            Event::PhaseSkipped { .. } | Event::Detail(_) | Event::Result(_) => {}
        }
    }

    fn output_width(&self) -> Option<usize> {
        io::stdout().is_terminal().then(width)
    }

    fn has_lost_output(&self) -> bool {
        self.stdout.has_failed()
    }

    fn confirm(&self, question: &str, interrupt: &Interrupt) -> bool {
        self.release_step();
        let question = layout::wrap(question, width().saturating_sub(" [y/N] yes".len()));
        self.suspend(|| console::ask(&question, interrupt))
    }
}
