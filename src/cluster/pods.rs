//! The calls on a Pod that are neither reads nor writes of it.

use anyhow::{Context, Result};
use http::Method;
use serde_json::json;

use super::Cluster;
use super::objects::Place;
use super::requests::Rejection;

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
        match answer.status {
            200..300 | 404 => Ok(None),
            409 | 429 | 500.. => Ok(Some(Rejection::from(&answer).message)),
            _ => Err(Rejection::from(&answer))
                .with_context(|| format!("cannot evict {}", place.label)),
        }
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
