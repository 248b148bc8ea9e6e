//! The calls on a Pod that are neither reads nor writes of it.

use anyhow::{Context, Result};
use http::Method;
use serde_json::json;

use super::objects::Place;
use super::requests::Rejection;
use super::{Answer, Cluster};

impl Cluster {
    /// Asks once. Returns the reason if the answer is "not now", as a disruption budget's is.
    pub async fn evict(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        let place = Place::new("v1", "Pod", "pods", namespace, name);
        let Some(http) = self.http.as_ref().filter(|_| !self.is_dry_run()) else {
            self.events.step(format!("would evict {}", place.label));
            return Ok(None);
        };
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
        let body = Some(("application/json", eviction.to_string().into_bytes()));
        let answer =
            match http.call_api(Method::POST, &format!("{}/eviction", place.path), body).await {
                Ok(answer) => answer,
                Err(unreachable) => return Ok(Some(unreachable.to_string())),
            };
        eviction_outcome(&answer).with_context(|| format!("cannot evict {}", place.label))
    }

    /// What its only container wrote last. Empty if that cannot be had.
    pub async fn log_tail(&self, namespace: &str, name: &str, lines: usize) -> Vec<String> {
        let Some(http) = &self.http else { return Vec::new() };
        let place = Place::new("v1", "Pod", "pods", namespace, name);
        let answer = http.get(&format!("{}/log?tailLines={lines}", place.path)).await;
        let log = answer.ok().filter(|answer| answer.status == 200).map(|answer| answer.body);
        String::from_utf8_lossy(&log.unwrap_or_default()).lines().map(str::to_owned).collect()
    }
}

fn eviction_outcome(answer: &Answer) -> Result<Option<String>, Rejection> {
    let rejection = Rejection::from(answer);
    // The namespace's controller is about to delete the Pod.
    let is_ending = rejection.causes.iter().any(|cause| cause == "NamespaceTerminating");
    match answer.status {
        200..300 | 404 => Ok(None),
        403 if is_ending => Ok(Some(rejection.message)),
        409 | 429 | 500.. => Ok(Some(rejection.message)),
        _ => Err(rejection),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eviction_in_a_namespace_that_is_being_deleted_is_tried_again() {
        let forbidden = |reason: &str| {
            let status = json!({"message": "no", "details": {"causes": [{"reason": reason}]}});
            eviction_outcome(&Answer {
                status: 403,
                body: status.to_string().into(),
                location: None,
            })
        };
        assert_eq!(forbidden("NamespaceTerminating").unwrap().as_deref(), Some("no"));
        assert!(forbidden("Other").is_err());
    }
}
