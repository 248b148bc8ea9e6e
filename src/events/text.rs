//! Events as lines of text.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::{Event, Sink};

/// A wait shorter than this is not worth a line.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// A wait that sees nothing new still shows that it is alive this often.
const REMINDER: Duration = Duration::from_secs(15);

pub struct TextSink {
    verbose: bool,
    dry_run: Cell<bool>,
    phase: RefCell<Option<String>>,
    last_wait: RefCell<Option<(Instant, String)>>,
}

impl TextSink {
    pub fn new(verbose: bool) -> Self {
        Self {
            verbose,
            dry_run: Cell::default(),
            phase: RefCell::default(),
            last_wait: RefCell::default(),
        }
    }

    fn progress(&self, message: &str) {
        let phase = self.phase.borrow().as_ref().map(|phase| format!("[{phase}] "));
        let pretence = if self.dry_run.get() { "(dry run) " } else { "" };
        say(&format!("{}{pretence}{}", phase.unwrap_or_default(), indent(message)));
    }

    fn waiting(&self, what: &str, seen: &str, elapsed: Duration) {
        let line = format!("waiting for {what}: {seen}");
        let mut last = self.last_wait.borrow_mut();
        let due = last.as_ref().is_none_or(|(when, said)| {
            when.elapsed() >= if *said == line { REMINDER } else { QUIET_WAIT }
        });
        if elapsed >= QUIET_WAIT && due {
            self.progress(&format!("{line} ({}s)", elapsed.as_secs()));
            *last = Some((Instant::now(), line));
        }
    }
}

impl Sink for TextSink {
    fn emit(&self, event: Event) {
        match event {
            Event::DryRunStarted => self.dry_run.set(true),
            Event::PhaseStarted { phase } => *self.phase.borrow_mut() = Some(phase),
            Event::PhaseFinished { phase, took } => {
                *self.phase.borrow_mut() = None;
                if self.verbose {
                    say(&format!("[{phase}] took {:.2}s", took.as_secs_f64()));
                }
            }
            Event::PhaseSkipped { phase, reason } if self.verbose => {
                say(&format!("[{phase}] skipped: {reason}"));
            }
            Event::Step(message) => self.progress(&message),
            Event::Detail(message) if self.verbose => self.progress(&message),
            Event::PhaseSkipped { .. } | Event::Detail(_) => {}
            Event::Waiting { what, seen, elapsed } => self.waiting(&what, &seen, elapsed),
            Event::Note(message) => say(&format!("note: {}", indent(&message))),
            Event::Warning { message, .. } => say(&format!("warning: {}", indent(&message))),
            Event::Output(text) => write_line(&mut io::stdout(), &text),
            Event::Failed(report) => {
                say(&format!("error: {}", indent(&report.message)));
                if let Some(step) = report.next_step {
                    say(&format!("next: {}", indent(&step)));
                }
            }
        }
    }

    fn confirm(&self, question: &str) -> bool {
        let _ = write!(io::stderr(), "{question} [y/N] ");
        let mut answer = String::new();
        let answered = io::stdin().read_line(&mut answer).is_ok();
        if !io::IsTerminal::is_terminal(&io::stdin()) {
            say("");
        }
        answered && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}

fn indent(message: &str) -> String {
    message.trim_end().replace('\n', "\n  ")
}

fn say(line: &str) {
    write_line(&mut io::stderr(), line);
}

/// A reader that went away (`| head`, a dropped SSH session) must not stop work on a node halfway.
fn write_line(stream: &mut impl Write, text: &str) {
    let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
    let _ = stream.write_all(line.as_bytes());
}
