//! `config images list` and `config images pull`.

use anyhow::Result;
use clap::Command;

use crate::cli::flag::{self, Binding, group};
use crate::cli::flags::{
    ADDONS, ALLOW_UNKNOWN_FIELDS, CONFIG, CRI_SOCKET, FEATURE_GATES, IMAGE_REPOSITORY,
    KUBERNETES_VERSION,
};
use crate::cli::help::Examples;
use crate::cli::{Invocation, output};
use crate::cluster::addons;
use crate::config::{Kind, PullPolicy, Sources};
use crate::node::requested_version;
use crate::phases::images::Images;

const BINDINGS: &[Binding] = &[
    (ADDONS, Kind::Cluster, "addons"),
    (FEATURE_GATES, Kind::Cluster, "featureGates"),
    (IMAGE_REPOSITORY, Kind::Cluster, "imageRepository"),
    (KUBERNETES_VERSION, Kind::Cluster, "kubernetesVersion"),
];

pub fn command() -> Command {
    let flags = flag::bound_and(BINDINGS, &[CONFIG, ALLOW_UNKNOWN_FIELDS]);
    let list =
        flag::command("list", "Print the name of each image", &flags).args(output::FLAGS).example(
            "List what to mirror for a cluster without internet access",
            "config images list --kubernetes-version v1.34.3 --addons coredns,kube-proxy",
        );
    let pull = flag::command("pull", "Pull the images through the container runtime", &flags)
        .arg(CRI_SOCKET)
        .example("Pull them ahead of init", "config images pull --config cluster.yaml");
    group(
        "images",
        "List or pull the images that a control-plane node and the addons need",
        [list, pull],
    )
}

pub async fn list(invocation: &Invocation) -> Result<()> {
    let format = invocation.format()?;
    invocation.print(&format, &images(invocation, &mut invocation.sources(BINDINGS)?).await?)
}

pub async fn pull(invocation: &Invocation) -> Result<()> {
    let mut sources = invocation.sources(BINDINGS)?;
    let images = images(invocation, &mut sources).await?;
    let in_file =
        sources.get(Kind::Init, "nodeRegistration.criSocket").and_then(|text| text.parse().ok());
    let socket = invocation.arguments.parsed(CRI_SOCKET)?.or(in_file);
    let policy = sources.get(Kind::Init, "nodeRegistration.imagePullPolicy");
    let policy = policy.and_then(|text| text.parse().ok()).unwrap_or(PullPolicy::Always);
    images.pull(&invocation.host, socket, policy).await
}

async fn images(invocation: &Invocation, sources: &mut Sources) -> Result<Images> {
    requested_version::settle(&invocation.host, sources, None).await?;
    let cluster = sources.cluster()?.accept(&invocation.events);
    addons::warn_if_not_chosen(&invocation.events, &cluster);
    Images::of(&invocation.host, &cluster).await
}
