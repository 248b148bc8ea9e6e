//! Ordered phases over one shared context, and the session that a command runs them in.

mod admission;
#[cfg(test)]
mod model;
mod phase;
mod selection;
mod session;

use std::cell::{RefCell, RefMut};
use std::fmt::Display;
use std::path::Path;

use anyhow::{Context as _, Result};
use tokio::time::Instant;

pub use admission::Command;
pub use phase::{Phase, Workflow};
pub use selection::Selection;
pub use session::Session;

use crate::io::host::Host;
use crate::report::error::{Code, Failure};
use crate::report::events::{Event, Events};
use crate::report::result::CommandResult;

/// What a command hands to its phases.
pub trait CommandInput: Sized {
    type Result: CommandResult + Default;

    /// Runs before the first phase.
    fn begin(_context: &Context<Self>) -> Result<()> {
        Ok(())
    }

    /// Runs after the last phase, or after the one that failed.
    async fn end(_context: &Context<Self>, outcome: Result<()>) -> Result<()> {
        outcome
    }
}

/// What every phase of one run shares: the machine, the events, and the command's input and result.
pub struct Context<Input: CommandInput> {
    pub host: Host,
    pub events: Events,
    pub selection: Selection,
    pub input: Input,
    result: RefCell<Input::Result>,
}

impl<Input: CommandInput> Context<Input> {
    pub fn new(host: &Host, input: Input) -> Self {
        Self::with_selection(host, Selection::default(), input)
    }

    pub fn with_selection(host: &Host, selection: Selection, input: Input) -> Self {
        let events = host.events().clone();
        Self { host: host.clone(), events, selection, input, result: RefCell::default() }
    }

    /// Phases fill it in as they go, so that a run that fails still tells what it got to know.
    pub fn result(&self) -> RefMut<'_, Input::Result> {
        self.result.borrow_mut()
    }

    /// For the part of the result that tells of a change, which a dry run has not made.
    pub fn note_done(&self, note: impl FnOnce(&mut Input::Result)) {
        if !self.host.is_dry_run() {
            note(&mut self.result());
        }
    }

    /// Asks, unless `flag` was given or this is a dry run.
    pub fn confirm(
        &self,
        question: impl Display,
        flag: &str,
        is_given: bool,
    ) -> Result<(), Failure> {
        if is_given || self.host.is_dry_run() || self.events.confirm(format!("{question}?")) {
            return Ok(());
        }
        self.events.interrupt().check()?;
        Err(Failure::new(Code::Declined, "not confirmed, so this was not done")
            .next_step(format!("answer y, or pass {flag}")))
    }
}

impl<Input: CommandInput> Workflow<Input> {
    /// Runs the selected phases in order, stopping at the first that fails, and emits the result.
    pub async fn run(&self, context: &Context<Input>) -> Result<()> {
        let events = &context.events;
        Input::begin(context)?;
        let dry_run_directory = context.host.dry_run_directory().map(Path::to_string_lossy);
        if let Some(directory) = &dry_run_directory {
            events.emit(Event::DryRunStarted { directory: directory.to_string() });
        }
        let outcome = self.run_phases(context).await;
        let outcome = Input::end(context, outcome).await;
        events.result(&*context.result());
        if let (Some(directory), Ok(())) = (dry_run_directory, &outcome) {
            events.note(format!("dry run: nothing was changed; its files are in {directory}"));
        }
        outcome
    }

    async fn run_phases(&self, context: &Context<Input>) -> Result<()> {
        let (events, selection) = (&context.events, &context.selection);
        for (path, phase) in self.leaves() {
            if !selection.covers(&path) {
                continue;
            }
            let skipped = selection.skips(&path).then(|| "as asked".to_owned());
            if let Some(reason) = skipped.or_else(|| phase.reason_to_skip(context)) {
                // Someone who asks for a phase by name must hear why nothing happened.
                if selection.names(&path) {
                    events.warn("phase-not-needed", format!("phase {path} did nothing: {reason}"));
                }
                events.emit(Event::PhaseSkipped { phase: path, reason });
                continue;
            }
            events.interrupt().check()?;
            let started = Instant::now();
            events.emit(Event::PhaseStarted { phase: path.clone() });
            let result = phase.run(context).await;
            events.interrupt().attribute(result).with_context(|| format!("phase {path}"))?;
            events.emit(Event::PhaseFinished { phase: path, took: started.elapsed() });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::events::Recorder;

    type Log = RefCell<Vec<&'static str>>;

    impl CommandInput for Log {
        type Result = ();
    }

    impl CommandResult for () {
        fn text(&self) -> Option<String> {
            None
        }
    }

    fn logged(name: &'static str) -> Phase<Log> {
        Phase::new(name, "", async move |context: &Context<Log>| {
            context.input.borrow_mut().push(name);
            anyhow::ensure!(name != "fall", "tripped");
            Ok(())
        })
    }

    fn morning() -> Workflow<Log> {
        Workflow::new(vec![
            logged("wake"),
            Phase::group("dress", "", vec![logged("socks"), logged("shoes")]),
            logged("shave").unless(|_| Some("no beard")),
            logged("leave"),
        ])
    }

    async fn run(
        workflow: Workflow<Log>,
        only: Option<&str>,
        skip: &[&str],
    ) -> Result<(String, String)> {
        let skip: Vec<String> = skip.iter().map(ToString::to_string).collect();
        let selection = workflow.select(only, &skip)?;
        let (events, recorder) = Recorder::start();
        let context = Context::with_selection(&Host::new(&events), selection, Log::default());
        workflow.run(&context).await?;
        Ok((context.input.borrow().join(" "), recorder.text()))
    }

    #[tokio::test]
    async fn phases_run_in_order_within_the_selection() {
        for (only, skip, expected) in [
            (None, &[][..], "wake socks shoes leave"),
            (None, &["dress"], "wake leave"),
            (None, &["dress/all"], "wake leave"),
            (None, &["dress/socks", "leave"], "wake shoes"),
            (Some("dress"), &[], "socks shoes"),
            (Some("dress/shoes"), &["dress"], "shoes"),
        ] {
            assert_eq!(run(morning(), only, skip).await.unwrap().0, expected, "{only:?} {skip:?}");
        }
    }

    #[tokio::test]
    async fn an_unknown_phase_is_refused_with_the_nearest_one() {
        for (typed, meant) in [("dress/sock", "dress/socks"), ("shoes", "dress/shoes")] {
            let error = run(morning(), None, &[typed]).await.unwrap_err().to_string();
            assert!(error.contains(&format!("did you mean {meant}?")), "{error}");
        }
    }

    #[tokio::test]
    async fn a_named_phase_that_does_not_apply_says_so() {
        let (ran, said) = run(morning(), Some("shave"), &[]).await.unwrap();
        assert!(ran.is_empty() && said.contains("did nothing: no beard"), "{said}");
    }

    #[tokio::test]
    async fn a_phase_that_swallows_a_signal_still_fails_as_interrupted() {
        for ends_well in [true, false] {
            let careless = Phase::new("careless", "", async move |context: &Context<Log>| {
                let interrupt = context.events.interrupt();
                interrupt.simulate_sigterm();
                assert!(interrupt.or_cancel::<()>(std::future::pending()).await.is_err());
                anyhow::ensure!(ends_well, "something else");
                Ok(())
            });
            let error = run(Workflow::new(vec![careless]), None, &[]).await.unwrap_err();
            assert_eq!(crate::report::error::Report::from(&error).cause, Code::Interrupted);
        }
    }

    #[tokio::test]
    async fn a_failure_names_its_phase() {
        let workflow = Workflow::new(vec![Phase::group("stairs", "", vec![logged("fall")])]);
        let error = run(workflow, None, &[]).await.unwrap_err();
        assert_eq!(format!("{error:#}"), "phase stairs/fall: tripped");
    }
}
