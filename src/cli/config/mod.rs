//! `config`.

use anyhow::{Result, bail};
use clap::{Arg, Command};
use serde_json::json;

use super::configuration::Binding;
use super::display::RESULT_FORMAT;
use super::flag::{self, Flag, group};
use super::flags::*;
use super::output::{self, Document};
use super::{Invocation, migrate};
use crate::cluster::kubelets;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::{addons, tokens};
use crate::components::static_pods::{self, Component};
use crate::config::{
    self, ClusterConfiguration, CriSocket, InitConfig, Kind, PullPolicy, Sources, Token, nearest,
    yaml,
};
use crate::etcd;
use crate::node::preflight;
use crate::report::error::{Code, Failure};

const COMPONENT_CONFIGS: Flag = Flag::many(
    "component-configs",
    "KINDS",
    "Also print KubeletConfiguration, KubeProxyConfiguration or both",
);

const IMAGE_BINDINGS: &[Binding] = &[
    (ADDONS, Kind::Cluster, "addons"),
    (FEATURE_GATES, Kind::Cluster, "featureGates"),
    (IMAGE_REPOSITORY, Kind::Cluster, "imageRepository"),
    (KUBERNETES_VERSION, Kind::Cluster, "kubernetesVersion"),
];

pub fn command() -> Command {
    let image_flags: Vec<_> = IMAGE_BINDINGS
        .iter()
        .map(|binding| binding.0)
        .chain([CONFIG, ALLOW_UNKNOWN_FIELDS])
        .collect();
    let images = [
        flag::command("list", "Print the images' names", &image_flags).args(output::FLAGS),
        flag::command("pull", "Pull the images through the container runtime", &image_flags)
            .arg(CRI_SOCKET),
    ];
    let print = [
        flag::command("init-defaults", "Print a configuration for init", &[COMPONENT_CONFIGS]),
        flag::command("join-defaults", "Print a configuration for join", &[]),
        flag::command("reset-defaults", "Print a configuration for reset", &[]),
        flag::command("upgrade-defaults", "Print a configuration for upgrade", &[]),
    ];
    let members = [
        group("print", "Print a configuration to start from", print),
        flag::command("validate", "Check a configuration file, offline", &[ALLOW_UNKNOWN_FIELDS])
            .args([ALLOW_EXPERIMENTAL_API, RESULT_FORMAT])
            .arg(Arg::from(CONFIG).required(true)),
        migrate::command(),
        flag::command(
            "view",
            "Print the cluster's configuration, as a file for `reconfigure`",
            &[KUBECONFIG],
        ),
        flag::command("schema", "Print a JSON Schema of the configuration, for editors", &[]),
        group("images", "The images that a control-plane node needs", images),
    ];
    group("config", "Print, check and migrate configuration, and list or pull its images", members)
        .arg(Arg::from(KUBECONFIG.without_effect()).global(true))
}

pub async fn run(invocation: &Invocation, words: &[&str]) -> Result<()> {
    match words {
        ["print", "init-defaults"] => print_init_defaults(invocation).await,
        ["print", "join-defaults"] => print_defaults(invocation, Kind::Join).await,
        ["print", "reset-defaults"] => print_defaults(invocation, Kind::Reset).await,
        ["print", "upgrade-defaults"] => print_defaults(invocation, Kind::Upgrade).await,
        ["view"] => {
            etcd::require_quorum(&invocation.host).await?;
            let current =
                LiveConfig::ask(&invocation.host, invocation.kubeconfig(), &Default::default())
                    .await?;
            invocation.events.reveal(super::reconfigure::view(&current).await?);
            Ok(())
        }
        ["migrate"] => migrate::run(invocation),
        ["schema"] => {
            invocation.events.output(serde_json::to_string_pretty(&config::schema())?);
            Ok(())
        }
        ["validate"] => validate(invocation),
        ["images", "list"] => {
            let format = invocation.format()?;
            let cluster =
                cluster_for_images(invocation, &mut invocation.sources(IMAGE_BINDINGS)?).await?;
            let images = cluster.images();
            let document = Document::new("Images", json!({"images": images}));
            invocation.print(&format, &[document], || images.join("\n"))
        }
        ["images", "pull"] => pull_images(invocation).await,
        other => bail!("no handler for `config {}`", other.join(" ")),
    }
}

fn validate(invocation: &Invocation) -> Result<()> {
    if invocation.arguments.text(CONFIG).is_none() {
        bail!(Failure::new(Code::Usage, "--config is empty"));
    }
    let mut sources = invocation.sources(&[])?;
    if sources.has(Kind::Init) || sources.has(Kind::Cluster) {
        invocation.add_addons_from_environment(&mut sources);
    }
    check_etcd_flags(&mut sources)?;
    let checked = sources.validate_all();
    let problems = checked.as_ref().err().map_or(&[][..], |problems| problems.shown());
    let kinds = checked.iter().flat_map(|loaded| &loaded.value).map(|kind| kind.name());
    invocation.events.facts(json!({"kinds": Vec::from_iter(kinds), "problems": problems}));
    invocation.accept(checked)?;
    // Only a warning: the manifests may be put beside the file on its way to the node.
    let cluster = sources.cluster().ok().filter(|_| sources.has(Kind::Cluster)).map(|it| it.value);
    cluster.iter().for_each(|cluster| invocation.warn_if_addons_are_not_chosen(cluster));
    let listed = cluster.and_then(|cluster| cluster.addons);
    for addon in listed.iter().flatten().filter(|addon| addon.names_files()) {
        if let Err(error) = addons::manifests::load(&invocation.host, addon) {
            invocation.events.warn("configuration", format!("{error:#}\ninit would refuse that."));
        }
    }
    let tokens =
        sources.init().map(|loaded| loaded.value.init.bootstrap_tokens).unwrap_or_default();
    if tokens.iter().filter_map(|it| it.token.as_ref()).any(Token::is_published) {
        invocation.events.warn(
            "configuration",
            "a token is from Kubernetes' documentation, so anyone could join with it.\n\
            init refuses that, unless `ignorePreflightErrors` has BootstrapToken.",
        );
    }
    invocation.events.output("ok");
    Ok(())
}

/// Without a version in the file, only the node tells which etcd it is to be.
fn check_etcd_flags(sources: &mut Sources) -> Result<()> {
    let fields = ["kubernetesVersion", "etcd.local.imageTag"];
    let has_version = fields.iter().any(|field| sources.get(Kind::Cluster, field).is_some());
    let cluster = sources.cluster().ok().map(|loaded| loaded.value);
    let Some(cluster) = cluster.filter(|it| has_version && it.etcd.local().is_some()) else {
        return Ok(());
    };
    let manifest =
        static_pods::render(Component::Etcd, &cluster, &Default::default(), &Default::default())?;
    if let Err(failure) = static_pods::check_etcd_flags(&manifest) {
        sources.refuse(Kind::Cluster, "etcd.local.extraArgs", failure);
    }
    Ok(())
}

async fn print_defaults(invocation: &Invocation, kind: Kind) -> Result<()> {
    invocation.events.output(config::defaults(kind, &invocation.default_version().await)?);
    Ok(())
}

async fn print_init_defaults(invocation: &Invocation) -> Result<()> {
    let mut text =
        config::init_defaults(&tokens::generate()?, &invocation.default_version().await)?;
    let defaults: InitConfig = Sources::new().file("the defaults", text.as_bytes()).init()?.value;
    for name in invocation.arguments.list(COMPONENT_CONFIGS).unwrap_or_default() {
        let document = match name.as_str() {
            "KubeletConfiguration" => kubelets::cluster_configuration(&defaults),
            "KubeProxyConfiguration" => addons::kube_proxy::configuration(&defaults),
            _ => {
                let known = [Kind::Kubelet.name(), Kind::KubeProxy.name()];
                let hint = nearest(&name, known).map_or(known.join(" or "), str::to_owned);
                bail!(Failure::new(
                    Code::Usage,
                    format!("--component-configs: {name:?} is unknown; did you mean {hint}?")
                ));
            }
        };
        text += &format!("---\n{}", yaml::to_string(&document)?);
    }
    invocation.events.output(text);
    Ok(())
}

async fn cluster_for_images(
    invocation: &Invocation,
    sources: &mut Sources,
) -> Result<ClusterConfiguration> {
    invocation.settle_version(sources, None).await?;
    let cluster = invocation.accept(sources.cluster())?;
    invocation.warn_if_addons_are_not_chosen(&cluster);
    Ok(cluster)
}

async fn pull_images(invocation: &Invocation) -> Result<()> {
    let mut sources = invocation.sources(IMAGE_BINDINGS)?;
    let images = cluster_for_images(invocation, &mut sources).await?.images();
    let in_file =
        sources.get(Kind::Init, "nodeRegistration.criSocket").and_then(|text| text.parse().ok());
    let socket: CriSocket = match invocation.arguments.parsed(CRI_SOCKET)?.or(in_file) {
        Some(socket) => socket,
        None => invocation.host.detect_cri_socket()?,
    };
    let policy = sources.get(Kind::Init, "nodeRegistration.imagePullPolicy");
    let policy = policy.and_then(|text| text.parse().ok()).unwrap_or(PullPolicy::Always);
    // Here a pull is the work itself, not a check that a flag could ignore.
    let pulled = preflight::pull_only(&invocation.host, &socket, &images, policy).await;
    pulled.map_err(|error| Failure::new(Code::Failed, format!("{error:#}")).into())
}
