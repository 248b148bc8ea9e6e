//! `certs renew`. It needs no API server, so it also recovers a cluster whose certificates have expired.

mod external;
mod restart;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::config::ClusterConfiguration;
use crate::io::kube::{Http, Trust};
use crate::node;
use crate::pki::{Authority, KeyPool, KubeconfigFile, NOTICE_DAYS, Pki, Renewable};
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::rollout::Rollout;
use crate::workflow::{CommandInput, Phase, Workflow};

/// For certificates whose CA's key is not on this node.
pub const REPLACE: &str = "have them signed as in \"An external CA\" in docs/certificates.md, put them in place, \
    and run `kubestrap certs renew all --restart`";
const SHORT_VALIDITY: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Renew {
    pub cluster: ClusterConfiguration,
    pub are_settings_guessed: bool,
    pub chosen: Vec<Renewable>,
    pub kubeconfig_directory: PathBuf,
    /// `--cert-dir` may be another cluster's than the kubeconfigs are.
    pub may_mix_clusters: bool,
    pub restart: Option<Restart>,
    pub keys: KeyPool,
    pub progress: RefCell<Progress>,
}

pub struct Restart {
    pub node: String,
    pub is_confirmed: bool,
    pub rollout: Rc<Rollout>,
}

#[derive(Default)]
pub struct Progress {
    renewed: Vec<Renewable>,
    /// Those of the transaction, which count only once it is committed.
    planned: Vec<Renewable>,
    /// Those that the operator has put in place since their component started.
    replaced: Vec<Renewable>,
    is_out_of_service: bool,
    lacks_quorum: bool,
}

type Context = crate::workflow::Context<Renew>;

pub fn workflow() -> Workflow<Renew> {
    let no_restart =
        |context: &Context| context.input.restart.is_none().then_some("there is no --restart");
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check that there is something to renew; with --restart, ask for confirmation",
            preflight,
        ),
        Phase::new("renew", "Issue the certificates, with new keys", renew),
        Phase::new("restart", "Restart the kubelet and the components that use them", restart::run)
            .unless(no_restart),
        Phase::new(
            "verify",
            "Confirm that the new certificates are served and accepted",
            restart::verify,
        )
        .unless(no_restart)
        .unless_dry_run()
        .unless(|context| {
            context.input.progress.borrow().lacks_quorum.then_some("etcd has no quorum yet")
        }),
    ])
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RenewResult {
    /// The names of the certificates that were renewed.
    renewed: Vec<String>,
}

impl CommandResult for RenewResult {}

impl CommandInput for Renew {
    type Result = RenewResult;

    /// What was renewed before a failure needs its restart all the same.
    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        report_renewed(context);
        outcome?;
        fail_for_those_left(context)
    }
}

fn report_renewed(context: &Context) {
    let renewed = &context.input.progress.borrow().renewed;
    context.result().renewed = renewed.iter().map(|it| it.name().to_string()).collect();
    let mut users: Vec<_> = components_using(renewed).into_iter().map(Component::name).collect();
    users.extend(renewed.contains(&Renewable::KUBELET).then_some(kubelet::UNIT));
    if context.input.restart.is_none() && !users.is_empty() {
        context.events.note(format!(
            "restart these to put the new certificates to use: {}.\nWith --restart, this command does that too.",
            users.join(", ")
        ));
    }
    if renewed.contains(&Renewable::Kubeconfig(KubeconfigFile::Admin)) {
        context
            .events
            .note("copies of admin.conf, such as ~/.kube/config, keep the old certificate");
    }
}

/// One that stays as it was is a failure if it was asked for by name, or is about to expire.
fn fail_for_those_left(context: &Context) -> Result<()> {
    let pki = context.pki();
    let Renew { chosen, kubeconfig_directory: directory, progress, .. } = &context.input;
    let (progress, is_named) = (progress.borrow(), chosen.len() == 1);
    let is_left = |what: &&Renewable| {
        let is_tended = **what == Renewable::KUBELET
            && pki.unattended_kubelet_expiry(directory).is_ok_and(|it| it.is_none());
        let is_ours =
            what.authority().is_used_by(&context.input.cluster) && !context.input.may_mix_clusters;
        !progress.renewed.contains(what)
            && !progress.replaced.contains(what)
            && (is_named
                || is_ours && !is_tended && pki.ends_within(NOTICE_DAYS, **what, directory))
    };
    let left: Vec<_> = chosen.iter().filter(is_left).collect();
    if left.is_empty() {
        return Ok(());
    }
    let names = left.iter().map(|it| it.name()).collect::<Vec<_>>().join(", ");
    let message = match is_named {
        true => format!("{names} was not renewed"),
        false => format!(
            "these were not renewed, and have expired or will within {NOTICE_DAYS} days: {names}"
        ),
    };
    let is_external = left.iter().any(|it| pki.is_external(it.authority()));
    bail!(Failure::new(Code::Failed, message).next_step(if is_external {
        REPLACE
    } else {
        "see the reason above"
    }))
}

fn components_using(certificates: &[Renewable]) -> Vec<Component> {
    let uses = |it: &Component| Renewable::of(*it).iter().any(|what| certificates.contains(what));
    Component::ALL.into_iter().filter(uses).collect()
}

impl Context {
    fn pki(&self) -> Pki<'_> {
        Pki::new(&self.host, &self.input.cluster, &self.input.keys)
            .following_old_certificates(self.input.are_settings_guessed)
    }

    fn files(&self, what: Renewable) -> Vec<PathBuf> {
        what.files(&self.input.cluster.certificates_dir, &self.input.kubeconfig_directory)
    }
}

async fn preflight(context: &Context) -> Result<()> {
    let host = &context.host;
    let pki = context.pki();
    let Renew { cluster, chosen, kubeconfig_directory, restart, .. } = &context.input;
    let present: Vec<_> = chosen
        .iter()
        .filter(|what| context.files(**what).iter().any(|file| host.exists(file)))
        .collect();
    if present.is_empty() {
        bail!(
            "there is nothing to renew in {} or {}",
            cluster.certificates_dir.display(),
            kubeconfig_directory.display()
        );
    }
    if present == [&Renewable::KUBELET]
        && pki.is_external(Authority::Cluster)
        && !node::is_control_plane(host)
        && pki.kubelet_renews_itself(kubeconfig_directory)?
    {
        bail!(Failure::new(Code::Failed, "a worker has no CA key to renew with; its kubelet renews its own certificate").next_step(
            "if that has expired, run `kubestrap token create --print-join-command` on a control-plane node, and its result here; no reset is needed"
        ));
    }
    let replaced = external::replaced(context).await?;
    context.input.progress.borrow_mut().replaced = replaced;
    let is_short_lived = |what: &&Renewable| {
        let old = pki.certificate_of(**what, kubeconfig_directory).ok().flatten();
        old.is_some_and(|it| {
            it.not_after.duration_since(it.not_before).unsigned_abs() < SHORT_VALIDITY
        })
    };
    if context.input.are_settings_guessed && present.iter().any(is_short_lived) {
        let message = "the new certificates last under a day, as the old ones did; --config can give a certificateValidityPeriod";
        context.events.warn("short-validity", message);
    } else if cluster.certificate_validity_period.to_std() < SHORT_VALIDITY {
        let message = format!(
            "the new certificates last only {}; --config can give another certificateValidityPeriod",
            cluster.certificate_validity_period
        );
        context.events.warn("short-validity", message);
    }
    let Some(restart) = restart else { return Ok(()) };
    let in_use = Component::ALL.into_iter().flat_map(Renewable::of);
    let had_expired = in_use.into_iter().any(|what| pki.has_expired(*what, kubeconfig_directory));
    // A control plane that has expired and is down has nothing left to disturb.
    let is_dead = had_expired && {
        let ca = host.require(Authority::Cluster.paths(&cluster.certificates_dir).certificate)?;
        !Http::direct(node::admin_kubeconfig(host)?.server()?, Trust::Ca(ca))?.is_ready().await
    };
    let question = format!("Renew the certificates of {} and restart what uses them", restart.node);
    Ok(context.confirm(question, "--yes", restart.is_confirmed || is_dead)?)
}

async fn renew(context: &Context) -> Result<()> {
    let pki = context.pki();
    let Renew { chosen, kubeconfig_directory: directory, restart, keys, progress, .. } =
        &context.input;
    keys.prepare(chosen.len());
    let mut planned = Vec::new();
    for &what in chosen {
        if progress.borrow().replaced.contains(&what) {
            if what == Renewable::KUBELET && pki.install_kubelets_certificate(directory)? {
                progress.borrow_mut().renewed.push(what);
            }
        } else if let Renewable::Kubeconfig(file) = what
            && context.input.may_mix_clusters
            && pki.is_of_another_cluster(file, directory)?
        {
            let message = format!(
                "did not renew {}: it does not trust the CA in --cert-dir; see --kubeconfig-dir",
                file.path(directory).display()
            );
            context.events.warn("certificate-not-renewed", message);
        } else if restart.is_none()
            || what == Renewable::KUBELET
            || pki.has_expired(what, directory)
        {
            // No rollback may bring back one that has expired, or one that the kubelet has replaced.
            if pki.renew(what, directory).await? {
                progress.borrow_mut().renewed.push(what);
            }
        } else if let Some(renewal) = pki.plan_renewal(what, directory).await? {
            progress.borrow_mut().planned.push(what);
            planned.push(renewal);
        }
    }
    match restart {
        Some(restart) => restart::begin(context, restart, planned).await,
        None => Ok(()),
    }
}
