//! `node prepare`.

use anyhow::Result;
use clap::Command;

use crate::cli::Invocation;
use crate::cli::flag::Binding;
use crate::cli::flag::Flag;
use crate::cli::flags::{CRI_SOCKET, IGNORE_PREFLIGHT_ERRORS, KUBERNETES_VERSION, SKIP_PHASES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::{PhasedCommand, named_phase};
use crate::config::Kind;
use crate::node::{self, requested_version};
use crate::phases::prepare::{self, Prepare};
use crate::workflow::{self, Context, Session};

const DOWNLOADS: Flag = Flag::one(
    "kubernetes-downloads",
    "URL",
    "Where kubelets come from [default: https://dl.k8s.io]",
);
const INSTALL_PACKAGES: Flag =
    Flag::switch("install-packages", "Install missing packages with apt or dnf [default: true]");
const CONTROL_PLANE: Flag = Flag::switch(
    "control-plane",
    "Also install what a control-plane node needs: keepalived, if the addon virtual-ip is listed",
);

const OFFLINE: Flag = Flag::switch("offline", "Download no kubelet; it comes from `bundle import`");

const BINDINGS: &[Binding] = &[
    (CRI_SOCKET, Kind::Init, "nodeRegistration.criSocket"),
    (DOWNLOADS, Kind::Inventory, "kubernetesDownloads"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Init, "nodeRegistration.ignorePreflightErrors"),
    (INSTALL_PACKAGES, Kind::Inventory, "installPackages"),
    (KUBERNETES_VERSION, Kind::Cluster, "kubernetesVersion"),
];

pub fn command() -> Command {
    PhasedCommand {
        path: "node prepare",
        about: "Make this host ready to be a node: packages, kernel settings, containerd and the kubelet",
        flags: BINDINGS.iter().map(|binding| binding.0).chain([CONTROL_PLANE, OFFLINE]).collect(),
        flags_of_phase: |path| match path {
            "preflight" => vec![CONTROL_PLANE, DOWNLOADS, IGNORE_PREFLIGHT_ERRORS, INSTALL_PACKAGES, KUBERNETES_VERSION, OFFLINE],
            "packages" => vec![CONTROL_PLANE, INSTALL_PACKAGES],
            "kernel" => vec![],
            "containerd" => vec![CRI_SOCKET, KUBERNETES_VERSION],
            _ => vec![DOWNLOADS, KUBERNETES_VERSION, OFFLINE],
        },
        example_of_phase: |_| "--config cluster.yaml",
        operands: None,
    }
    .build(&prepare::workflow())
    .example("Before init or join", "node prepare --kubernetes-version v1.34.3")
    .example("With the settings of a cluster's file", "node prepare --config cluster.yaml --control-plane")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (mut sources, reader) = (invocation.sources(BINDINGS)?, invocation.reader());
    requested_version::settle(&reader, &mut sources, None).await?;
    if let Ok(socket) = node::cri_socket(&reader) {
        sources.fallback(Kind::Init, "nodeRegistration.criSocket", socket.to_string());
    }
    let (inventory, config) = sources.whole_cluster()?.accept(&invocation.events);
    let input = Prepare {
        config,
        inventory,
        is_control_plane: invocation.arguments.is_on(CONTROL_PLANE),
        is_offline: invocation.arguments.is_on(OFFLINE),
    };
    let (phases, only) = (prepare::workflow(), named_phase(&invocation.arguments));
    let selection = phases
        .select(only.as_deref(), &invocation.arguments.list(SKIP_PHASES).unwrap_or_default())?;
    let host = invocation.host_or_dry_run()?;
    let context = Context::with_selection(&host, selection, input);
    // It changes nothing, so it may run beside anything.
    if only.as_deref() == Some("preflight") {
        return phases.run(&context).await;
    }
    Session::run(&host, workflow::Command::Prepare, None, async |_| phases.run(&context).await)
        .await
}
