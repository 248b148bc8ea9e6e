//! One API call, tried again for as long as its failure may pass.
//!
//! kube builds the requests, but its `Api` does not send them: it reads answers of any size, loses
//! the HTTP status of a proxy's JSON error, and does not tell which URL it called.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use super::changes::TrackedRequest;
use super::http::Request;
use super::rejection::{Rejection, unless_status};
use super::{Answer, Cluster, PUBLIC, SYSTEM, UnreachableKind};
use crate::io::wait::{PollResult, Wait};

/// An API server that has just started rejects good tokens until it has read their Secrets.
const UNAUTHORIZED_GRACE: Duration = Duration::from_secs(3);

impl Cluster {
    /// The JSON document at `path`, such as `/version`, or `None` for 404.
    pub async fn read(&self, path: &str) -> Result<Option<Value>> {
        self.find(http::Request::get(path).body(Vec::new())?).await
    }

    /// Sends a read. `None` for 404, and in a dry run without a cluster.
    pub(super) async fn find(&self, request: Request) -> Result<Option<Value>> {
        if self.http.is_none() {
            return Ok(None);
        }
        unless_status(404, self.call(request, None).await)
    }

    /// `before` is the object that the request writes over, if it was read.
    pub(super) async fn call(&self, request: Request, before: Option<&Value>) -> Result<Value> {
        let http = self.http.as_ref().context("a dry run without a cluster cannot call one")?;
        let started = Instant::now();
        self.events.detail(describe(&request));
        let mut tracked = TrackedRequest::new(&self.events, &request);
        let attempt = async || {
            let answer = match tracked.send(http).await {
                Ok(answer @ Answer { status: 200..300, .. }) => {
                    return Ok(PollResult::Ready(answer));
                }
                Ok(answer) => answer,
                Err(error) if error.kind == UnreachableKind::Tls => return Err(error.into()),
                Err(error) => return Ok(PollResult::pending(error)),
            };
            let rejection = Rejection::from(&answer);
            let may_pass = match answer.status {
                401 => started.elapsed() < UNAUTHORIZED_GRACE.min(self.timeout / 2),
                // Until it has read the RBAC rules, an API server forbids everything.
                403 => !http.is_ready().await,
                404 => creates_in_system_namespace(&request),
                429 | 500.. => !rejection.is_etcd_full(),
                _ => false,
            };
            if may_pass { Ok(PollResult::pending(rejection)) } else { Err(rejection.into()) }
        };
        let answer = Wait::new(&self.events, "the API server", self.timeout).until(attempt).await?;
        let after =
            serde_json::from_slice(&answer.body).context("the API server's answer is not JSON")?;
        if let Some(before) = before {
            tracked.compare(before, &after);
        }
        Ok(after)
    }
}

/// Without the stray `?` and `&` that kube leaves in a URL.
fn describe(request: &Request) -> String {
    let url = request.uri().to_string().replace("?&", "?");
    format!("{} {}", request.method(), url.trim_end_matches('?'))
}

/// A new API server creates these namespaces a moment after it starts to serve.
fn creates_in_system_namespace(request: &Request) -> bool {
    let is_in = |namespace| request.uri().path().contains(&format!("/namespaces/{namespace}/"));
    request.method() == Method::POST && (is_in(SYSTEM) || is_in(PUBLIC))
}
