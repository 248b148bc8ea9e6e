//! `init`.

mod extra_args;

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flag::{Binding, Flag, operands};
use super::flags::*;
use super::help::Examples;
use super::phase_commands::{PhasedCommand, named_phase};
use crate::cli::flag::bound_and;
use crate::cluster::addons;
use crate::config::{Kind, Sources};
use crate::io::host::paths;
use crate::phases::init::stored_settings::{self, Found, Request};
use crate::phases::init::{self, Options};
use crate::workflow::{Context, Session};

const EXTRA_SANS: Flag = Flag::many(
    "apiserver-cert-extra-sans",
    "NAMES",
    "Extra DNS names and IP addresses for the API server's certificate",
);
const ENDPOINT: Flag = Flag::one(
    "control-plane-endpoint",
    "HOST[:PORT]",
    "A stable address for the API, such as a load balancer's. Further control-plane nodes can join only if it is set",
);
const POD_SUBNET: Flag = Flag::one(
    "pod-network-cidr",
    "SUBNETS",
    "The range of Pod addresses, of which each node gets a part; for dual stack, two with a comma",
);
const SERVICE_SUBNET: Flag = Flag::one(
    "service-cidr",
    "SUBNETS",
    "The range of Service addresses; for dual stack, two with a comma [default: 10.96.0.0/12]",
);
const DNS_DOMAIN: Flag =
    Flag::one("service-dns-domain", "DOMAIN", "The cluster's DNS domain [default: cluster.local]");
const TOKEN: Flag =
    Flag::one("token", "TOKEN", "The bootstrap token that nodes join with [default: a random one]");
const TOKEN_TTL: Flag = Flag::one(
    "token-ttl",
    "DURATION",
    "How long the token is valid; with 0 it never expires [default: 24h]",
);
const SKIP_TOKEN_PRINT: Flag = Flag::switch("skip-token-print", "Keep the token out of the output");
const UPLOAD_CERTS: Flag = Flag::switch(
    "upload-certs",
    "Store the CAs and their keys in the cluster for two hours, encrypted, so that control-plane nodes can join",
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
        path: "init",
        about: "Make this host the first control-plane node of a new cluster",
        flags: bound_and(BINDINGS, &[UPLOAD_CERTS, SKIP_KEY_PRINT, SKIP_TOKEN_PRINT]),
        flags_of_phase,
        example_of_phase: |path| match path {
            "upload-certs" => "--upload-certs --config cluster.yaml",
            _ => "--config cluster.yaml",
        },
        operands: None,
    }
    .build(&init::workflow())
    .mut_subcommand("phase", |phase| phase.mut_subcommand("addon", accept_custom_addon))
    .example(
        "Create a cluster with CoreDNS and kube-proxy",
        "init --pod-network-cidr 10.244.0.0/16 --addons coredns,kube-proxy",
    )
    .example(
        "Create one that more control-plane nodes can join",
        "init --control-plane-endpoint api.example.com:6443 --upload-certs --addons coredns,kube-proxy",
    )
    .example(
        "See what a configuration file would do, without changing anything",
        "init --config cluster.yaml --dry-run",
    )
}

/// `command_line::split` reads `addon NAME` as `addon manifests NAME`.
fn accept_custom_addon(group: Command) -> Command {
    let name = operands("NAME", "Install only this addon. `init phase addon NAME` does the same");
    let example = "init phase addon flannel --config cluster.yaml";
    group
        .mut_subcommand("manifests", |it| it.arg(name))
        .example("Install one of your own addons", example)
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
    let only = named_phase(&invocation.arguments);
    let mut sources = invocation.sources(BINDINGS)?;
    extra_args::add(invocation, &mut sources)?;
    let is_dry_run =
        invocation.arguments.is_on(PRINT_MANIFEST) || invocation.is_dry_run(&sources, Kind::Init);
    let request =
        Request { only: only.as_deref(), kubeconfig: invocation.kubeconfig(), is_dry_run };
    let work = run_phases(invocation, sources, &request);
    match stored_settings::session_command(request.only) {
        Some(command) => {
            Session::run_unless_dry(&invocation.host, command, is_dry_run, async |_| work.await)
                .await
        }
        None => work.await,
    }
}

async fn run_phases(
    invocation: &Invocation,
    mut sources: Sources,
    request: &Request<'_>,
) -> Result<()> {
    let arguments = &invocation.arguments;
    let Found { setup, list_source, config_source } =
        stored_settings::add(&invocation.reader(), &mut sources, request).await?;
    let config = invocation.init_with_address(sources)?;
    let selection = init::workflow().select(request.only, &config.init.skip_phases)?;
    if selection.runs("addon") {
        addons::warn_if_not_chosen(&invocation.events, &config.cluster);
    }
    if selection.is_whole()
        && config.init.certificate_key.is_some()
        && !arguments.is_on(UPLOAD_CERTS)
    {
        invocation.events.note("the certificate key is not used without --upload-certs");
    }
    let host = invocation.host_to_change(
        config.init.dry_run,
        "KUBEADM_INIT_DRYRUN_DIR",
        &config.cluster.certificates_dir,
    )?;
    let options = Options {
        program: invocation.program,
        kubeconfig: arguments.path(KUBECONFIG),
        kubeconfig_directory: arguments.path(KUBECONFIG_DIR).unwrap_or(paths::KUBERNETES.into()),
        withhold_token: arguments.is_on(SKIP_TOKEN_PRINT),
        upload_certs: arguments.is_on(UPLOAD_CERTS),
        withhold_certificate_key: arguments.is_on(SKIP_KEY_PRINT),
        print_manifest: arguments.is_on(PRINT_MANIFEST),
        only_addon: arguments.operands().pop(),
        config_source,
        list_source,
    };
    let file = is_all_in_file(invocation).then(|| invocation.config_file());
    let input = init::prepare(&host, &selection, config, options, setup, file.as_deref()).await?;
    init::workflow().run(&Context::with_selection(&host, selection, input)).await
}

fn is_all_in_file(invocation: &Invocation) -> bool {
    let mut of_cluster = BINDINGS.iter().filter(|(_, kind, _)| *kind == Kind::Cluster);
    invocation.arguments.text(CONFIG).is_some()
        && of_cluster.all(|(flag, ..)| invocation.arguments.value(*flag).is_none())
}
