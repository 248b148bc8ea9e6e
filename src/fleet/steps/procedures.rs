//! The steps that are staged operations.

use anyhow::{Context, Result};
use serde_json::Value;

use super::Steps;
use crate::cluster::operation::{OperationStatus, Request, Stage};
use crate::fleet::plan::Step;
use crate::fleet::stages::{self, Stages};

impl Steps<'_> {
    pub(super) async fn run_procedure(&self, step: &Step) -> Result<()> {
        let (request, stages) = (self.request(step)?, self.stages());
        let until_retire = |operation: &OperationStatus, notes: &[String]| {
            notes.iter().for_each(|note| self.remote.events.warn("operation-note", note));
            Ok(operation.stage != Stage::Retire)
        };
        if stages.run(&request, until_retire).await?.operation.is_none() {
            return Ok(());
        }
        // A network plugin that names the old endpoint gets the file's values while that still works.
        let has_users = !stages.check(&request).await?.old_endpoint_users.is_empty();
        if let Some(cluster) =
            self.survey.cluster.as_ref().filter(|_| has_users && !self.addons.sources.is_empty())
        {
            Box::pin(self.run(self.coordinator, &Step::Addons(cluster.version.clone()))).await?;
        }
        stages.run(&request, |_, _| Ok(true)).await.map(drop)
    }

    /// Shows its stages. One that waits for another operation can be checked only when its turn comes.
    pub(super) async fn check_procedure(&self, step: &Step) -> Result<Value> {
        let request = self.request(step)?;
        if self.survey.operation().is_none_or(|it| it.request == request) {
            let planned = self.stages().check(&request).await?;
            self.remote.events.output(stages::describe(&planned));
        }
        Ok(Value::Null)
    }

    fn request(&self, step: &Step) -> Result<Request> {
        let is_for_step =
            |it: &Request| (*it == Request::Encrypt) == (*step == Step::EncryptSecrets);
        self.file
            .all_requests()
            .into_iter()
            .find(is_for_step)
            .context("the file does not ask for that")
    }

    fn stages(&self) -> Stages<'_> {
        let (Self { remote, survey, coordinator, hold, .. }, inventory) =
            (self, &self.file.inventory);
        Stages {
            remote,
            survey,
            coordinator: *coordinator,
            hold,
            workers_at_once: inventory.workers_at_once(),
            installs_packages: inventory.install_packages,
            is_local: false,
        }
    }
}
