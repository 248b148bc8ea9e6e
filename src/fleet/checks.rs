//! What only the hosts can tell of a plan, found by dry runs before anything changes.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::StreamExt;
use serde_json::Value;

use super::file::ClusterFile;
use super::plan::{Plan, Step};
use super::steps::Steps;
use super::survey::{ClusterView, HOSTS_AT_ONCE, State, Survey, Surveyed};
use crate::config::Addon;
use crate::report::error::Report;

/// `cluster`, with what the file's settings would change in it.
pub async fn compare_settings(
    steps: &Steps<'_>,
    file: &ClusterFile,
    survey: &Survey,
    mut cluster: ClusterView,
) -> Result<ClusterView> {
    let Some(coordinator) = survey.coordinator().filter(|_| !survey.is_upgrading()) else {
        return Ok(cluster);
    };
    let (address, version) = (&survey.hosts[coordinator].host.address, &cluster.version);
    if file.has_serving_certificates() {
        let approvals = steps
            .try_out(coordinator, &Step::ApproveKubelets)
            .await
            .with_context(|| address.clone())?;
        cluster.has_serving_requests =
            approvals["approved"].as_array().is_some_and(|it| !it.is_empty());
    }
    let mut result;
    if steps.involves_helm() {
        let settings = Step::ReconfigureCluster(version.clone());
        let settings =
            async { steps.try_out(coordinator, &settings).await.with_context(|| address.clone()) };
        (result, cluster.addon_changes) =
            tokio::try_join!(settings, steps.plan_with_helm(&cluster))?;
        cluster.changes = serde_json::from_value(result["clusterChanges"].take())?;
    } else {
        result = steps
            .try_out(coordinator, &Step::Addons(version.clone()))
            .await
            .with_context(|| address.clone())?;
        let lines: Vec<String> = serde_json::from_value(result["clusterChanges"].take())?;
        let is_of = |line: &str, addon: &Addon| {
            addon.source().is_none() && line.starts_with(&format!("addon {addon}: "))
        };
        let is_early = |line: &String| {
            !line.starts_with("addon ") || file.addons().iter().any(|it| is_of(line, it))
        };
        (cluster.changes, cluster.addon_changes) = lines.into_iter().partition(is_early);
    }
    // Only the patches can differ from what a host's own status has compared.
    let is_asked = |(index, it): &(usize, &Surveyed)| {
        *index != coordinator
            && it.state() == State::Member
            && it.host.is_present()
            && file.patches().is_some()
    };
    let others = survey
        .hosts
        .iter()
        .enumerate()
        .filter(is_asked)
        .map(|(index, _)| (index, Step::Reconfigure));
    for (index, result) in
        try_all(steps, others).await.into_iter().chain([(coordinator, Ok(result))])
    {
        let lines: Vec<String> = match result {
            Ok(mut result) => serde_json::from_value(result["nodeChanges"].take())?,
            // It is refused when it is that host's turn, and until then holds up no other.
            Err(error) => vec![format!("cannot be compared: {error:#}")],
        };
        cluster.node_changes.extend((!lines.is_empty()).then_some((index, lines)));
    }
    Ok(cluster)
}

/// Adds to the plan's refusals, and returns a line for each Pod that would lose data.
pub async fn try_plan(steps: &Steps<'_>, survey: &Survey, plan: &mut Plan) -> Vec<String> {
    let mut trials = BTreeSet::new();
    for task in plan.batches.iter().flat_map(|batch| &batch.tasks) {
        // The address of a cluster whose init is resumed is its own.
        let is_blank = survey.hosts[task.host].state() == State::Blank;
        let can_be_refused = |step: &&Step| {
            matches!(
                step,
                Step::Prepare(_)
                    | Step::Drain
                    | Step::Remove(_)
                    | Step::ChangeEndpoint
                    | Step::EncryptSecrets
            ) || **step == Step::Init && is_blank
        };
        trials
            .extend(task.steps.iter().filter(can_be_refused).map(|step| (task.host, step.clone())));
    }
    let mut losses = Vec::new();
    for (index, result) in try_all(steps, trials).await {
        let address = &survey.hosts[index].host.address;
        match result {
            Ok(result) => {
                let lines =
                    result["losses"].as_array().into_iter().flatten().filter_map(Value::as_str);
                losses.extend(lines.map(|line| format!("{address}: {line}")));
            }
            Err(error) => plan.refusals.push(refusal(address, &error)),
        }
    }
    plan.refusals.dedup();
    losses
}

async fn try_all(
    steps: &Steps<'_>,
    trials: impl IntoIterator<Item = (usize, Step)>,
) -> Vec<(usize, Result<Value>)> {
    let try_one = async |(index, step): (usize, Step)| (index, steps.try_out(index, &step).await);
    futures::stream::iter(trials).map(try_one).buffered(HOSTS_AT_ONCE).collect().await
}

fn refusal(address: &str, error: &anyhow::Error) -> String {
    let mut report = Report::from(error);
    // A drain's advice names flags, which the file has fields for.
    if let Some(step) = report.next_step.as_mut().filter(|it| it.contains("--delete-")) {
        "save what you need, and set `drain.deleteEmptyDirData` or `drain.deleteUnmanagedPods` in the Inventory; for an upgrade, `drain.keepLocalPods` leaves them running".clone_into(step);
    }
    // A staged operation has named the host itself.
    let (host, text) = (format!("{address}: "), report.with_next_step());
    format!("{host}{}", text.strip_prefix(&host).unwrap_or(&text))
}
