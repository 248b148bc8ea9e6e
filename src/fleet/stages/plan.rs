//! What an operation would do, and what stands in its way.

use anyhow::{Result, bail};
use futures::future::join_all;

use super::{BRING_BACK, Stages, host_of};
use crate::cluster::operation::{OperationStatus, Request, Scope};
use crate::fleet::survey::{State, Survey, Surveyed};
use crate::phases::operation::begin::BeginResult;
use crate::report::error::{Code, Failure, Report};
use crate::report::text::some_of;

impl Stages<'_> {
    /// What `request` would do. It changes nothing, and fails with all that stands in the way.
    pub async fn check(&self, request: &Request) -> Result<BeginResult> {
        let planned = self.begin(self.coordinator, request, true).await?;
        let Some(operation) = &planned.progress.operation else { return Ok(planned) };
        let mut refusals = refusals(self.survey, &planned, operation, self.is_local);
        let is_other = |index: &usize| {
            let it = &self.survey.hosts[*index];
            *index != self.coordinator
                && it.host.is_control_plane()
                && it.host.is_present()
                && it.state() == State::Member
        };
        let others: Vec<_> =
            (0..self.survey.hosts.len()).filter(|it| !planned.resumed && is_other(it)).collect();
        for (index, found) in others
            .iter()
            .zip(join_all(others.iter().map(|it| self.begin(*it, request, true))).await)
        {
            match found {
                Ok(found) if found.fingerprint == planned.fingerprint => {}
                Ok(_) => refusals.push(format!(
                    "{}: it has other keys than {}; give all control-plane nodes the same first",
                    self.address(*index),
                    self.address(self.coordinator)
                )),
                Err(error) => refusals.push(Report::from(&error).with_next_step()),
            }
        }
        if !refusals.is_empty() {
            bail!(Failure::new(
                Code::Preflight,
                format!(
                    "`{}` cannot go on, because of this:\n- {}",
                    operation.command,
                    refusals.join("\n- ")
                )
            ));
        }
        Ok(planned)
    }
}

/// Every node that one of the remaining stages needs has to be in reach, and have nothing else unfinished.
fn refusals(
    survey: &Survey,
    planned: &BeginResult,
    operation: &OperationStatus,
    is_local: bool,
) -> Vec<String> {
    let needs_workers = operation.remaining().iter().any(|it| it.scope == Scope::AllNodes);
    let needed = || planned.progress.nodes.iter().filter(|it| it.control_plane || needs_workers);
    let mut refusals = Vec::new();
    let lacking = needed()
        .filter(|it| host_of(survey, &it.name).is_none() && (it.control_plane || !is_local));
    if let Some(names) = some_of(lacking.map(|it| it.name.as_str())) {
        let silent = survey
            .hosts
            .iter()
            .filter(|it| it.host.is_present() && (needs_workers || it.host.is_control_plane()));
        refusals.extend(silent.filter_map(|it| {
            Some(format!("{}: {}", it.host.address, it.answer.as_ref().err()?.report.message))
        }));
        let step = if is_local {
            "pass --config with the cluster's Inventory"
        } else if refusals.is_empty() {
            "list it in the file"
        } else {
            BRING_BACK
        };
        refusals.push(format!("it has to run on {names} too; {step}"));
    }
    let is_listed =
        |name: &str| planned.progress.nodes.iter().any(|it| it.control_plane && it.name == name);
    for it in survey.hosts.iter().filter(|it| {
        it.host.is_present() && it.host.is_control_plane() && it.state() == State::Member
    }) {
        if it.status().is_some_and(|status| !is_listed(&status.node)) {
            refusals.push(format!("{}: the cluster has no control-plane Node for it, so it would be left out; run `kubestrap doctor` there", it.host.address));
        }
    }
    let ca_of = |it: &Surveyed| it.status()?.cluster.as_ref()?.ca_cert_hash;
    let own_ca = survey.coordinator().and_then(|it| ca_of(&survey.hosts[it]));
    for host in
        needed().filter_map(|it| host_of(survey, &it.name)).map(|index| &survey.hosts[index])
    {
        let address = &host.host.address;
        if let Some(unfinished) = host
            .status()
            .and_then(|it| it.unfinished.as_ref())
            .filter(|it| it.command != "operation run")
        {
            refusals.push(format!(
                "{address}: `{}` has not finished there; {}",
                unfinished.command, unfinished.next_step
            ));
        } else if !planned.resumed && ca_of(host) != own_ca {
            refusals.push(format!("{address}: it belongs to another cluster; correct the file"));
        }
    }
    refusals
}

/// The plan, for people.
pub fn describe(planned: &BeginResult) -> String {
    let Some(operation) = &planned.progress.operation else { return String::new() };
    let title = if planned.resumed {
        format!("{}. These stages are left", operation.line())
    } else {
        format!("The stages of `{}`", operation.command)
    };
    let stages = operation
        .remaining()
        .iter()
        .map(|it| format!("\n  {}, on {}: {}", it.name, it.scope, it.about));
    let notes = planned
        .notes
        .iter()
        .filter(|_| !operation.cancelled)
        .map(|it| format!("\n  {it}"))
        .collect::<String>();
    format!(
        "{title}:{}{}{notes}",
        stages.collect::<String>(),
        if notes.is_empty() { "" } else { "\nWhat is left to you:" }
    )
}
