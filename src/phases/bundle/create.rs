//! `bundle create`.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use super::list::BundleContents;
use super::needs;
use crate::cluster::addons::{Source, images};
use crate::components::patches::Patches;
use crate::config::release::Version;
use crate::config::{ImageName, InitConfig, Inventory};
use crate::io::host::{FileMode, Host};
use crate::io::registry::Registries;
use crate::node::bundle::{
    BundledChart, BundledImage, BundledKubelet, Contents, ImageUse, Manifest, Writer,
};
use crate::node::prepare::download::KubeletDownload;
use crate::report::error::{Code, Failure};

const LARGEST_CONFIGURATION: u64 = 4 << 20;

pub struct Request {
    pub file: PathBuf,
    pub inventory: Inventory,
    pub config: InitConfig,
    /// Empty for this machine's and those of `binaries`.
    pub architectures: Vec<String>,
    pub upgrade_from: Option<Version>,
}

/// An image of which all but the layers has been fetched.
struct Found {
    name: ImageName,
    used_by: ImageUse,
    architectures: Vec<String>,
    /// Its own manifest or index comes first.
    documents: Vec<Vec<u8>>,
}

type Output<'a> = Writer<BufWriter<&'a mut File>>;

pub async fn run(host: &Host, request: Request) -> Result<BundleContents> {
    host.events().interrupt().listen()?;
    host.events().interrupt().or_cancel(create(host, request)).await
}

async fn create(host: &Host, request: Request) -> Result<BundleContents> {
    let Request { file, inventory, config, .. } = &request;
    refuse_to_overwrite(host, &request)?;
    let (versions, architectures) = (request.versions()?, request.architectures(host));
    let sources = Source::load_all(host, config.cluster.addons.iter().flatten(), None)?;
    for addon in config
        .cluster
        .addons
        .iter()
        .flatten()
        .filter(|it| it.source().is_some() && !it.has_content())
    {
        let message = format!(
            "the images of addon {addon} are left out, since the file names neither its manifests nor its chart"
        );
        host.events().warn("image-left-out", message);
    }
    let registries = Registries::new(host);
    // All that can be missing is asked for before the first large download.
    let found =
        find_images(host, &registries, &request, (&versions, &architectures), &sources).await?;
    let mut kubelets = Vec::new();
    for (version, architecture) in
        versions.iter().flat_map(|it| architectures.iter().map(move |each| (it, each.clone())))
    {
        let download =
            KubeletDownload { root: &inventory.kubernetes_downloads, version, architecture };
        download.checksum().await?;
        kubelets.push(download);
    }

    let mut staged = host.stage(file, FileMode::Public)?;
    let mut writer = Writer::new(BufWriter::with_capacity(1 << 20, &mut staged.file));
    let mut contents = Contents { architectures, ..Contents::default() };
    for image in found {
        host.events().step(format!("fetching {}", image.name));
        let fetched = fetch_image(&registries, &mut writer, &image).await;
        contents.images.push(fetched.with_context(|| format!("cannot fetch {}", image.name))?);
    }
    for download in kubelets {
        host.events()
            .step(format!("fetching kubelet {} for {}", download.version, download.architecture));
        let mut scratch = host.scratch_file_beside(file)?;
        download.write_to(&mut scratch).await?;
        let (version, architecture) = (download.version.clone(), download.architecture);
        contents.kubelets.push(BundledKubelet {
            version,
            architecture,
            blob: writer.add_file(&mut scratch)?,
        });
    }
    for chart in sources.iter().filter_map(Source::chart) {
        if let Some(name) =
            chart.remote_name().filter(|name| contents.charts.iter().all(|it| it.name != *name))
        {
            let blob = writer.add_file(&mut host.open(chart.input().await?.path)?)?;
            contents.charts.push(BundledChart { name, blob });
        }
    }
    writer.finish(&contents).with_context(|| format!("cannot write {}", file.display()))?;
    host.commit_for_caller(staged)?;
    if !sources.is_empty() {
        host.events().note("your own manifests, charts and files of values are not in the bundle; take them along with the configuration file");
    }
    Ok(BundleContents::new(host, file, contents))
}

impl Request {
    fn versions(&self) -> Result<Vec<Version>> {
        let (target, upgrade) = (&self.config.cluster.kubernetes_version, &self.inventory.upgrade);
        let mut versions = match &self.upgrade_from {
            Some(from) if from.upstream() > target.upstream() => {
                bail!(Failure::new(Code::Usage, format!("--upgrade-from {from} is newer than kubernetesVersion, {target}")))
            }
            Some(from) => upgrade.between(from, target).map_err(|minor| {
                Failure::new(Code::Usage, format!("the way from {from} leads through {minor}, which this kubestrap does not support"))
            })?,
            None => upgrade.intermediate_versions.iter().filter(|it| it.minor() < target.minor()).cloned().collect(),
        };
        versions.push(target.clone());
        Ok(versions)
    }

    fn architectures(&self, host: &Host) -> Vec<String> {
        let mut architectures = self.architectures.clone();
        if architectures.is_empty() {
            architectures
                .extend(self.inventory.binaries.keys().cloned().chain([host.architecture()]));
        }
        architectures.sort();
        architectures.dedup();
        architectures
    }
}

/// `bundle create cluster.yaml`, with the operand forgotten or misplaced, must not cost that file.
fn refuse_to_overwrite(host: &Host, Request { file, .. }: &Request) -> Result<()> {
    if host.metadata(file).is_none_or(|it| it.is_file() && it.len() == 0) {
        return Ok(());
    }
    let mut archive = tar::Archive::new(host.open(file)?);
    let first = archive
        .entries()
        .ok()
        .filter(|_| host.metadata(file).is_some_and(|it| it.is_file()))
        .and_then(|mut it| it.next()?.ok());
    if !first.is_some_and(|it| it.path_bytes().starts_with(b"blobs/")) {
        let message = format!("{} exists and is no bundle, so it is not replaced", file.display());
        bail!(Failure::new(Code::Usage, message).next_step("name another file"));
    }
    Ok(())
}

/// Names every image that cannot be had.
async fn find_images(
    host: &Host,
    registries: &Registries,
    Request { config, .. }: &Request,
    (versions, architectures): (&[Version], &[String]),
    sources: &[Source],
) -> Result<Vec<Found>> {
    let (patches, kubernetes) = (
        Patches::load(host, config.init.patches.directory.as_deref())?,
        &config.cluster.kubernetes_version,
    );
    let mut wanted = Vec::new();
    for version in versions {
        wanted.extend(needs::images(config, &patches, version)?);
    }
    for name in Source::images(sources, kubernetes).await? {
        wanted.push((name.parse()?, ImageUse::CustomAddon));
    }
    warn_of_pulls(host, sources, kubernetes).await?;
    let optional: Vec<_> =
        versions.iter().filter_map(|it| needs::intermediate_etcd(config, it)).collect();
    let required = wanted.len();
    wanted.extend(optional.into_iter().map(|name| (name, ImageUse::ControlPlane)));

    let (mut found, mut problems, mut asked) = (Vec::<Found>::new(), Vec::new(), Vec::new());
    for (index, (name, used_by)) in wanted.into_iter().enumerate() {
        if asked.contains(&name) {
            continue;
        }
        asked.push(name.clone());
        match find_image(host, registries, (&name, used_by), architectures).await {
            Ok(image) => found.push(image),
            Err(error) if index < required => {
                problems.push(format!("{name}: {}", crate::report::error::describe(error.as_ref())))
            }
            Err(error) => host.events().warn(
                "image-left-out",
                format!(
                    "{name}, which only an upgrade from an older etcd needs, is left out: {error:#}"
                ),
            ),
        }
    }
    if !problems.is_empty() {
        let message = format!("these images cannot be had:\n{}", problems.join("\n"));
        bail!(Failure::new(Code::Preflight, message).next_step("check the names and the network; a login comes from `docker login`, and a CA from /etc/docker/certs.d/REGISTRY/ca.crt"));
    }
    Ok(found)
}

async fn warn_of_pulls(host: &Host, sources: &[Source], kubernetes: &Version) -> Result<()> {
    for source in sources {
        for image in
            images::always_pulled(source.objects(kubernetes, &mut Vec::new()).await?.into_iter())
        {
            let message = format!(
                "addon {}: the kubelet asks the registry for {image} at every start, bundle or not; set imagePullPolicy: IfNotPresent",
                source.name()
            );
            host.events().warn("image-always-pulled", message);
        }
    }
    Ok(())
}

async fn find_image(
    host: &Host,
    registries: &Registries,
    (name, used_by): (&ImageName, ImageUse),
    wanted: &[String],
) -> Result<Found> {
    let mut documents = vec![registries.manifest(name, None).await?];
    let top: Manifest =
        serde_json::from_slice(&documents[0]).context("its manifest cannot be understood")?;
    let mut architectures = Vec::new();
    if let Some(configuration) = &top.config {
        ensure!(configuration.size <= LARGEST_CONFIGURATION, "its configuration is too large");
        let mut text = Vec::new();
        let keep = |part: &[u8]| {
            text.extend_from_slice(part);
            ensure!(
                text.len() as u64 <= configuration.size,
                "its configuration is longer than its manifest says"
            );
            Ok(())
        };
        registries.blob(name, &configuration.digest.to_string(), keep).await?;
        let own = serde_json::from_slice::<Value>(&text)?["architecture"].take();
        architectures.extend(wanted.iter().filter(|it| own == **it).cloned());
    }
    for architecture in wanted.iter().filter(|it| top.manifests_for(it).next().is_some()) {
        for blob in top.manifests_for(architecture) {
            documents.push(registries.manifest(name, Some(&blob.digest.to_string())).await?);
        }
        architectures.push(architecture.clone());
    }
    // An addon may keep its Pods to the nodes that can run them.
    if let Some(lacking) = wanted.iter().find(|it| !architectures.contains(it)) {
        ensure!(
            used_by == ImageUse::CustomAddon && !architectures.is_empty(),
            "it is not built for linux/{lacking}"
        );
        host.events().warn("image-left-out", format!("{name} is not built for linux/{lacking}"));
    }
    Ok(Found { name: name.clone(), used_by, architectures, documents })
}

async fn fetch_image(
    registries: &Registries,
    writer: &mut Output<'_>,
    image: &Found,
) -> Result<BundledImage> {
    let mut stored = Vec::new();
    for text in &image.documents {
        let manifest: Manifest = serde_json::from_slice(text)?;
        stored.push((writer.add_bytes(text)?, manifest.media_type()));
        for blob in manifest.blobs() {
            if writer.begin(blob)? {
                registries
                    .blob(&image.name, &blob.digest.to_string(), |part| writer.write(part))
                    .await?;
                writer.end()?;
            }
        }
    }
    let (manifest, media_type) = stored.swap_remove(0);
    let Found { name, used_by, architectures, .. } = image;
    Ok(BundledImage {
        name: name.clone(),
        manifest,
        media_type,
        architectures: architectures.clone(),
        used_by: *used_by,
    })
}
