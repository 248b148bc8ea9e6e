//! The `addon` phase.

use anyhow::Result;
use serde_json::Value;

use super::Init;
use super::objects::ObjectGroup;
use crate::cluster::addon_changes::{Addons, Scope};
use crate::cluster::addons::{self, Content, StoredAddon, coredns, kube_proxy};
use crate::cluster::stored_config;
use crate::config::{Addon, yaml};
use crate::node::virtual_ip::{self, VirtualIp};
use crate::workflow::{Context, Phase};

pub fn phase() -> Phase<Init> {
    let others = Phase::new(
        "manifests",
        "Install the listed addons that have `manifests` or a `chart`, in order",
        install_custom,
    )
    .unless(|context| {
        context.input.addons.is_empty().then_some("no listed addon has manifests or a chart")
    })
    .unless(|context| context.keeps_what_exists().then_some("the node is already set up"));
    let about = "Start keepalived for the virtual IP, if it is listed or this phase is run alone";
    let virtual_ip =
        Phase::new(Addon::VirtualIp.name(), about, hold_virtual_ip).unless(|context| {
            context.input.config.cluster.virtual_ip().is_none().then_some("it is not listed")
        });
    let phases = vec![
        virtual_ip,
        built_in(&Addon::CoreDns, "Install CoreDNS, if it is listed or this phase is run alone"),
        built_in(
            &Addon::KubeProxy,
            "Install kube-proxy, if it is listed or this phase is run alone",
        ),
        others,
    ];
    Phase::group("addon", "Install the addons that `addons` lists", phases)
}

pub fn phase_of(addon: &Addon) -> String {
    match addon {
        Addon::Custom(_) => "addon/manifests".to_owned(),
        built_in => format!("addon/{built_in}"),
    }
}

fn built_in(addon: &'static Addon, about: &'static str) -> Phase<Init> {
    Phase::new(addon.name(), about, async move |context: &Context<Init>| {
        install(context, addon).await
    })
    .unless(move |context| {
        (!context.input.config.cluster.lists(addon)).then_some("it is not listed")
    })
}

async fn install(context: &Context<Init>, addon: &Addon) -> Result<()> {
    let Init { config, patches, options, .. } = &context.input;
    if options.print_manifest {
        return print(
            context,
            match addon {
                Addon::CoreDns => coredns::objects(&config.cluster, patches)?,
                _ => kube_proxy::objects(config, patches)?,
            },
        );
    }
    let cluster = context.cluster().await?;
    // Filling a gap is no reason to undo what someone has edited in the rest.
    if context.input.is_finished() && ObjectGroup::Addon(addon).restore(cluster, config).await? {
        context.events.step(format!("the rest of {addon} is left as it is"));
        return record(context, addon.into()).await;
    }
    if context.keeps_what_exists() {
        return addons::warn_if_missing(cluster, addon, options.program).await.map(drop);
    }
    record(context, addons::install_built_in(cluster, addon, config, patches).await?).await
}

async fn hold_virtual_ip(context: &Context<Init>) -> Result<()> {
    let (host, Init { config, options, .. }) = (&context.host, &context.input);
    let Some(endpoint) = config.cluster.virtual_ip().filter(|_| !options.print_manifest) else {
        return Ok(());
    };
    let planned = VirtualIp::plan(host, endpoint, &config.init.local_api_endpoint)?;
    let limit = config.init.timeouts.kubernetes_api_call.into();
    if context.selection.is_whole() && !context.input.is_finished() {
        planned.install_on_only_node(host, limit).await?;
    } else {
        planned.install(host).await?;
        virtual_ip::await_answer(host, endpoint, limit).await?;
    }
    record(context, (&Addon::VirtualIp).into()).await
}

async fn install_custom(context: &Context<Init>) -> Result<()> {
    let (host, Init { config, patches, addons: sources, options, backup, .. }) =
        (&context.host, &context.input);
    if options.print_manifest {
        return sources.iter().try_for_each(|source| match &source.content {
            Content::Manifests(manifests) => print(context, manifests.objects().cloned().collect()),
            Content::Chart(_) => {
                context.events.warn("chart-not-printed", format!("{} is left out, since its values may hold passwords; `helm template` prints it", source.name()));
                Ok(())
            }
        });
    }
    let (cluster, is_whole) = (context.cluster().await?, context.selection.is_whole());
    let addons = Addons {
        host,
        cluster,
        kubeconfig: &context.kubeconfig_for_helm()?,
        config,
        patches,
        sources,
        scope: if is_whole { Scope::NewCluster } else { Scope::Sources },
        deletes_data: false,
    };
    let plan = addons.plan().await?;
    // Scripts take init's join command from its standard output.
    plan.lines.iter().for_each(|line| context.events.step(line));
    if plan.lines.is_empty() {
        context.events.step("nothing differs");
    }
    addons.run(&plan, async |name: &str, text: String| backup.save_addon(host, name, &text)).await
}

async fn record(context: &Context<Init>, entry: StoredAddon) -> Result<()> {
    let (cluster, name) = (context.cluster().await?, &entry.name);
    context.events.step(format!("{name} is installed"));
    stored_config::record_addon(cluster, entry).await
}

fn print(context: &Context<Init>, objects: Vec<Value>) -> Result<()> {
    for object in objects {
        context.events.reveal(format!("---\n{}", yaml::to_string(&object)?));
    }
    Ok(())
}
