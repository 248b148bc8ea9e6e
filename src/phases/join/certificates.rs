//! A control-plane node's certificates: those it shares with the others, and its own.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Join;
use crate::cluster::shared_certificates::{self, SharedFile, UPLOAD_COMMAND};
use crate::config::ClusterConfiguration;
use crate::io::host::paths;
use crate::node::preflight::Checks;
use crate::phases::Setup;
use crate::pki::{KeyPool, KubeconfigFile, Leaf, Pki};
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

const KUBECONFIGS: [KubeconfigFile; 3] =
    [KubeconfigFile::Admin, KubeconfigFile::ControllerManager, KubeconfigFile::Scheduler];

/// Starts on keys of the usual kind while the cluster, which may want another, is still being found.
pub fn prepare_keys(context: &Context<Join>) {
    if context.is_control_plane()
        && context.input.setup == Setup::Fresh
        && context.selection.runs("control-plane-prepare/certs")
    {
        context.input.keys.prepare(Leaf::ALL.len() + KUBECONFIGS.len());
    }
}

/// Says, before anything is written, what this node would still lack after the download.
pub async fn check(context: &Context<Join>, checks: &mut Checks<'_>) -> Result<()> {
    let (host, cluster) = (&context.host, &context.settings().await?.cluster);
    let is_skipped = context.selection.skips("control-plane-prepare/download-certs");
    let coming = if is_skipped { Vec::new() } else { fetch(context).await? };
    for (file, content) in &coming {
        if host.read(&file.path)?.is_some_and(|found| !is_same(&found, content)) {
            checks.file_available(&file.path);
        }
    }
    let will_have = |path: &Path| host.exists(path) || coming.iter().any(|it| it.0.path == path);
    let missing = missing_shared(cluster, will_have);
    if !missing.is_empty() {
        return Err(must_be_copied(&missing).into());
    }
    checks.external_ca(&missing_issued(context, cluster, will_have));
    if !context.keeps_what_exists().await? {
        let read = |path: &Path| {
            let arriving = coming.iter().find(|it| it.0.path == path).map(|it| it.1.clone());
            arriving.or_else(|| host.read(path).ok()?)
        };
        let pki = Pki::new(host, cluster, context.keys(cluster));
        let directory = Path::new(paths::KUBERNETES);
        checks.external_faults(pki.external_faults(
            directory,
            context.node_name(),
            context.local_endpoint()?,
            read,
        )?);
    }
    Ok(())
}

pub async fn download(context: &Context<Join>) -> Result<()> {
    let files = fetch(context).await?;
    if files.is_empty() {
        context.events.step("kept the certificates that are here");
        return Ok(());
    }
    context.save_state(|_| ())?;
    for (file, content) in &files {
        context.host.write(&file.path, content, file.file_mode)?;
    }
    context.events.step("downloaded the shared certificates and keys");
    Ok(())
}

pub async fn issue(context: &Context<Join>) -> Result<()> {
    let (cluster, local) = (&context.settings().await?.cluster, context.local_endpoint()?);
    let missing = missing_shared(cluster, |path| context.host.exists(path));
    if !missing.is_empty() {
        return Err(must_be_copied(&missing).into());
    }
    context.save_state(|_| ())?;
    let keys = context.keys(cluster);
    let pki = Pki::new(&context.host, cluster, keys);
    keys.prepare(pki.keys_lacking(&KUBECONFIGS, paths::KUBERNETES));
    for leaf in Leaf::ALL.into_iter().filter(|leaf| leaf.authority().is_used_by(cluster)) {
        pki.ensure_leaf(leaf, context.node_name(), local).await?;
    }
    Ok(())
}

pub async fn write_kubeconfigs(context: &Context<Join>) -> Result<()> {
    let (cluster, local) = (&context.settings().await?.cluster, context.local_endpoint()?);
    let pki = Pki::new(&context.host, cluster, context.keys(cluster));
    let keeps = context.keeps_what_exists().await?;
    for file in KUBECONFIGS {
        if !(keeps && context.host.exists(file.path(paths::KUBERNETES))) {
            pki.ensure_kubeconfig(file, paths::KUBERNETES, context.node_name(), local).await?;
        }
    }
    Ok(())
}

/// A repeated join that has all it needs fetches nothing, since the upload may be gone by now.
async fn fetch(context: &Context<Join>) -> Result<Vec<(SharedFile, Vec<u8>)>> {
    let role = context.input.config.control_plane.as_ref();
    let Some(key) = role.and_then(|role| role.certificate_key.as_ref()) else {
        return Ok(Vec::new());
    };
    let (cluster, has) =
        (&context.settings().await?.cluster, |path: &Path| context.host.exists(path));
    if context.input.setup != Setup::Fresh
        && context.selection.is_whole()
        && missing_shared(cluster, has).is_empty()
        && missing_issued(context, cluster, has).is_empty()
    {
        return Ok(Vec::new());
    }
    shared_certificates::download(&context.access().await?.cluster, cluster, key).await
}

fn missing_shared(cluster: &ClusterConfiguration, has: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let required = shared_certificates::files(cluster).into_iter().filter(|file| file.is_required);
    required.map(|file| file.path).filter(|path| !has(path)).collect()
}

/// Without the cluster CA's key nothing signs the kubelet's request, so kubelet.conf counts too.
fn missing_issued(
    context: &Context<Join>,
    cluster: &ClusterConfiguration,
    has: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let kubeconfigs = [&KUBECONFIGS[..], &[KubeconfigFile::Kubelet]].concat();
    let pki = Pki::new(&context.host, cluster, context.keys(cluster));
    pki.missing_external_files_given(&kubeconfigs, paths::KUBERNETES, has)
}

fn must_be_copied(missing: &[PathBuf]) -> Failure {
    let files: String = missing.iter().map(|path| format!("\n  {}", path.display())).collect();
    let message = format!("a control-plane node needs these files, which the others have:{files}");
    Failure::new(Code::Preflight, message).next_step(format!(
        "run `{UPLOAD_COMMAND}` on a control-plane node and pass the key that it prints as \
         --certificate-key, or copy them here, each CA with its key"
    ))
}

/// PEM counts by its blocks, however it is laid out.
fn is_same(one: &[u8], other: &[u8]) -> bool {
    let blocks = |text| pem::parse_many(text).unwrap_or_default();
    one == other || !blocks(one).is_empty() && blocks(one) == blocks(other)
}

impl Context<Join> {
    fn keys(&self, cluster: &ClusterConfiguration) -> &KeyPool {
        self.input.keys.settle_on(cluster.key_algorithm())
    }
}
