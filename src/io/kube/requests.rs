//! One API call, tried again for as long as its failure may pass.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use super::{Answer, Cluster, Http, PUBLIC, SYSTEM, UnreachableKind};
use crate::io::wait::{PollResult, Wait};

/// An API server that has just started rejects good tokens until it has read their Secrets.
const UNAUTHORIZED_GRACE: Duration = Duration::from_secs(3);

/// It stays so until its operator acts.
const ETCD_IS_FULL: &str = "database space exceeded";

/// The API server said no.
#[derive(Debug)]
pub(super) struct Rejection {
    status: u16,
    pub message: String,
    pub causes: Vec<String>,
}

impl Rejection {
    pub fn from(answer: &Answer) -> Self {
        let status: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let message = match status["message"].as_str() {
            Some(message) => message.to_owned(),
            None => String::from_utf8_lossy(&answer.body).trim().chars().take(200).collect(),
        };
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        let causes =
            causes.filter_map(|cause| cause["reason"].as_str().map(String::from)).collect();
        Self { status: answer.status, message, causes }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the API server answered {}: {}", self.status, self.message)?;
        if self.message.contains(ETCD_IS_FULL) {
            out.write_str("; see \"A full etcd\" in docs/recovery.md")?;
        }
        Ok(())
    }
}

impl std::error::Error for Rejection {}

/// The HTTP status with which the API server refused a call, if that is what `error` is.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Rejection>().map(|rejection| rejection.status)
}

/// Turns one expected refusal into `None`.
pub(super) fn unless_status<T>(status: u16, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if status_of(&error) == Some(status) => Ok(None),
        result => result.map(Some),
    }
}

impl Cluster {
    /// The JSON document at `path`, such as `/version`, or `None` for 404.
    pub async fn read(&self, path: &str) -> Result<Option<Value>> {
        if let Some(object) = self.planned.as_ref().and_then(|planned| planned.get(path)) {
            return Ok(object);
        }
        if self.http.is_none() {
            return Ok(None);
        }
        unless_status(404, self.call(Method::GET, path, None).await)
    }

    /// `body` is a media type and content.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value> {
        let http = self.http.as_ref().context("a dry run without a cluster cannot call one")?;
        let started = Instant::now();
        self.events.detail(format!("{method} {path}"));
        let attempt = async || {
            let body = body.map(|(kind, value)| (kind, value.to_string().into_bytes()));
            let answer = match http.call_api(method.clone(), path, body).await {
                Ok(answer) => answer,
                Err(error) if error.kind == UnreachableKind::Tls => return Err(error.into()),
                Err(error) => return Ok(PollResult::pending(error)),
            };
            let passing = match answer.status {
                200..300 => return Ok(PollResult::Ready(answer)),
                401 => started.elapsed() < UNAUTHORIZED_GRACE.min(self.timeout / 2),
                403 => is_starting(http).await,
                404 => method == Method::POST && is_in_system_namespace(path),
                429 | 500.. => !Rejection::from(&answer).message.contains(ETCD_IS_FULL),
                _ => false,
            };
            let rejection = Rejection::from(&answer);
            if passing { Ok(PollResult::pending(rejection)) } else { Err(rejection.into()) }
        };
        let answer = Wait::new(&self.events, "the API server", self.timeout).until(attempt).await;
        // A write that got no answer may have been made. Holding the Lease is no change.
        let is_rejected = answer.as_ref().is_err_and(|error| error.is::<Rejection>());
        if method != Method::GET && !is_rejected && !path.contains("/leases") {
            self.events.changes().note();
        }
        let answer = answer?;
        serde_json::from_slice(&answer.body).context("the API server's answer is not JSON")
    }
}

/// Until it has read the RBAC rules, an API server forbids everything, even this public path.
async fn is_starting(http: &Http) -> bool {
    http.get("/readyz").await.map_or(true, |answer| answer.status != 200)
}

/// A new API server creates these namespaces a moment after it starts to serve.
fn is_in_system_namespace(path: &str) -> bool {
    [SYSTEM, PUBLIC].iter().any(|namespace| path.contains(&format!("/namespaces/{namespace}/")))
}
