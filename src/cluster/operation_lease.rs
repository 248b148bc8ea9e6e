//! The Lease of an operation on the whole cluster, such as `apply`. While it is held, commands
//! that would change the cluster are refused, unless they are that operation's own steps.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, Kubeconfig, SYSTEM, meta};
use crate::node;
use crate::report::error::{Code, Failure};

/// A step finds the id of the operation that it belongs to here.
pub const HOLDER_VARIABLE: &str = "KUBESTRAP_LEASE_HOLDER";
pub const LENGTH: Duration = Duration::from_secs(30);
const NAME: &str = "kubestrap-operation";
/// Repairs must not wait for an API that is down.
const LONGEST_CALL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub id: String,
    pub renewed: Timestamp,
}

impl Holder {
    pub fn refusal(&self) -> Failure {
        Failure::new(Code::Locked, format!("another operation holds the cluster: {}", self.id))
            .next_step("let it finish; if it was killed, its hold ends within a minute")
    }

    fn of(lease: &Lease, now: Timestamp) -> Option<Self> {
        let spec = lease.spec.as_ref()?;
        let (id, renewed) = (spec.holder_identity.clone()?, spec.renew_time.as_ref()?.0);
        let length = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
        (now.duration_since(renewed) < length).then_some(Self { id, renewed })
    }
}

/// Acquires or renews it, and returns whoever else has it. Without an API, nobody does.
pub async fn claim(host: &Host, id: &str) -> Option<Holder> {
    let claim = LeaseSpec {
        holder_identity: Some(id.to_owned()),
        lease_duration_seconds: LENGTH.as_secs().try_into().ok(),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    };
    let claim_if_free = |lease: &mut Lease| {
        if Holder::of(lease, Timestamp::now()).is_none_or(|it| it.id == id) {
            lease.spec = Some(claim.clone());
        }
        Ok(())
    };
    let take = async |api: &Cluster| {
        loop {
            if let Some(lease) = api.modify(SYSTEM, NAME, claim_if_free).await? {
                return Ok(lease);
            }
            let new = Lease { metadata: meta(SYSTEM, NAME), spec: Some(claim.clone()) };
            if let Some(lease) = api.create(&new).await? {
                return Ok(lease);
            }
        }
    };
    // This node's own API server is away while it is upgraded.
    let lease = match ask(host, &take).await {
        Some(lease) => lease,
        None => ask_through(host, host.kubeconfig(paths::ADMIN_KUBECONFIG).ok()??, take).await?,
    };
    Holder::of(&lease, Timestamp::now()).filter(|it| it.id != id)
}

pub async fn release(host: &Host, id: &str) {
    let release = |lease: &mut Lease| {
        if Holder::of(lease, Timestamp::now()).is_some_and(|it| it.id == id) {
            lease.spec = Some(LeaseSpec::default());
        }
        Ok(())
    };
    ask(host, async |api| api.modify(SYSTEM, NAME, release).await).await;
}

/// Only a control-plane node may read the Lease.
pub async fn refuse_if_anothers(host: &Host) -> Result<()> {
    if host.is_dry_run() {
        return Ok(());
    }
    let lease = ask(host, async |api| api.get::<Lease>(SYSTEM, NAME).await).await.flatten();
    let own = std::env::var(HOLDER_VARIABLE).unwrap_or_default();
    match lease.and_then(|it| Holder::of(&it, Timestamp::now())) {
        Some(holder) if holder.id != own => bail!(holder.refusal()),
        _ => Ok(()),
    }
}

/// One attempt, through this node's own API server.
async fn ask<T>(host: &Host, call: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Option<T> {
    let kubeconfig = node::admin_kubeconfig(host).ok().filter(|_| node::is_control_plane(host))?;
    ask_through(host, kubeconfig, call).await
}

async fn ask_through<T>(
    host: &Host,
    kubeconfig: Kubeconfig,
    call: impl AsyncFnOnce(&Cluster) -> Result<T>,
) -> Option<T> {
    let api = host.connect(&kubeconfig, Duration::ZERO).await.ok()?;
    tokio::time::timeout(LONGEST_CALL, call(&api)).await.ok()?.ok()
}
