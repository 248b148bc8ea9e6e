//! The only code that talks to Kubernetes. Every change is a method of [`Cluster`], so a dry run
//! shows it instead of sending it.

mod apply;
mod changes;
mod download;
mod dry_run;
mod http;
mod kubeconfig;
mod objects;
mod place;
mod pods;
mod proxy;
mod rejection;
mod requests;
#[cfg(test)]
mod tests;
mod unreachable;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, ObjectMeta};

pub use self::http::{Answer, Http, Trust};
pub use apply::{FIELD_MANAGER, ObjectId, Preview};
pub use download::{download, download_to};
pub use kube::ResourceExt;
pub use kubeconfig::{Credentials, Kubeconfig};
pub use proxy::{is_this_machine, proxy_environment, proxy_for};
pub use rejection::status_of;
pub use unreachable::{Unreachable, UnreachableKind};

use crate::report::events::Events;
use dry_run::Planned;

pub const SYSTEM: &str = "kube-system";
pub const PUBLIC: &str = "kube-public";

pub struct Cluster {
    events: Events,
    /// Absent in the dry run of a cluster that does not exist yet.
    http: Option<Http>,
    /// How long one call may keep trying.
    timeout: Duration,
    planned: Option<Planned>,
    /// What the server was seen to serve, by API version.
    kinds: RefCell<HashMap<String, Vec<APIResource>>>,
}

impl Cluster {
    /// Prepares a client. Nothing is sent until the first call.
    pub async fn connect(
        events: &Events,
        kubeconfig: &Kubeconfig,
        timeout: impl Into<Duration>,
    ) -> Result<Self> {
        let http = Some(Http::for_kubeconfig(kubeconfig).await?);
        Ok(Self::new(events, http, timeout.into()))
    }

    fn new(events: &Events, http: Option<Http>, timeout: Duration) -> Self {
        Self { events: events.clone(), http, timeout, planned: None, kinds: RefCell::default() }
    }

    /// An empty cluster that exists only in a dry run's memory.
    pub fn in_memory(events: &Events) -> Self {
        Self::new(events, None, Duration::ZERO).dry_run()
    }

    /// Reads still reach the server; changes are only shown.
    pub fn dry_run(self) -> Self {
        self.events.changes().start_dry_run();
        Self { planned: Some(Planned::default()), ..self }
    }

    pub fn is_dry_run(&self) -> bool {
        self.planned.is_some()
    }

    pub fn events(&self) -> &Events {
        &self.events
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

/// `namespace` is empty for kinds that have none.
pub fn meta(namespace: &str, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        namespace: (!namespace.is_empty()).then(|| namespace.to_owned()),
        ..ObjectMeta::default()
    }
}
