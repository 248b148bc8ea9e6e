//! Taking a cluster through an operation's stages, with the `operation` commands on each host.

mod plan;

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use plan::describe;

use super::hold::Hold;
use super::remote::{Remote, script};
use super::survey::{HOSTS_AT_ONCE, State, Survey, Surveyed};
use super::through;
use crate::cluster::operation::{OperationStatus, Request, Scope, Stage};
use crate::phases::operation::begin::BeginResult;
use crate::phases::operation::progress::Progress;
use crate::phases::operation::run::RunResult;
use crate::report::error::{Code, Failure};

pub struct Stages<'a> {
    pub remote: &'a Remote,
    pub survey: &'a Survey,
    pub coordinator: usize,
    pub hold: &'a RefCell<Option<Hold>>,
    pub workers_at_once: usize,
    pub installs_packages: bool,
    /// The survey has only this machine, and the operator runs the other nodes' steps.
    pub is_local: bool,
}

impl Stages<'_> {
    /// Begins the operation, or goes on with it. Before each stage, `may_begin` hears what the last one
    /// has left for the operator. Returns the operation as it stands if that says no.
    pub async fn run(
        &self,
        request: &Request,
        may_begin: impl Fn(&OperationStatus, &[String]) -> Result<bool>,
    ) -> Result<Progress> {
        let (mut progress, mut notes) =
            (self.begin(self.coordinator, request, false).await?.progress, Vec::new());
        while let Some(operation) = &progress.operation {
            if !may_begin(operation, &notes)? {
                break;
            }
            let stage = operation.stage.to_string();
            self.remote.events.step(format!("stage {stage}: {}", operation.remaining()[0].about));
            notes = self
                .run_stage(operation, &progress)
                .await
                .with_context(|| format!("stage {stage}"))?;
            progress = self
                .command(self.coordinator, &["operation", "advance", &stage], String::new(), true)
                .await?;
        }
        Ok(progress)
    }

    async fn run_stage(
        &self,
        operation: &OperationStatus,
        progress: &Progress,
    ) -> Result<Vec<String>> {
        let pending = operation.pending(&progress.nodes);
        let mut hosts =
            Vec::from_iter(pending.iter().filter_map(|node| host_of(self.survey, &node.name)));
        if operation.scope() == Scope::Cluster {
            hosts = Vec::from_iter((!pending.is_empty()).then_some(self.coordinator));
        }
        self.require_answers(&hosts).await?;
        let input = match operation.stage {
            Stage::Keys if !self.is_local && !hosts.is_empty() => self.share_keys().await?,
            _ => String::new(),
        };
        if operation.stage == Stage::Serving {
            let list = if self.is_local { Vec::new() } else { vec!["--config=-"] };
            let words = [&["certs", "approve-kubelets"], &list[..]].concat();
            self.command::<Value>(
                self.coordinator,
                &words,
                through::list_of_names(self.survey)?,
                true,
            )
            .await?;
        }
        let (control_planes, workers): (Vec<_>, Vec<_>) =
            hosts.into_iter().partition(|it| self.survey.hosts[*it].host.is_control_plane());
        let mut notes = self.run_parts(control_planes, 1, operation.stage, &input).await?;
        notes.extend(self.run_parts(workers, self.workers_at_once, operation.stage, &input).await?);
        Ok(notes)
    }

    async fn run_parts(
        &self,
        hosts: Vec<usize>,
        at_once: usize,
        stage: Stage,
        key: &str,
    ) -> Result<Vec<String>> {
        let parts = hosts.into_iter().map(|index| self.run_part(index, stage, key));
        let outcomes = until_one_fails(parts, at_once).await;
        // The first failure is the command's own.
        for error in outcomes.iter().filter_map(|it| it.as_ref().err()).skip(1) {
            self.remote.events.note(format!("{error:#}"));
        }
        Ok(outcomes.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    async fn run_part(&self, index: usize, stage: Stage, key: &str) -> Result<Vec<String>> {
        let mut words = vec!["operation".to_owned(), "run".to_owned(), stage.to_string()];
        words.extend((!key.is_empty()).then(|| "--key-file=-".to_owned()));
        let server =
            self.survey.hosts[self.coordinator].status().and_then(|it| it.api_server.as_ref());
        words.extend(
            server
                .filter(|_| !self.survey.hosts[index].host.is_control_plane())
                .map(|it| format!("--fallback-server={it}")),
        );
        let result = self.command::<RunResult>(index, &words, key.to_owned(), true).await;
        self.remote.events.host_done(self.address(index));
        Ok(result?.notes)
    }

    /// No stage begins on one host that cannot end on all.
    async fn require_answers(&self, hosts: &[usize]) -> Result<()> {
        let ask = async |index: &usize| {
            let answer = self
                .remote
                .text(&self.survey.hosts[*index].host, &script("true", &[]), Vec::new())
                .await;
            answer.err().map(|error| format!("{}: {error:#}", self.address(*index)))
        };
        let silent: Vec<_> = futures::stream::iter(hosts)
            .map(ask)
            .buffered(HOSTS_AT_ONCE)
            .filter_map(async |it| it)
            .collect()
            .await;
        if !silent.is_empty() {
            bail!(Failure::new(Code::Preflight, silent.join("\n")).next_step(BRING_BACK));
        }
        Ok(())
    }

    /// Whichever control-plane node has the new keys will do.
    async fn share_keys(&self) -> Result<String> {
        let mut last = anyhow::anyhow!("no control-plane host answers");
        for (index, _) in self
            .survey
            .hosts
            .iter()
            .enumerate()
            .filter(|(_, it)| it.host.is_control_plane() && it.state() == State::Member)
        {
            match self
                .command::<Value>(index, &["operation", "share-keys"], String::new(), false)
                .await
            {
                Ok(result) => return Ok(result["key"].as_str().unwrap_or_default().to_owned()),
                Err(error) => last = error,
            }
        }
        bail!(Failure::new(Code::Failed, format!("{last:#}")).next_step("if that node is gone for good, run `kubestrap operation cancel` on a control-plane node"))
    }

    async fn begin(
        &self,
        index: usize,
        request: &Request,
        is_dry_run: bool,
    ) -> Result<BeginResult> {
        let mut words =
            [vec!["operation".to_owned(), "begin".to_owned()], request.words()].concat();
        words.extend(
            (self.installs_packages && matches!(request, Request::ChangeEndpoint { .. }))
                .then(|| "--install-packages".to_owned()),
        );
        words.push(format!("--dry-run={is_dry_run}"));
        self.command(index, &words, String::new(), !is_dry_run).await
    }

    /// One that changes something is shown, and needs the hold on the cluster.
    async fn command<T: DeserializeOwned>(
        &self,
        index: usize,
        arguments: &[impl AsRef<str>],
        input: String,
        changes: bool,
    ) -> Result<T> {
        if changes {
            self.hold.borrow_mut().as_mut().context("the cluster is not held")?.check()?;
        }
        let (host, words) = (
            &self.survey.hosts[index].host,
            self.remote.words(self.survey.hosts[index].program(), arguments),
        );
        let result = self.remote.json(host, words, input, changes.then_some(host)).await;
        Ok(serde_json::from_value(result.with_context(|| host.address.clone())?)?)
    }

    fn address(&self, index: usize) -> &str {
        &self.survey.hosts[index].host.address
    }
}

const BRING_BACK: &str = "bring it back and run this command again; if it is gone for good, run `kubestrap node remove NAME` on a control-plane node first";

fn host_of(survey: &Survey, node: &str) -> Option<usize> {
    let is_it = |it: &Surveyed| {
        it.host.is_present()
            && it.status().is_some_and(|status| status.role.is_some() && status.node == node)
    };
    survey.hosts.iter().position(is_it)
}

/// The outcomes, as they came. After a failure no more parts begin, and those that have begun run to their end.
async fn until_one_fails<T>(
    parts: impl Iterator<Item = impl Future<Output = Result<T>>>,
    at_once: usize,
) -> Vec<Result<T>> {
    let has_failed = Cell::new(false);
    futures::stream::iter(parts.take_while(|_| !has_failed.get()))
        .buffer_unordered(at_once)
        .inspect(|outcome| has_failed.set(has_failed.get() || outcome.is_err()))
        .collect()
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_begins_no_more_parts_and_cuts_none_short() {
        let part = async |number: usize| {
            anyhow::ensure!(number != 1, "part {number} has failed");
            tokio::task::yield_now().await;
            Ok(number)
        };
        for (at_once, ended) in [(1, vec![0]), (2, vec![0]), (3, vec![0, 2])] {
            let outcomes = until_one_fails((0..5).map(part), at_once).await;
            assert_eq!(outcomes.len(), ended.len() + 1, "{at_once} at once");
            let mut numbers = Vec::from_iter(outcomes.into_iter().flatten());
            numbers.sort();
            assert_eq!(numbers, ended, "{at_once} at once");
        }
    }
}
