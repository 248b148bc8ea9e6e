//! The calls on a Pod that are neither reads nor writes of it.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{EvictParams, LogParams};

use super::changes::TrackedRequest;
use super::place::Place;
use super::rejection::Rejection;
use super::{Answer, Cluster};

impl Cluster {
    /// Asks once. Returns the reason if the answer is "not now", as a disruption budget's is.
    pub async fn evict(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        let place = Place::named::<Pod>(namespace, name);
        let Some(http) = self.http.as_ref().filter(|_| !self.is_dry_run()) else {
            self.events.step(format!("would evict {}", place.label));
            return Ok(None);
        };
        let request = place.collection.evict(name, &EvictParams::default())?;
        match TrackedRequest::new(&self.events, &request).send(http).await {
            Ok(answer) => {
                eviction_outcome(&answer).with_context(|| format!("cannot evict {}", place.label))
            }
            Err(unreachable) => Ok(Some(unreachable.to_string())),
        }
    }

    /// What the container wrote last. Empty if that cannot be had.
    pub async fn log_tail(
        &self,
        namespace: &str,
        name: &str,
        container: &str,
        lines: usize,
    ) -> Vec<String> {
        let container = Some(container.to_owned());
        let params =
            LogParams { container, tail_lines: lines.try_into().ok(), ..LogParams::default() };
        let request = Place::named::<Pod>(namespace, name).collection.logs(name, &params);
        let (Some(http), Ok(request)) = (&self.http, request) else { return Vec::new() };
        let answer = http.send(request).await;
        let log = answer.ok().filter(|answer| answer.status == 200).map(|answer| answer.body);
        String::from_utf8_lossy(&log.unwrap_or_default()).lines().map(str::to_owned).collect()
    }
}

fn eviction_outcome(answer: &Answer) -> Result<Option<String>, Rejection> {
    let rejection = Rejection::from(answer);
    let causes = || rejection.0.details.iter().flat_map(|details| &details.causes);
    // The namespace's controller is about to delete the Pod.
    let is_ending = causes().any(|cause| cause.reason == "NamespaceTerminating");
    // Only this names the budget.
    let budget =
        causes().find(|cause| cause.reason == "DisruptionBudget").map(|it| it.message.clone());
    match answer.status {
        200..300 | 404 => Ok(None),
        403 if is_ending => Ok(Some(rejection.0.message)),
        409 | 429 | 500.. => Ok(budget.or(Some(rejection.0.message))),
        _ => Err(rejection),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_eviction_in_a_namespace_that_is_being_deleted_is_tried_again() {
        let forbidden = |reason: &str| {
            let status = json!({"message": "no", "details": {"causes": [{"reason": reason}]}});
            eviction_outcome(&Answer { status: 403, body: status.to_string().into() })
        };
        assert_eq!(forbidden("NamespaceTerminating").unwrap().as_deref(), Some("no"));
        assert!(forbidden("Other").is_err());
    }
}
