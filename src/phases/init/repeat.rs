//! init on a node that is part of a cluster already: the same configuration passes, another does not.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::addon::phase_of;
use super::advice::Mismatch;
use super::{ConfigSource, Init};
use crate::cluster::addons::{Source, State, StoredAddon, kube_proxy};
use crate::cluster::{access, stored_config};
use crate::components::component_config::without_fillers;
use crate::components::kubelet;
use crate::config::{Arg, Document, InitConfig, Kind, Sources};
use crate::io::host::Host;
use crate::node;
use crate::node::record::Record;
use crate::node::settings::{self, Documents};
use crate::phases::Setup;
use crate::report::difference::{self, Difference};
use crate::report::error::{Code, Failure};

/// Returns how far the setup has come, and whether the cluster answered. `file` is the configuration
/// file, if all of the cluster's settings come from it.
pub async fn check(host: &Host, init: &Init, file: Option<&str>) -> Result<(Setup, ConfigSource)> {
    let (setup, program) = (init.setup, init.options.program);
    let record = settings::current(host, Record::load(host)?)?;
    let is_member = node::has_joined(host);
    if setup == Setup::Finished
        && is_member
        && !node::is_control_plane(host)
        && record.configuration.is_none()
    {
        let step = format!(
            "run this on another host; `{program} reset` takes this one out of its cluster, with the data of its Pods"
        );
        bail!(Failure::new(Code::NodeInUse, "this node has joined a cluster").next_step(step));
    }
    let live = if is_member {
        access::stored_documents(host, None, Duration::ZERO).await
    } else {
        Ok(None)
    };
    let config_source =
        if matches!(live, Ok(Some(_))) { ConfigSource::Live } else { ConfigSource::Offline };
    let (live, cause) = match live {
        Ok(live) => (live.unwrap_or_default(), String::new()),
        Err(error) => (Vec::new(), format!(": {error:#}")),
    };
    if setup == Setup::Unfinished && is_member {
        refuse_another_service_range(program, &record, &init.config)?;
    }
    let is_stored = record.init_progress().is_some_and(|it| it.is_in_use(host, &record));
    match (setup, live.is_empty(), record.configuration.is_some()) {
        (Setup::Fresh, ..) => return Ok((setup, config_source)),
        (Setup::Unfinished, true, _) if !is_stored => {
            return Ok((setup, config_source));
        }
        (Setup::Finished, true, false) if is_member => {
            let message = format!(
                "this node is already set up, and its cluster's configuration cannot be read to compare{cause}"
            );
            bail!(
                Failure::new(Code::NodeInUse, message).next_step(format!("see `{program} doctor`"))
            );
        }
        // No kubelet has run from these files, so preflight names them, as kubeadm's does.
        (Setup::Finished, true, false) => return Ok((Setup::Fresh, config_source)),
        _ => {}
    }
    let mut present = Sources::new();
    settings::add_documents(&mut present, &live, &record);
    settings::add_registration(&mut present, host, Kind::Init)?;
    settings::add_api_endpoint(&mut present, host, Kind::Init, "localAPIEndpoint")?;
    if setup == Setup::Unfinished {
        compare_unfinished(&present, &init.config)?;
    } else {
        compare_finished(host, init, &present, &record, !live.is_empty(), file).await?;
        host.events().note("this node is already set up with this configuration; only what is missing will be fixed");
    }
    Ok((setup, config_source))
}

/// The control plane came up with what is stored and may be in use. What can still have been the
/// mistake is the kubelet's settings or an addon.
fn compare_unfinished(present: &Sources, wanted: &InitConfig) -> Result<()> {
    let mut differences = cluster_differences(present, wanted)?;
    differences.retain(|difference| !difference.path.starts_with("dns"));
    if differences.is_empty() {
        return Ok(());
    }
    let lines: Vec<_> = differences.iter().map(ToString::to_string).collect();
    let message = format!(
        "init did not finish, but its cluster is up and has stored another configuration:\n{}",
        lines.join("\n")
    );
    let step = "run it again with the stored settings, and change them afterwards";
    bail!(Failure::new(Code::NodeInUse, message).next_step(step))
}

async fn compare_finished(
    host: &Host,
    init: &Init,
    present: &Sources,
    record: &Record,
    is_live: bool,
    file: Option<&str>,
) -> Result<()> {
    let wanted = &init.config;
    let mut differences = cluster_differences(present, wanted)?;
    if record.configuration.is_some() {
        // The cluster holds these mixed with defaults; only the record knows what was asked for.
        let earlier = node_settings(&recorded(record).init()?.value);
        differences.extend(difference::between("", &earlier, &node_settings(wanted)));
    }
    let mut lines: Vec<String> = differences.iter().map(ToString::to_string).collect();
    let mut mismatch = Mismatch {
        paths: differences.into_iter().map(|it| it.path).collect(),
        ..Mismatch::default()
    };
    if record.configuration.is_some() && init.patches != record.patches {
        lines.push("patches: not the ones it was set up with".to_owned());
        mismatch.paths.push("patches".to_owned());
        mismatch.patches_flag = match &wanted.init.patches.directory {
            Some(path) => format!(" --patches {}", shlex::try_quote(&path.to_string_lossy())?),
            None => " --patches $(mktemp -d)".to_owned(),
        };
    }
    let addons = present_addons(host, is_live, present).await?;
    lines.extend(compare_addons(wanted, &init.addons, &addons, &mut mismatch));
    if lines.is_empty() {
        return Ok(());
    }
    let message =
        format!("this node is already set up, with another configuration:\n{}", lines.join("\n"));
    bail!(
        Failure::new(Code::NodeInUse, message)
            .next_step(mismatch.advice(init.options.program, file))
    )
}

fn recorded(record: &Record) -> Sources {
    let mut sources = Sources::new();
    settings::add_documents(&mut sources, &Documents::new(), record);
    sources
}

fn cluster_differences(present: &Sources, wanted: &InitConfig) -> Result<Vec<Difference>> {
    let present = cluster_settings(&present.init()?.value)?;
    Ok(difference::between("", &present, &cluster_settings(wanted)?))
}

/// An API server writes the range into etcd at its first start, and keeps to it from then on.
fn refuse_another_service_range(program: &str, record: &Record, wanted: &InitConfig) -> Result<()> {
    let earlier = recorded(record);
    let wanted = wanted.cluster.networking.service_subnet.to_string();
    let Some(earlier) =
        earlier.get(Kind::Cluster, "networking.serviceSubnet").filter(|it| *it != wanted)
    else {
        return Ok(());
    };
    let message = format!(
        "networking.serviceSubnet is {wanted}, but the control plane was started with {earlier}, which etcd may hold by now"
    );
    let step = format!("go on with {earlier}, or run `{program} reset` and start over");
    Err(Failure::new(Code::NodeInUse, message).next_step(step).into())
}

/// With the API down, as far as the node's record tells.
async fn present_addons(
    host: &Host,
    is_live: bool,
    recorded: &Sources,
) -> Result<Vec<StoredAddon>> {
    if is_live && let Some(cluster) = access::connect_as_admin(host, None, Duration::ZERO).await? {
        let mut addons = stored_config::addon_list(&cluster).await?.addons;
        for chart in addons.iter_mut().filter(|it| it.release_namespace.is_some()) {
            chart.digest =
                State::read(&cluster, &chart.name).await?.revision.and_then(|it| it.digest);
        }
        return Ok(addons);
    }
    Ok(recorded.cluster()?.value.addons.iter().flatten().map(StoredAddon::from).collect())
}

/// One that only the cluster has was added later, and stays. One that it lacks may have been replaced
/// since, so an old file must not bring it back.
fn compare_addons(
    wanted: &InitConfig,
    sources: &[Source],
    present: &[StoredAddon],
    mismatch: &mut Mismatch,
) -> Vec<String> {
    let (listed, mut lines) = (wanted.cluster.addons.as_deref().unwrap_or_default(), Vec::new());
    for addon in listed {
        let digest = sources.iter().find(|it| it.name() == addon.name()).map(Source::digest);
        let problem = match present.iter().find(|it| it.name == addon.name()) {
            None => "is not among the cluster's",
            Some(entry) if entry.digest.is_some() && digest.is_some() && entry.digest != digest => {
                if entry.release_namespace.is_some() {
                    "has another chart or other values"
                } else {
                    "has other manifests"
                }
            }
            Some(_) => continue,
        };
        lines.push(format!("addons: {addon} {problem}"));
        mismatch.addon_phases.push(phase_of(addon).replace('/', " "));
    }
    let is_unlisted = |name: &String| {
        wanted.cluster.addons.is_some() && listed.iter().all(|it| it.name() != name)
    };
    mismatch.unlisted = present.iter().map(|it| it.name.clone()).filter(is_unlisted).collect();
    lines
}

fn cluster_settings(config: &InitConfig) -> Result<Value> {
    let mut settings = config.cluster.comparable().to_value()?;
    settings["localAPIEndpoint"] = json!(config.init.local_api_endpoint);
    settings["nodeRegistration"] = json!({"name": config.init.node_registration.name});
    Ok(settings)
}

fn node_settings(config: &InitConfig) -> Value {
    let mut node = config.init.node_registration.clone();
    // A record of format 1 has them as they were written.
    node.kubelet_extra_args.0.iter_mut().for_each(Arg::remove_quotes);
    json!({
        "nodeRegistration": {"criSocket": node.cri_socket, "taints": node.taints, "kubeletExtraArgs": node.kubelet_extra_args},
        "KubeletConfiguration": without_fillers(&kubelet::cluster_configuration(config)),
        "KubeProxyConfiguration": without_fillers(&kube_proxy::configuration(config)),
    })
}
