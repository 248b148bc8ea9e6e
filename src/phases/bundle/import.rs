//! `bundle import`: gives this host what it lacks of a bundle.

use std::cell::OnceCell;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use crate::config::CriSocket;
use crate::io::host::cri::Runtime;
use crate::io::host::{FileMode, paths};
use crate::node;
use crate::node::bundle::{Bundle, BundledImage, Contents, ImageUse, chart_file};
use crate::node::preflight::Checks;
use crate::node::prepare::kubelet::{self, Kubelet};
use crate::report::error::{Code, Failure, Report};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Import {
    pub file: PathBuf,
    pub cri_socket: Option<CriSocket>,
    pub bundle: OnceCell<Bundle>,
}

/// Each list has only what this run has added.
#[derive(Default, Serialize, JsonSchema)]
pub struct ImportResult {
    images: Vec<String>,
    kubelets: Vec<String>,
    charts: Vec<String>,
    #[serde(skip)]
    is_finished: bool,
}

impl CommandResult for ImportResult {
    fn text(&self) -> Option<String> {
        self.is_finished.then(|| "This host has all that is in the bundle.".to_owned())
    }
}

impl CommandInput for Import {
    type Result = ImportResult;

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        context.note_done(|result| result.is_finished = outcome.is_ok());
        outcome
    }
}

type Context = crate::workflow::Context<Import>;

pub fn workflow() -> Workflow<Import> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Verify every digest, and check that this host can take the bundle",
            preflight,
        ),
        Phase::new("kubelets", "Put the kubelets where `node prepare` finds them", kubelets),
        Phase::new("charts", "Put the charts where addons find them", charts),
        Phase::new("images", "Import the images into containerd, and pin them", images),
    ])
}

impl Context {
    fn bundle(&self) -> Result<&Bundle> {
        self.input.bundle.get().context("the bundle was not verified")
    }

    async fn runtime(&self) -> Result<Runtime<'_>> {
        let socket = self.input.cri_socket.clone().map_or_else(|| node::cri_socket(&self.host), Ok);
        let runtime = async { self.host.runtime(&socket?).await }.await;
        runtime.map_err(|error| {
            Failure::new(Code::Preflight, Report::from(&error).message)
                .next_step("start containerd; `kubestrap node prepare phase packages` installs it")
                .into()
        })
    }
}

async fn preflight(context: &Context) -> Result<()> {
    let (host, architecture) = (&context.host, context.host.architecture());
    let bundle = Bundle::open(host, &context.input.file)?;
    if !bundle.contents.architectures.contains(&architecture) {
        let message = format!(
            "this host is {architecture}, and the bundle is for {}",
            bundle.contents.architectures.join(" and ")
        );
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step(format!("make one with --architectures {architecture}"))
        );
    }
    Checks::require_root(host)?;
    if !bundle.contents.images.is_empty() {
        context.runtime().await?.stored_images().await?;
        if !host.has_program("ctr") {
            bail!(
                Failure::new(Code::Preflight, "there is no `ctr` on the PATH")
                    .next_step("install it; it comes with containerd")
            );
        }
    }
    context.input.bundle.get_or_init(|| bundle);
    Ok(())
}

async fn kubelets(context: &Context) -> Result<()> {
    let (host, bundle) = (&context.host, context.bundle()?);
    for it in bundle.contents.kubelets.iter().filter(|it| it.architecture == host.architecture()) {
        if !(Kubelet { host, version: &it.version, downloads: None }).is_at_hand().await {
            let fill = async |file: &mut File| bundle.copy(&it.blob, file);
            host.install_program(&kubelet::downloaded(&it.version), fill).await?;
            context.events.done(format!("kubelet {} is ready to be installed", it.version));
            context.note_done(|result| result.kubelets.push(it.version.to_string()));
        }
    }
    Ok(())
}

async fn charts(context: &Context) -> Result<()> {
    let bundle = context.bundle()?;
    for chart in &bundle.contents.charts {
        let mut bytes = Vec::new();
        bundle.copy(&chart.blob, &mut bytes)?;
        if context.host.write(
            chart_file(Path::new(paths::BUNDLED_CHARTS), &chart.name),
            bytes,
            FileMode::Private,
        )? {
            context.events.done(format!("stored the chart {}", chart.name));
            context.note_done(|result| result.charts.push(chart.name.clone()));
        }
    }
    Ok(())
}

async fn images(context: &Context) -> Result<()> {
    let (bundle, architecture) = (context.bundle()?, context.host.architecture());
    if bundle.contents.images.is_empty() {
        return Ok(());
    }
    let runtime = context.runtime().await?;
    let stored = runtime.stored_images().await?;
    let same = |image: &BundledImage| {
        stored
            .get(&image.name.to_string())
            .filter(|it| it.digest == image.manifest.digest.to_string())
    };
    let import = async |is_addons: bool| {
        let is_due = |it: &BundledImage| {
            (it.used_by == ImageUse::CustomAddon) == is_addons && same(it).is_none()
        };
        // Unpacking in advance keeps a component's restart short. Most addons' images never run on most nodes.
        import_part(
            context,
            &runtime,
            &bundle.contents.images_for(&architecture, is_due),
            !is_addons,
        )
        .await
    };
    let (own, addons) = tokio::join!(import(false), import(true));
    own.and(addons)?;
    let is_unpinned = |it: &BundledImage| !same(it).is_some_and(|it| it.is_pinned_by_us);
    for image in bundle.contents.images_for(&architecture, is_unpinned).images {
        runtime.pin(&image.name.to_string()).await?;
    }
    Ok(())
}

async fn import_part(
    context: &Context,
    runtime: &Runtime<'_>,
    part: &Contents,
    unpacks: bool,
) -> Result<()> {
    let names: Vec<_> = part.images.iter().map(|it| it.name.to_string()).collect();
    if names.is_empty() {
        return Ok(());
    }
    let import = runtime.import(context.bundle()?.for_runtime(part)?, unpacks);
    context.host.perform(format!("import {}", names.join(", ")), import).await?;
    names.iter().for_each(|name| context.events.done(format!("imported {name}")));
    context.note_done(|result| result.images.extend(names));
    Ok(())
}
