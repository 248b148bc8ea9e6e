//! `init`.

mod advice;
mod extra_args;
mod repeat;
mod resolve;

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::configuration::Binding;
use super::flag::Flag;
use super::flags::*;
use super::phase_commands::{PhasedCommand, named_phase};
use crate::cluster::addons::manifests;
use crate::components::patches::Patches;
use crate::config::{Addon, Kind, Sources};
use crate::io::host::paths;
use crate::node::record::Record;
use crate::phases::init::{self, Init, Options};
use crate::workflow::Context;
use resolve::Resolved;

const EXTRA_SANS: Flag = Flag::many(
    "apiserver-cert-extra-sans",
    "NAMES",
    "More names and addresses for the API server's certificate",
);
const ENDPOINT: Flag = Flag::one(
    "control-plane-endpoint",
    "HOST[:PORT]",
    "The name or address that all control-plane nodes share",
);
const POD_SUBNET: Flag = Flag::one(
    "pod-network-cidr",
    "SUBNETS",
    "The Pods' range, or one of each family; every node gets a part of it",
);
const SERVICE_SUBNET: Flag = Flag::one(
    "service-cidr",
    "SUBNETS",
    "The Services' range, or one of each family [default: 10.96.0.0/12]",
);
const DNS_DOMAIN: Flag = Flag::one(
    "service-dns-domain",
    "DOMAIN",
    "The domain of Services' names [default: cluster.local]",
);
const TOKEN: Flag =
    Flag::one("token", "TOKEN", "The token that nodes join with [default: a random one]");
const TOKEN_TTL: Flag =
    Flag::one("token-ttl", "DURATION", "How long the token lasts; 0 is for ever [default: 24h]");
const SKIP_TOKEN_PRINT: Flag = Flag::switch("skip-token-print", "Keep the token out of the output");
const UPLOAD_CERTS: Flag = Flag::switch(
    "upload-certs",
    "Store the CAs in the cluster for two hours, for control-plane joins",
);
const SKIP_KEY_PRINT: Flag =
    Flag::switch("skip-certificate-key-print", "Keep the certificate key out of the output");
const PRINT_MANIFEST: Flag =
    Flag::switch("print-manifest", "Print the addon's objects instead of installing them");

const BINDINGS: &[Binding] = &[
    (ADDONS, Kind::Cluster, "addons"),
    (ADVERTISE_ADDRESS, Kind::Init, "localAPIEndpoint.advertiseAddress"),
    (BIND_PORT, Kind::Init, "localAPIEndpoint.bindPort"),
    (CERT_DIR, Kind::Cluster, "certificatesDir"),
    (CERTIFICATE_KEY, Kind::Init, "certificateKey"),
    (CRI_SOCKET, Kind::Init, "nodeRegistration.criSocket"),
    (DNS_DOMAIN, Kind::Cluster, "networking.dnsDomain"),
    (DRY_RUN, Kind::Init, "dryRun"),
    (ENDPOINT, Kind::Cluster, "controlPlaneEndpoint"),
    (EXTRA_SANS, Kind::Cluster, "apiServer.certSANs"),
    (FEATURE_GATES, Kind::Cluster, "featureGates"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Init, "nodeRegistration.ignorePreflightErrors"),
    (IMAGE_REPOSITORY, Kind::Cluster, "imageRepository"),
    (KUBERNETES_VERSION, Kind::Cluster, "kubernetesVersion"),
    (NODE_IP, Kind::Init, "nodeRegistration.kubeletExtraArgs"),
    (NODE_NAME, Kind::Init, "nodeRegistration.name"),
    (PATCHES, Kind::Init, "patches.directory"),
    (POD_SUBNET, Kind::Cluster, "networking.podSubnet"),
    (SERVICE_SUBNET, Kind::Cluster, "networking.serviceSubnet"),
    (SKIP_PHASES, Kind::Init, "skipPhases"),
    (TOKEN, Kind::Init, "bootstrapTokens[0].token"),
    (TOKEN_TTL, Kind::Init, "bootstrapTokens[0].ttl"),
];

pub fn command() -> Command {
    PhasedCommand {
        name: "init",
        about: "Make this host the first control-plane node of a new cluster",
        flags: BINDINGS
            .iter()
            .map(|binding| binding.0)
            .chain([UPLOAD_CERTS, SKIP_KEY_PRINT, SKIP_TOKEN_PRINT])
            .collect(),
        flags_of_phase,
        operands: None,
    }
    .build(&init::workflow())
}

fn flags_of_phase(path: &str) -> Vec<Flag> {
    let endpoint = [ADVERTISE_ADDRESS, BIND_PORT, ENDPOINT];
    let certificates = [CERT_DIR, KUBERNETES_VERSION];
    let images = [IMAGE_REPOSITORY, KUBERNETES_VERSION, PATCHES];
    let parts: &[&[Flag]] = match path.split_once('/').unwrap_or((path, "")) {
        ("preflight", _) => {
            &[&[CRI_SOCKET, IGNORE_PREFLIGHT_ERRORS, IMAGE_REPOSITORY, KUBERNETES_VERSION, ADDONS]]
        }
        ("certs", "apiserver") => &[
            &certificates,
            &[ADVERTISE_ADDRESS, ENDPOINT, EXTRA_SANS, NODE_NAME, SERVICE_SUBNET, DNS_DOMAIN],
        ],
        ("certs", "etcd-server" | "etcd-peer") => &[&certificates, &[ADVERTISE_ADDRESS, NODE_NAME]],
        ("certs", _) => &[&certificates],
        ("kubeconfig", "kubelet") => &[&certificates, &endpoint, &[KUBECONFIG_DIR, NODE_NAME]],
        ("kubeconfig", _) => &[&certificates, &endpoint, &[KUBECONFIG_DIR]],
        ("etcd", _) => &[&images, &[CERT_DIR, ADVERTISE_ADDRESS, NODE_NAME]],
        ("control-plane", "apiserver") => &[
            &images,
            &endpoint,
            &[CERT_DIR, FEATURE_GATES, SERVICE_SUBNET, extra_args::API_SERVER],
        ],
        ("control-plane", "controller-manager") => {
            &[&images, &[CERT_DIR, POD_SUBNET, SERVICE_SUBNET, extra_args::CONTROLLER_MANAGER]]
        }
        ("control-plane", _) => &[&images, &[CERT_DIR, extra_args::SCHEDULER]],
        ("kubelet-start", _) => &[&images, &[CRI_SOCKET, NODE_NAME, NODE_IP]],
        ("upload-config", "kubeadm") => &[&[KUBECONFIG, CRI_SOCKET.without_effect(), ADDONS]],
        ("upload-config", _) => &[&[KUBECONFIG, CRI_SOCKET]],
        ("upload-certs", _) => {
            &[&[KUBECONFIG, UPLOAD_CERTS, CERTIFICATE_KEY, SKIP_KEY_PRINT, IGNORE_PREFLIGHT_ERRORS]]
        }
        ("mark-control-plane", _) => &[&[KUBECONFIG, NODE_NAME]],
        ("bootstrap-token", _) => &[&[KUBECONFIG, SKIP_TOKEN_PRINT, IGNORE_PREFLIGHT_ERRORS]],
        ("kubelet-finalize", _) => &[&[CERT_DIR.without_effect()]],
        ("addon", "coredns") => {
            &[&images, &[KUBECONFIG, PRINT_MANIFEST, FEATURE_GATES, SERVICE_SUBNET, DNS_DOMAIN]]
        }
        ("addon", "kube-proxy") => &[&images, &endpoint, &[KUBECONFIG, PRINT_MANIFEST, POD_SUBNET]],
        ("addon", _) => &[&[KUBECONFIG, ADDONS, PRINT_MANIFEST]],
        ("show-join-command", _) => &[&[SKIP_TOKEN_PRINT]],
        _ => &[],
    };
    parts.concat()
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (arguments, only) = (&invocation.arguments, named_phase(&invocation.arguments));
    let mut sources = invocation.sources(BINDINGS)?;
    extra_args::add(invocation, &mut sources)?;
    let dry_run = arguments.is_on(PRINT_MANIFEST) || invocation.is_dry_run(&sources, Kind::Init);
    let command = resolve::session_command(only.as_deref());
    let work = run_phases(invocation, sources, only);
    match command {
        Some(command) => invocation.in_session(command, dry_run, work).await,
        None => work.await,
    }
}

async fn run_phases(invocation: &Invocation, sources: Sources, only: Option<String>) -> Result<()> {
    let arguments = &invocation.arguments;
    let Resolved { mut config, stage, list_source, config_source } =
        resolve::resolve(invocation, sources, only.as_deref()).await?;
    let selection = init::workflow().select(only.as_deref(), &config.init.skip_phases)?;
    if selection.runs("addon") {
        invocation.warn_if_addons_are_not_chosen(&config.cluster);
    }
    if selection.is_whole()
        && config.init.certificate_key.is_some()
        && !arguments.is_on(UPLOAD_CERTS)
    {
        invocation.events.note("the certificate key is not used without --upload-certs");
    }
    if let Some(addons) = &mut config.cluster.addons {
        addons.retain(|addon| !selection.skips(&phase_of(addon)));
    }
    let host = invocation.host_to_change(
        config.init.dry_run,
        "KUBEADM_INIT_DRYRUN_DIR",
        &config.cluster.certificates_dir,
    )?;
    let patches = match &config.init.patches.directory {
        None if only.is_some() => Record::load(&invocation.reader())?.patches,
        directory => Patches::load(&host, directory.as_deref())?,
    };
    let listed = config.cluster.addons.iter().flatten();
    let with_manifests = listed.filter(|addon| {
        matches!(addon, Addon::Manifests { .. }) && selection.runs(&phase_of(addon))
    });
    let manifests: Vec<_> =
        with_manifests.map(|addon| manifests::load(&host, addon)).collect::<Result<_>>()?;
    let (stage, config_source) = match selection.is_whole() {
        true => repeat::check(invocation, &config, &patches, &manifests, stage).await?,
        false => (stage, config_source),
    };

    let options = Options {
        program: invocation.program,
        kubeconfig: arguments.path(KUBECONFIG),
        kubeconfig_directory: arguments.path(KUBECONFIG_DIR).unwrap_or(paths::KUBERNETES.into()),
        withhold_token: arguments.is_on(SKIP_TOKEN_PRINT),
        upload_certs: arguments.is_on(UPLOAD_CERTS),
        withhold_certificate_key: arguments.is_on(SKIP_KEY_PRINT),
        print_manifest: arguments.is_on(PRINT_MANIFEST),
        config_source,
        list_source,
    };
    init::workflow()
        .run(&Context::new(host, selection, Init::new(config, options, stage, patches, manifests)))
        .await
}

fn phase_of(addon: &Addon) -> String {
    match addon {
        Addon::Manifests { .. } => "addon/manifests".to_owned(),
        built_in => format!("addon/{built_in}"),
    }
}
