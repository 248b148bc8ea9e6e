//! `certs renew`.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Command;

use super::{FLAGS, KUBECONFIG_DIR, kubeconfig_folder, settings};
use crate::cli::Call;
use crate::cli::flag::{self, group};
use crate::cli::flags::{CERT_DIR, KUBECONFIG};
use crate::host::paths;
use crate::pki::{KeyPool, KubeconfigFile, Pki, Renewable};
use crate::static_pods::Component;

pub fn command() -> Command {
    let about = |what| match what {
        Renewable::Leaf(leaf) => leaf.about().to_owned(),
        Renewable::Kubeconfig(_) => format!("The client certificate in {}", what.name()),
    };
    let each = Renewable::ALL.map(|what| flag::command(what.name(), about(what), &FLAGS));
    let all = flag::command("all", "Every certificate below, however long it has left", &FLAGS);
    let members = [all].into_iter().chain(each).map(|member| member.arg(KUBECONFIG));
    group("renew", "Issue certificates again, with the same names and new keys", members)
}

pub async fn run(call: &Call, name: &str) -> Result<()> {
    let is_elsewhere = call.arguments.path(CERT_DIR).is_some_and(|it| it != Path::new(paths::PKI));
    let _lock = if is_elsewhere { None } else { call.host.lock("certs renew")? };
    let cluster = call.accept(settings::sources(call).await?.cluster())?;
    let (keys, folder) = (KeyPool::new(cluster.key_algorithm()), kubeconfig_folder(call));
    let pki = Pki::new(&call.host, &cluster, &keys);
    let may_mix_clusters = is_elsewhere && call.arguments.text(KUBECONFIG_DIR).is_none();

    let mut chosen = Renewable::ALL.to_vec();
    chosen.retain(|what| name == "all" || name == what.name());
    let mut files = chosen.iter().flat_map(|what| what.files(&cluster.certificates_dir, &folder));
    ensure!(
        files.any(|file| call.host.exists(file)),
        "there is nothing to renew in {} or {}",
        cluster.certificates_dir.display(),
        folder.display()
    );
    keys.prepare(chosen.len());
    let mut renewed = Vec::new();
    let outcome = async {
        for what in chosen {
            if let Renewable::Kubeconfig(file) = what
                && may_mix_clusters
                && pki.is_of_another_cluster(file, &folder)?
            {
                let path = file.path(&folder);
                let message = format!(
                    "did not renew {}: it does not trust the CA in --cert-dir; see --kubeconfig-dir",
                    path.display()
                );
                call.events.warn("certificate-not-renewed", message);
            } else if pki.renew(what, &folder).await? {
                renewed.push(what);
            }
        }
        anyhow::Ok(())
    };
    // What was renewed before a failure needs its restart all the same.
    let outcome = outcome.await;
    advise(call, &renewed);
    outcome
}

fn advise(call: &Call, renewed: &[Renewable]) {
    let affected: Vec<_> = Component::ALL
        .into_iter()
        .filter(|it| Renewable::of(*it).iter().any(|what| renewed.contains(what)))
        .map(|component| component.name())
        .collect();
    if !affected.is_empty() {
        call.events.note(format!(
            "restart these to put the new certificates to use: {}.\n\
             On one node at a time, move each one's file out of {}/manifests,\n\
             wait until its process has ended, and move the file back.",
            affected.join(", "),
            paths::KUBERNETES,
        ));
    }
    if renewed.contains(&Renewable::Kubeconfig(KubeconfigFile::Admin)) {
        call.events.note("copies of admin.conf, such as ~/.kube/config, keep the old certificate");
    }
}
