//! `certs renew`.

use std::path::Path;

use anyhow::Result;
use clap::Command;

use super::{FLAGS, KUBECONFIG_DIR, kubeconfig_directory, settings};
use crate::cli::Invocation;
use crate::cli::flag::{Flag, group};
use crate::cli::flags::{CERT_DIR, DRY_RUN, KUBECONFIG, YES};
use crate::cli::help::Examples;
use crate::cli::hosts::DRY_RUN_DIRECTORY;
use crate::cli::phase_commands::whole_command;
use crate::io::host::paths;
use crate::node::record::ChangeKind;
use crate::phases::renew::{self, Renew, Restart};
use crate::pki::{KeyPool, Renewable};
use crate::workflow::Command::{Change, RenewFiles};
use crate::workflow::{Context, Session};

const RESTART: Flag = Flag::switch(
    "restart",
    "Also restart the components that use the certificates, and check that the new ones are in use",
);

pub fn command() -> Command {
    let flags = [&FLAGS[..], &[KUBECONFIG, RESTART, DRY_RUN, YES]].concat();
    let member = |name, about: &str| {
        whole_command(name, about, &flags, &renew::workflow()).example(
            &format!("Renew {name}, and restart the components that are affected"),
            &format!("certs renew {name} --restart"),
        )
    };
    let each = Renewable::all_and_the_kubelets().map(|what| match what {
        Renewable::Leaf(leaf) => {
            member(what.name(), &format!("Renew {}", leaf.about().replacen("The ", "the ", 1)))
        }
        Renewable::KUBELET => member(what.name(), "Renew the kubelet's client certificate"),
        Renewable::Kubeconfig(_) => {
            member(what.name(), &format!("Renew the client certificate in {}", what.name()))
        }
    });
    let all = member("all", "Renew all of this node's certificates, apart from the CAs");
    let about = "Renew certificates, with the same names and new keys";
    group("renew", about, [all].into_iter().chain(each))
}

pub async fn run(invocation: &Invocation, name: &str) -> Result<()> {
    let restarts = invocation.arguments.is_on(RESTART);
    if is_elsewhere(invocation) && !restarts {
        return renew(invocation, name, None).await;
    }
    let command = if restarts { Change(ChangeKind::Renew) } else { RenewFiles };
    let work = async |session: Option<&Session>| renew(invocation, name, session).await;
    Session::run_unless_dry(&invocation.host, command, invocation.arguments.is_on(DRY_RUN), work)
        .await
}

fn is_elsewhere(invocation: &Invocation) -> bool {
    invocation.arguments.path(CERT_DIR).is_some_and(|it| it != Path::new(paths::PKI))
}

async fn renew(invocation: &Invocation, name: &str, session: Option<&Session>) -> Result<()> {
    let settings = settings::read(invocation).await?;
    let cluster = settings.sources.cluster()?.accept(&invocation.events);
    let is_dry_run = invocation.arguments.is_on(DRY_RUN);
    let host =
        invocation.host_to_change(is_dry_run, DRY_RUN_DIRECTORY, &cluster.certificates_dir)?;
    let kubeconfig_directory = kubeconfig_directory(invocation);
    let is_confirmed = invocation.arguments.is_on(YES);
    let prepare =
        || Restart::prepare(&host, &cluster, &kubeconfig_directory, session, is_confirmed);
    let restart = invocation.arguments.is_on(RESTART).then(prepare).transpose()?;
    let input = Renew {
        chosen: Renewable::all_and_the_kubelets()
            .filter(|what| name == "all" || name == what.name())
            .collect(),
        are_settings_guessed: settings.are_guessed,
        kubeconfig_directory,
        may_mix_clusters: is_elsewhere(invocation)
            && invocation.arguments.text(KUBECONFIG_DIR).is_none(),
        restart,
        keys: KeyPool::new(cluster.key_algorithm()),
        cluster,
        progress: Default::default(),
    };
    renew::workflow().run(&Context::new(&host, input)).await
}
