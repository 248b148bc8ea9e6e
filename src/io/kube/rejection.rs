//! The API server's refusal of a request.

use std::fmt;

use anyhow::Result;
use kube::core::Status;

use super::Answer;

#[derive(Debug)]
pub(super) struct Rejection(pub Box<Status>);

impl Rejection {
    /// A proxy or load balancer may answer with any body, so the code is the HTTP status.
    pub fn from(answer: &Answer) -> Self {
        let mut status: Status = serde_json::from_slice(&answer.body).unwrap_or_default();
        if status.message.is_empty() {
            status.message =
                String::from_utf8_lossy(&answer.body).trim().chars().take(200).collect();
        }
        // What follows is the value itself, which may be a Secret's.
        if let Some((cause, _)) = status.message.split_once(", got &value.valueUnstructured{") {
            status.message = format!("{cause}, got another type");
        }
        Self(status.with_code(answer.status).boxed())
    }

    /// It stays so until its operator acts.
    pub fn is_etcd_full(&self) -> bool {
        self.0.message.contains("database space exceeded")
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the API server answered {}: {}", self.0.code, self.0.message)?;
        if self.is_etcd_full() {
            out.write_str("; see \"A full etcd\" in docs/recovery.md")?;
        }
        Ok(())
    }
}

impl std::error::Error for Rejection {}

/// The HTTP status with which the API server refused a call, if that is what `error` is.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Rejection>().map(|rejection| rejection.0.code)
}

/// Turns one expected refusal into `None`.
pub(super) fn unless_status<T>(status: u16, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if status_of(&error) == Some(status) => Ok(None),
        result => result.map(Some),
    }
}
