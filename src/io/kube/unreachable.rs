//! Why an HTTP exchange did not take place.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};

use http_body_util::LengthLimitError;

use crate::report::error::describe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreachableKind {
    Refused,
    Silent,
    Unresolvable,
    Tls,
    Oversize,
    NoEtcd,
    Other,
}

impl UnreachableKind {
    fn of(cause: &(dyn Error + 'static)) -> Option<Self> {
        match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::ConnectionRefused) => Some(Self::Refused),
            Some(ErrorKind::TimedOut | ErrorKind::HostUnreachable) => Some(Self::Silent),
            _ if cause.is::<rustls::Error>() => Some(Self::Tls),
            _ if cause.is::<LengthLimitError>() => Some(Self::Oversize),
            // hyper's connector has no public error type to match on.
            _ if cause.to_string().starts_with("dns error") => Some(Self::Unresolvable),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Unreachable {
    pub kind: UnreachableKind,
    server: String,
    detail: String,
}

impl Unreachable {
    pub(super) fn new(server: String, error: &(dyn Error + 'static)) -> Self {
        let causes: Vec<_> = std::iter::successors(Some(error), |cause| cause_of(*cause)).collect();
        let kind = causes.iter().find_map(|cause| UnreachableKind::of(*cause));
        let detail = describe(causes.last().copied().unwrap_or(error));
        Self { kind: kind.unwrap_or(UnreachableKind::Other), server, detail }
    }

    pub(super) fn without_etcd(server: String) -> Self {
        Self { kind: UnreachableKind::NoEtcd, server, detail: String::new() }
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { server, detail, .. } = self;
        match self.kind {
            UnreachableKind::Refused => write!(out, "{server} refused the connection"),
            UnreachableKind::Silent => write!(out, "{server} does not answer (filtered, or down)"),
            UnreachableKind::Unresolvable => write!(out, "the name in {server} does not resolve"),
            UnreachableKind::Tls => write!(out, "TLS with {server} failed: {detail}"),
            UnreachableKind::Oversize => {
                write!(out, "{server} sent an answer beyond the size limit")
            }
            UnreachableKind::NoEtcd => {
                write!(out, "{server} is up, but its etcd is down or has no quorum")
            }
            UnreachableKind::Other => write!(out, "cannot reach {server}: {detail}"),
        }
    }
}

impl Error for Unreachable {}

/// `io::Error` hides the error it wraps from `source`.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => error.source(),
    }
}
