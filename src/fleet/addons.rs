//! The file's custom addons. They go in after the joins, so that there are nodes to run them.
//!
//! Manifests go to `reconfigure` on a control-plane node. Where a chart has a part, the same life cycle
//! runs on this machine, which has `helm`, and reaches the API through an SSH port forward.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::file::ClusterFile;
use super::remote::{Remote, script};
use super::survey::{ClusterView, Surveyed};
use crate::cluster::addon_changes::{Addons, Scope};
use crate::cluster::addon_status::Inspection;
use crate::cluster::addons::{Content, Source};
use crate::config::{Addon, AddonSource, CustomAddon, Endpoint, InitConfig, Timeouts};
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, Http, Kubeconfig};
use crate::io::ssh::Tunnel;
use crate::phases::addon_list::AddonList;
use crate::report::error::{Code, Failure};

const CREDENTIAL: [&str; 5] = [
    "kubeconfig",
    "user",
    "--client-name=kubestrap-apply",
    "--org=kubeadm:cluster-admins",
    "--validity-period=2h",
];
const LONGEST_FIRST_ANSWER: Duration = Duration::from_secs(20);

pub struct CustomAddons {
    host: Host,
    pub sources: Vec<Source>,
    pub deletes_data: bool,
}

/// The API, with a certificate that is only ever in this process's memory.
struct Access {
    cluster: Cluster,
    kubeconfig: Kubeconfig,
    _tunnel: Tunnel,
}

impl CustomAddons {
    pub async fn load(
        host: &Host,
        file: &ClusterFile,
        bundled_charts: Option<&Path>,
        deletes_data: bool,
    ) -> Result<Self> {
        let sources = Source::load_all(host, file.addons(), bundled_charts)?;
        for chart in sources.iter().filter_map(Source::chart) {
            chart.helm().await?;
        }
        Ok(Self { host: host.clone(), sources, deletes_data })
    }

    pub fn involve_helm(&self, cluster: Option<&ClusterView>) -> bool {
        let mut stored = cluster.iter().flat_map(|it| &it.addons);
        self.sources.iter().any(|it| it.chart().is_some())
            || stored.any(|it| it.release_namespace().is_some())
    }

    /// Each manifests addon as one file. It is JSON, which keeps the order of fields, and with it the digest.
    pub fn uploads(&self) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
        self.sources.iter().filter_map(|source| {
            let Content::Manifests(manifests) = &source.content else { return None };
            let objects: Vec<_> =
                manifests.objects().map(|it: &Value| format!("{it:#}\n")).collect();
            Some((upload_path(source.name()), objects.join("---\n").into_bytes()))
        })
    }

    /// The file's list, with the paths that [`Self::uploads`] have on a host.
    pub fn list_for_host(file: &ClusterFile) -> Vec<Addon> {
        let on_host = |addon: &Addon| match addon {
            Addon::Custom(custom) if addon.has_content() => {
                let source = AddonSource::Manifests(vec![
                    file.remote_directory.join(upload_path(&custom.name)),
                ]);
                Addon::Custom(Box::new(CustomAddon { source, ..(**custom).clone() }))
            }
            other => other.clone(),
        };
        file.addons().iter().map(on_host).collect()
    }

    /// What [`Self::run`] would do, as lines for people.
    pub async fn plan(
        &self,
        remote: &Remote,
        file: &ClusterFile,
        coordinator: &Surveyed,
        view: &ClusterView,
    ) -> Result<Vec<String>> {
        let access = Access::open(&self.host, remote, coordinator, coordinator.program()).await?;
        let mut config = file.config.clone();
        // `reconfigure` installs the built-in ones first.
        config
            .cluster
            .addons
            .get_or_insert_default()
            .retain(|it| it.source().is_some() || view.addons.contains(it));
        Ok(self.life_cycle(&access, file, &config).plan().await?.lines)
    }

    pub async fn run(
        &self,
        remote: &Remote,
        file: &ClusterFile,
        coordinator: &Surveyed,
        program: &str,
    ) -> Result<()> {
        let access = Access::open(&self.host, remote, coordinator, program).await?;
        let save = async |name: &str, text: String| {
            let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
            let path = format!("{}/kubestrap-pruned/addon-{name}-{time}.yaml", paths::BACKUPS);
            let write = script(r#"umask 077; mkdir -p "${1%/*}" && cat >"$1""#, &[&path]);
            remote.text(&coordinator.host, &write, text.into_bytes()).await?;
            Ok(format!("{path} on {}", coordinator.host.address))
        };
        let addons = self.life_cycle(&access, file, &file.config);
        addons.run(&addons.plan().await?, save).await
    }

    fn life_cycle<'a>(
        &'a self,
        access: &'a Access,
        file: &'a ClusterFile,
        config: &'a InitConfig,
    ) -> Addons<'a> {
        let Self { host, sources, deletes_data } = self;
        let (Access { cluster, kubeconfig, .. }, patches) = (access, &file.loaded_patches);
        Addons {
            host,
            cluster,
            kubeconfig,
            config,
            patches,
            sources,
            scope: Scope::WholeList,
            deletes_data: *deletes_data,
        }
    }
}

/// `addon list`, from the machine that has the file.
pub async fn list(host: &Host, file: &ClusterFile) -> Result<AddonList> {
    let (remote, sources) = (
        Remote::new(host, &file.inventory, "addon list")?,
        Source::load_all(host, file.addons(), None)?,
    );
    let coordinator = &super::through::control_plane(&remote, &file.inventory).await?;
    let access = Access::open(host, &remote, coordinator, coordinator.program()).await?;
    let listed = file.config.cluster.addons.as_deref().map(|addons| (addons, &sources[..]));
    let inspection = Inspection {
        cluster: &access.cluster,
        config: &file.config,
        patches: &file.loaded_patches,
        file: listed,
    };
    Ok(AddonList { addons: inspection.all().await? })
}

impl Access {
    async fn open(
        host: &Host,
        remote: &Remote,
        coordinator: &Surveyed,
        program: &str,
    ) -> Result<Self> {
        let address = &coordinator.host.address;
        let text =
            remote.text(&coordinator.host, &remote.words(program, &CREDENTIAL), Vec::new()).await;
        let text = text.with_context(|| {
            format!("{address} cannot issue a short-lived certificate for the API")
        })?;
        let mut kubeconfig = Kubeconfig::parse("the short-lived kubeconfig", text.as_bytes())?;
        let endpoint: Endpoint = kubeconfig.server()?.parse()?;
        let tunnel = remote
            .ssh
            .forward(&coordinator.host, &endpoint.to_string())
            .await
            .with_context(|| address.clone())?;
        kubeconfig.set_server(&format!("https://127.0.0.1:{}", tunnel.port));
        kubeconfig.set_server_name("kubernetes");
        if let Err(error) =
            Http::for_kubeconfig(&kubeconfig).await?.require_ready(LONGEST_FIRST_ANSWER).await
        {
            let message = format!(
                "{endpoint} does not answer through a port forward on {address}: {error:#}"
            );
            bail!(
                Failure::new(Code::Preflight, message)
                    .next_step("check that its sshd has `AllowTcpForwarding local` or `yes`")
            );
        }
        let cluster = host.connect(&kubeconfig, Timeouts::default().kubernetes_api_call).await?;
        Ok(Self { cluster, kubeconfig, _tunnel: tunnel })
    }
}

fn upload_path(addon: &str) -> PathBuf {
    format!("addons/{addon}.yaml").into()
}
