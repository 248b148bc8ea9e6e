//! Ordered phases over one shared context, and the session that a command runs them in.

mod admission;
#[cfg(test)]
mod model;
mod phase;
mod selection;
mod session;

use std::fmt::Display;

use anyhow::{Context as _, Result};
use tokio::time::Instant;

pub use admission::Command;
pub use phase::{Phase, Workflow};
pub use selection::Selection;
pub use session::Session;

use crate::io::host::Host;
use crate::report::error::{Code, Failure};
use crate::report::events::{Event, Events};

/// What every phase of one run shares: the machine, a voice, and the command's own input.
pub struct Context<Input> {
    pub host: Host,
    pub events: Events,
    pub selection: Selection,
    pub input: Input,
}

impl<Input> Context<Input> {
    pub fn new(host: Host, selection: Selection, input: Input) -> Self {
        Self { events: host.events().clone(), host, selection, input }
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

impl<Input> Workflow<Input> {
    /// Runs the selected phases in order, stopping at the first that fails.
    pub async fn run(&self, context: &Context<Input>) -> Result<()> {
        let (events, selection) = (&context.events, &context.selection);
        if let Some(directory) = context.host.dry_run_directory() {
            events.emit(Event::DryRunStarted);
            events.facts(serde_json::json!({"dryRunFolder": directory.to_string_lossy()}));
        }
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
        if let Some(directory) = context.host.dry_run_directory() {
            events.note(format!(
                "dry run: nothing was changed; its files are in {}",
                directory.display()
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::report::events::Recorder;

    type Log = RefCell<Vec<&'static str>>;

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
        let context = Context::new(Host::new(&events), selection, Log::default());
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
