//! Whether a request changed the cluster.

use serde_json::Value;

use super::http::{Answer, Http, Request};
use super::rejection::Rejection;
use super::unreachable::{Unreachable, UnreachableKind};
use crate::report::events::Events;

/// Holding a Lease is no change, and reviews are questions.
const UNCOUNTED_GROUPS: [&str; 3] =
    ["/apis/coordination.k8s.io/", "/apis/authentication.k8s.io/", "/apis/authorization.k8s.io/"];

/// Sends a request, perhaps several times, and notes a change unless the answers rule one out.
/// It does so when dropped, because a deadline or an interrupt may cut a write short.
pub(super) struct TrackedRequest<'a> {
    events: &'a Events,
    request: &'a Request,
    may_have_changed: bool,
}

impl<'a> TrackedRequest<'a> {
    pub fn new(events: &'a Events, request: &'a Request) -> Self {
        Self { events, request, may_have_changed: false }
    }

    pub async fn send(&mut self, http: &Http) -> Result<Answer, Unreachable> {
        let by_earlier_attempt = std::mem::replace(&mut self.may_have_changed, true);
        let outcome = http.call_api(self.request.clone()).await;
        self.may_have_changed = by_earlier_attempt || may_have_taken_effect(&outcome);
        outcome
    }

    /// The server keeps the resourceVersion of an object that a write leaves as it was.
    pub fn compare(&mut self, before: &Value, after: &Value) {
        let version = "/metadata/resourceVersion";
        if before.pointer(version).is_some_and(|old| after.pointer(version) == Some(old)) {
            self.may_have_changed = false;
        }
    }
}

impl Drop for TrackedRequest<'_> {
    fn drop(&mut self) {
        if self.may_have_changed && is_counted(self.request) {
            self.events.changes().note();
        }
    }
}

fn is_counted(request: &Request) -> bool {
    let path = request.uri().path();
    let is_uncounted = UNCOUNTED_GROUPS.iter().any(|group| path.starts_with(group));
    !request.method().is_safe() && !is_uncounted
}

fn may_have_taken_effect(outcome: &Result<Answer, Unreachable>) -> bool {
    match outcome {
        // etcd may still commit a write that the API server has given up on.
        Ok(answer) if answer.status >= 500 => !Rejection::from(answer).is_etcd_full(),
        Ok(answer) => answer.status < 300,
        Err(error) => {
            !matches!(error.kind, UnreachableKind::Refused | UnreachableKind::Unresolvable)
        }
    }
}
