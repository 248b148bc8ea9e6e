//! From what was asked for and what the cluster has stored to the input of an upgrade's phases.

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use super::{Options, Upgrade};
use crate::cluster::live_config::LiveConfig;
use crate::io::host::Host;
use crate::node::{self, settings};
use crate::pki::KeyPool;
use crate::report::error::{Code, Failure};
use crate::report::redaction::Redaction;
use crate::workflow::{Selection, Session};

pub async fn prepare(
    host: &Host,
    session: &Session,
    selection: &Selection,
    options: Options,
) -> Result<Upgrade> {
    if !selection.is_whole() {
        session.rollout.set_single_phase();
    }
    let patches = settings::patches(host, options.patches_directory.as_deref())?;
    let LiveConfig { cluster, config: mut target, is_control_plane, .. } =
        LiveConfig::read(host, options.kubeconfig.as_deref(), &options.timeouts).await?;
    let stored = target.cluster.kubernetes_version.clone();
    let running = node::version(host)?;
    if options.leads && !is_control_plane {
        bail!(Failure::new(Code::Usage, "this node is a worker").next_step(
            "run `upgrade apply` on a control-plane node, and then `upgrade node` here"
        ));
    }
    if !options.leads
        && let Some(running) =
            running.as_ref().filter(|running| running.upstream() > stored.upstream())
    {
        let message = format!(
            "this node runs {running}, but the cluster's configuration still says {stored}"
        );
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step(format!("finish `{} upgrade apply {running}` first", options.program))
        );
    }
    // The later phases of `apply`, run alone, follow what the control-plane phase has put in place.
    let in_place = running.filter(|running| options.leads && *running > stored);
    let version = options.version.clone().or(in_place).unwrap_or(stored);
    target.cluster = target.cluster.upgraded_to(&version);
    if options.print_config {
        let mut text = target.cluster.to_stored_yaml()?;
        Redaction::default().apply_to_text(&mut text);
        host.events().output(text);
    }
    Ok(Upgrade {
        keys: KeyPool::new(target.cluster.key_algorithm()),
        target,
        options,
        patches,
        is_control_plane,
        cluster,
        rollout: session.rollout.clone(),
        changes: OnceCell::new(),
    })
}
