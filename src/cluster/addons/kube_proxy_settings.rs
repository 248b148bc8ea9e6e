//! Giving a running kube-proxy other settings, and taking them back if it does not start with them.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ConfigMap, ContainerStatus, Pod};
use sha2::{Digest, Sha256};

use super::kube_proxy::{self, CONFIG_KEY, NAME};
use crate::config::InitConfig;
use crate::io::kube::{Cluster, ResourceExt, SYSTEM};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure, Outcome, Report};
use crate::report::text::quote_log;

/// A change of it has the DaemonSet replace its Pods, one node at a time.
const ANNOTATION: &str = "kubestrap.io/settings";
/// On the ConfigMap, until the new settings have been seen to work.
const PREVIOUS: &str = "kubestrap.io/previous-settings";
/// It has no probe, and exits within moments if it cannot use its settings.
const PROVING_TIME: Duration = Duration::from_secs(4);
const LOG_LINES: usize = 5;

/// Whether an interrupted run has left settings that nobody has seen work.
pub async fn is_unproven(cluster: &Cluster) -> Result<bool> {
    let map = cluster.get::<ConfigMap>(SYSTEM, NAME).await?;
    Ok(map.is_some_and(|it| it.annotations().contains_key(PREVIOUS)))
}

pub async fn apply(cluster: &Cluster, config: &InitConfig, limit: Duration) -> Result<()> {
    let text = kube_proxy::text_of(&kube_proxy::configuration(config))?;
    let (mark, previous) = distribute(cluster, &text).await?;
    if cluster.is_dry_run() {
        return Ok(());
    }
    let outcome = await_first_pod(cluster, &mark, limit).await;
    let _deferral = cluster.events().interrupt().defer();
    if outcome.is_err() {
        distribute(cluster, &previous).await?;
    }
    let settle = |map: &mut ConfigMap| {
        map.annotations_mut().remove(PREVIOUS);
        Ok(())
    };
    cluster.modify(SYSTEM, NAME, settle).await?;
    let Err(error) = outcome else { return Ok(()) };
    let line =
        "Rolled back: kube-proxy has its previous settings. The file's other changes so far stay.";
    bail!(
        Failure::after(&Report::from(&error), Code::RolledBack, Outcome::HalfDone, line)
            .next_step("correct the KubeProxyConfiguration, and run this command again")
    )
}

/// Returns the mark of the Pods that will have `text`, and the last settings that have worked.
async fn distribute(cluster: &Cluster, text: &str) -> Result<(String, String)> {
    let (mark, mut previous) = (hex::encode(&Sha256::digest(text)[..8]), String::new());
    let store = |map: &mut ConfigMap| {
        let old = map.data.get_or_insert_default().insert(CONFIG_KEY.to_owned(), text.to_owned());
        let kept = map.annotations_mut().entry(PREVIOUS.to_owned());
        previous = kept.or_insert(old.unwrap_or_default()).clone();
        Ok(())
    };
    cluster.modify(SYSTEM, NAME, store).await?;
    let annotate = |set: &mut DaemonSet| {
        let template = set.spec.get_or_insert_default().template.metadata.get_or_insert_default();
        template.annotations.get_or_insert_default().insert(ANNOTATION.to_owned(), mark.clone());
        Ok(())
    };
    cluster.modify(SYSTEM, NAME, annotate).await?;
    Ok((mark, previous))
}

async fn await_first_pod(cluster: &Cluster, mark: &str, limit: Duration) -> Result<()> {
    let poll = async || {
        let selector = [("labelSelector", "k8s-app=kube-proxy")];
        let pods = cluster.list_as(SYSTEM, &selector, |pod| status_if_marked(pod, mark)).await?;
        let pods: Vec<_> = pods.into_iter().flatten().collect();
        let has_exited = |it: &ContainerStatus| {
            it.restart_count > 0
                || it.state.as_ref().is_some_and(|state| state.terminated.is_some())
        };
        if let Some((name, status)) = pods.iter().find(|(_, status)| has_exited(status)) {
            let log = quote_log(&cluster.log_tail(SYSTEM, name, &status.name, LOG_LINES).await);
            bail!("kube-proxy exits with the new settings:{log}");
        }
        let runs = pods.iter().any(|(_, status)| status.ready);
        Ok(PollResult::ready_if(runs, "none has started; a node that is down holds up the others"))
    };
    Wait::new(cluster.events(), "a kube-proxy with the new settings", limit)
        .until_stable(PROVING_TIME, poll)
        .await
}

fn status_if_marked(pod: Pod, mark: &str) -> Option<(String, ContainerStatus)> {
    if pod.annotations().get(ANNOTATION)? != mark || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    Some((pod.metadata.name?, pod.status?.container_statuses?.into_iter().next()?))
}
