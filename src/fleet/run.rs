//! Running a plan's batches.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::StreamExt;

use super::hold::Hold;
use super::plan::{Batch, Pace, Task};
use super::steps::Steps;
use super::survey::Survey;
use crate::report::error::{Code, Failure, Report};
use crate::report::events::Events;

/// By the host's place in the survey. Such a host is left out from then on.
pub type Failures = BTreeMap<usize, Report>;

pub struct Runner<'a> {
    pub steps: &'a Steps<'a>,
    pub survey: &'a Survey,
    pub events: &'a Events,
    pub hold: &'a RefCell<Option<Hold>>,
    pub failures: &'a RefCell<Failures>,
}

impl Runner<'_> {
    /// Fails if the run cannot go on. A task that has begun always runs to its end.
    pub async fn run(&self, batch: &Batch) -> Result<()> {
        let is_fatal = |host: &usize| {
            batch.pace != Pace::SideBySide || self.survey.hosts[*host].host.is_control_plane()
        };
        let tasks: Vec<_> = batch
            .tasks
            .iter()
            .filter(|task| !self.failures.borrow().contains_key(&task.host))
            .collect();
        let has_failed = || {
            let failures = self.failures.borrow();
            !failures.is_empty()
                && tasks
                    .iter()
                    .any(|task| failures.contains_key(&task.host) && is_fatal(&task.host))
        };
        let run_task = async |task: &&Task| {
            if has_failed() {
                return;
            }
            let address = &self.survey.hosts[task.host].host.address;
            let outcome = self.run_task(task).await;
            self.events.host_done(address);
            match outcome {
                Ok(()) => self.events.step(format!("{address}: done: {task}")),
                Err(error) => {
                    self.events.step(format!("{address}: failed"));
                    self.failures.borrow_mut().insert(task.host, Report::from(&error));
                }
            }
        };
        futures::stream::iter(&tasks).for_each_concurrent(batch.pace.at_once(), run_task).await;
        match failure(self.survey, &self.failures.borrow()).filter(|_| has_failed()) {
            Some(failure) => Err(failure.into()),
            None => Ok(()),
        }
    }

    async fn run_task(&self, task: &Task) -> Result<()> {
        for step in &task.steps {
            self.hold.borrow_mut().as_mut().context("the cluster is not held")?.check()?;
            self.steps
                .run(task.host, step)
                .await
                .map_err(|error| error.context(format!("cannot {step}")))?;
        }
        Ok(())
    }
}

/// One error that names every host that has failed.
pub fn failure(survey: &Survey, failures: &Failures) -> Option<Failure> {
    let line = |(index, report): (&usize, &Report)| {
        let step = report.next_step.as_ref().map(|step| format!("\n  next there: {step}"));
        format!(
            "{}: {}{}",
            survey.hosts[*index].host.address,
            report.message.replace('\n', "\n  "),
            step.unwrap_or_default()
        )
    };
    let lines: Vec<_> = failures.iter().map(line).collect();
    (!lines.is_empty()).then(|| {
        Failure::new(Code::Failed, lines.join("\n"))
            .next_step("fix that and run `kubestrap apply` again, which goes on from here")
    })
}
