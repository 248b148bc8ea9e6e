//! `certs renew`.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use clap::Command;

use super::{FLAGS, KUBECONFIG_DIR, kubeconfig_directory, settings};
use crate::cli::Invocation;
use crate::cli::flag::{Flag, group};
use crate::cli::flags::{CERT_DIR, DRY_RUN, KUBECONFIG, YES};
use crate::cli::phase_commands::whole_command;
use crate::components::static_pods::{self, Component};
use crate::config::ClusterConfiguration;
use crate::io::host::{Host, paths};
use crate::node;
use crate::node::record::ChangeKind;
use crate::phases::renew::{self, Renew, Restart};
use crate::pki::{KeyPool, Renewable};
use crate::report::error::{Code, Failure};
use crate::rollout::{Rollout, ThisNode};
use crate::workflow::Command::{Change, RenewFiles};
use crate::workflow::{Context, Selection, Session};

const RESTART: Flag = Flag::switch(
    "restart",
    "Then restart what uses them, in order, and confirm that they are served",
);

pub fn command() -> Command {
    let flags = [&FLAGS[..], &[KUBECONFIG, RESTART, DRY_RUN, YES]].concat();
    let member = |name, about: &str| whole_command(name, about, &flags, &renew::workflow());
    let each = Renewable::all_and_the_kubelets().map(|what| match what {
        Renewable::Leaf(leaf) => member(what.name(), leaf.about()),
        Renewable::KUBELET => member(what.name(), "The kubelet's client certificate"),
        Renewable::Kubeconfig(_) => {
            member(what.name(), &format!("The client certificate in {}", what.name()))
        }
    });
    let all = member("all", "Every certificate below, however long it has left");
    group(
        "renew",
        "Issue certificates again, with the same names and new keys",
        [all].into_iter().chain(each),
    )
}

pub async fn run(invocation: &Invocation, name: &str) -> Result<()> {
    let restarts = invocation.arguments.is_on(RESTART);
    if is_elsewhere(invocation) && !restarts {
        return renew(invocation, name, None).await;
    }
    let command = if restarts { Change(ChangeKind::Renew) } else { RenewFiles };
    if invocation.arguments.is_on(DRY_RUN) {
        Session::check(&invocation.events, command)?;
        return renew(invocation, name, None).await;
    }
    let work = async |session: &Session| renew(invocation, name, Some(session)).await;
    Session::run(&invocation.host, command, None, work).await
}

fn is_elsewhere(invocation: &Invocation) -> bool {
    invocation.arguments.path(CERT_DIR).is_some_and(|it| it != Path::new(paths::PKI))
}

async fn renew(invocation: &Invocation, name: &str, session: Option<&Session>) -> Result<()> {
    let settings = settings::read(invocation).await?;
    let cluster = invocation.accept(settings.sources.cluster())?;
    let host = invocation.host_or_dry_run(&cluster.certificates_dir)?;
    let restarts = invocation.arguments.is_on(RESTART);
    let input = Renew {
        chosen: Renewable::all_and_the_kubelets()
            .filter(|what| name == "all" || name == what.name())
            .collect(),
        are_settings_guessed: settings.are_guessed,
        kubeconfig_directory: kubeconfig_directory(invocation),
        may_mix_clusters: is_elsewhere(invocation)
            && invocation.arguments.text(KUBECONFIG_DIR).is_none(),
        restart: restarts.then(|| restart(invocation, &host, &cluster, session)).transpose()?,
        keys: KeyPool::new(cluster.key_algorithm()),
        cluster,
        progress: Default::default(),
    };
    renew::workflow().run(&Context::new(host, Selection::default(), input)).await
}

fn restart(
    invocation: &Invocation,
    host: &Host,
    cluster: &ClusterConfiguration,
    session: Option<&Session>,
) -> Result<Restart> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    let in_use = static_pods::certificates_directory(&manifest).unwrap_or(Path::new(paths::PKI));
    if in_use != cluster.certificates_dir
        || kubeconfig_directory(invocation) != Path::new(paths::KUBERNETES)
    {
        let message = format!(
            "--restart is for the files that this node uses, in {} and {}",
            in_use.display(),
            paths::KUBERNETES
        );
        bail!(Failure::new(Code::Usage, message));
    }
    // A dry run gets its host only from the configuration, and so has no session.
    let own = || Rc::new(Rollout::new(ThisNode::new(host, None)));
    Ok(Restart {
        node: node::own_name(host)?,
        is_confirmed: invocation.arguments.is_on(YES),
        rollout: session.map_or_else(own, |session| session.rollout.clone()),
    })
}
