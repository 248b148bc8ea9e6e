//! Holding the cluster's Lease through whichever API server is ready.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::select_ok;

use crate::config::ApiEndpoint;
use crate::etcd::{self, Etcd};
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, Http, Kubeconfig};
use crate::node;

const API_CALL: Duration = Duration::from_secs(15);
/// One slow answer is no sign that the API is down.
const READINESS_ROUNDS: usize = 3;
const READINESS_PAUSE: Duration = Duration::from_millis(500);

pub struct LeaseHolder {
    host: Host,
    /// From `--kubeconfig`.
    given: Option<Kubeconfig>,
    acquired: Cell<Option<Instant>>,
}

impl LeaseHolder {
    pub fn new(host: &Host, given: Option<Kubeconfig>) -> Self {
        Self { host: host.clone(), given, acquired: Cell::default() }
    }

    /// `--kubeconfig`, or else admin.conf towards this node's own API server.
    pub fn kubeconfig(&self) -> Result<Kubeconfig> {
        self.given.clone().map_or_else(|| node::admin_kubeconfig(&self.host), Ok)
    }

    /// Acquires or renews the Lease, unless no API server takes writes: then no other node can
    /// acquire it either.
    pub async fn hold(&self, length: Duration, timeout: Duration) -> Result<()> {
        let (events, acquired) = (self.host.events(), self.acquired.get());
        if self.host.is_dry_run() || acquired.is_some_and(|since| since.elapsed() < length / 4) {
            return Ok(());
        }
        let Some(api) = self.writable_api().await else {
            events.detail("no API server takes writes, so the Lease is not taken");
            return Ok(());
        };
        match api.acquire_lease(&node::own_name(&self.host)?, length, timeout).await {
            Ok(()) => self.acquired.set(Some(Instant::now())),
            Err(error) if acquired.is_some_and(|since| since.elapsed() < length) => {
                events.detail(error)
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Also one that an earlier run on this node has left.
    pub async fn release(&self) {
        if !self.host.is_dry_run() {
            self.release_at(self.writable_api().await).await;
        }
    }

    /// For a node whose own API server has lost its etcd.
    pub async fn release_through(&self, others: &[IpAddr]) {
        // Members that go by names have no addresses.
        if others.is_empty() {
            return self.release().await;
        }
        let api = match self.kubeconfig() {
            Ok(own) => self.first_ready(&self.towards(&own, others)).await,
            Err(_) => None,
        };
        self.release_at(api).await;
    }

    async fn release_at(&self, api: Option<Cluster>) {
        let was_held = self.acquired.take().is_some();
        let Ok(node) = node::own_name(&self.host) else { return };
        match api {
            Some(api) => api.release_lease_or_warn(&node).await,
            None if was_held => self.host.events().warn(
                "turn-not-ended",
                "no API server takes writes, so other nodes have to wait until this node's Lease expires",
            ),
            None => {}
        }
    }

    /// Of this node's API server, the shared endpoint, and those beside etcd's other members.
    async fn writable_api(&self) -> Option<Cluster> {
        let own = self.kubeconfig().ok()?;
        if etcd::is_full(&self.host).await {
            return None;
        }
        let etcd = Etcd::on_this_node(&self.host).ok().flatten();
        let others = etcd.map(|it| it.addresses_of_others()).unwrap_or_default();
        let mut candidates = vec![own.clone()];
        candidates.extend(self.host.kubeconfig(paths::ADMIN_KUBECONFIG).ok().flatten());
        candidates.extend(self.towards(&own, &others));
        self.first_ready(&candidates).await
    }

    async fn first_ready(&self, candidates: &[Kubeconfig]) -> Option<Cluster> {
        for _ in 0..READINESS_ROUNDS {
            let probes = candidates.iter().map(|it| if_ready(it).boxed_local());
            if let Ok((kubeconfig, _)) = select_ok(probes).await {
                return self.host.connect(kubeconfig, API_CALL).await.ok();
            }
            tokio::time::sleep(READINESS_PAUSE).await;
        }
        None
    }

    /// `own`, turned to the API server at each address.
    fn towards(&self, own: &Kubeconfig, addresses: &[IpAddr]) -> Vec<Kubeconfig> {
        let local = node::api_endpoint(&self.host).ok().flatten().unwrap_or_default();
        let at = |address: &IpAddr| {
            let endpoint = ApiEndpoint { advertise_address: *address, ..local.clone() };
            let mut kubeconfig = own.clone();
            kubeconfig.set_server(&endpoint.endpoint().url());
            kubeconfig
        };
        addresses.iter().map(at).collect()
    }
}

async fn if_ready(kubeconfig: &Kubeconfig) -> Result<&Kubeconfig> {
    ensure!(Http::for_kubeconfig(kubeconfig).await?.is_ready().await, "not ready");
    Ok(kubeconfig)
}
