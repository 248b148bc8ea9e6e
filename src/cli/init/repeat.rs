//! init on a node that is part of a cluster already: the same configuration passes, another does not.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::addons::kube_proxy;
use crate::cli::{Call, stored};
use crate::config::{Document, InitConfig, Kind, Sources};
use crate::error::{Code, Failure};
use crate::node::record::Record;
use crate::patches::Patches;
use crate::phases::Stage;
use crate::phases::init::Knowledge;
use crate::{difference, kubelet, node};

/// Returns the stage to go on from, and whether the cluster answered.
pub async fn check(
    call: &Call,
    wanted: &InitConfig,
    patches: &Patches,
    stage: Stage,
) -> Result<(Stage, Knowledge)> {
    let host = &call.reader();
    let (record, is_member) = (stored::current_record(host)?, node::has_joined(host));
    if stage == Stage::Finished
        && is_member
        && !node::is_control_plane(host)
        && record.configuration.is_none()
    {
        return Err(refusal(call, "this node has joined a cluster".to_owned()));
    }
    let live = if is_member { call.live_documents(host, Duration::ZERO).await } else { Ok(None) };
    let knowledge = if matches!(live, Ok(Some(_))) { Knowledge::Live } else { Knowledge::Offline };
    let (live, trouble) = match live {
        Ok(live) => (live.unwrap_or_default(), String::new()),
        Err(error) => (Vec::new(), format!(": {error:#}")),
    };
    if stage == Stage::Unfinished && is_member {
        refuse_another_service_range(call, &record, wanted)?;
    }
    let is_stored = record.init_progress().is_some_and(|it| it.is_in_use(host, &record));
    match (stage, live.is_empty(), record.configuration.is_some()) {
        (Stage::Fresh, ..) => return Ok((stage, knowledge)),
        (Stage::Unfinished, true, _) if !is_stored => {
            return Ok((stage, knowledge));
        }
        (Stage::Finished, true, false) if is_member => {
            let message = format!(
                "this node is already set up, and its cluster's configuration cannot be read to compare{trouble}"
            );
            return Err(refusal(call, message));
        }
        // No kubelet has run from these files, so preflight names them, as kubeadm's does.
        (Stage::Finished, true, false) => return Ok((Stage::Fresh, knowledge)),
        _ => {}
    }
    let (mut now, mut then) = (Sources::new(), Sources::new());
    stored::add_documents(&mut now, &live, &record);
    stored::add_documents(&mut then, &Vec::new(), &record);
    stored::add_registration(&mut now, host, Kind::Init)?;
    stored::add_api_endpoint(&mut now, host, Kind::Init, "localAPIEndpoint")?;

    let mut differences =
        difference::between("", &cluster_settings(&now.init()?.value)?, &cluster_settings(wanted)?);
    if stage == Stage::Unfinished {
        // The control plane came up with what is stored and may be in use. What can still have
        // been the mistake is the kubelet's settings or an addon.
        differences.retain(|difference| {
            !["addons", "dns"].iter().any(|field| difference.path.starts_with(field))
        });
    } else if record.configuration.is_some() {
        // The cluster holds these mixed with defaults; only the record knows what was asked for.
        differences.extend(difference::between(
            "",
            &node_settings(&then.init()?.value),
            &node_settings(wanted),
        ));
    }
    let mut lines: Vec<String> = differences.iter().map(ToString::to_string).collect();
    if stage == Stage::Finished && record.configuration.is_some() && *patches != record.patches {
        lines.push("patches: not the ones it was set up with".to_owned());
    }
    if !lines.is_empty() {
        let state = match stage {
            Stage::Unfinished => "init did not finish, but its cluster is up and has stored",
            _ => "this node is already set up, with",
        };
        return Err(refusal(call, format!("{state} another configuration:\n{}", lines.join("\n"))));
    }
    if stage == Stage::Finished {
        call.events.note("this node is already set up with this configuration; only what is missing will be mended");
    }
    Ok((stage, knowledge))
}

/// An API server writes the range into etcd at its first start, and keeps to it from then on.
fn refuse_another_service_range(call: &Call, record: &Record, wanted: &InitConfig) -> Result<()> {
    let mut earlier = Sources::new();
    stored::add_documents(&mut earlier, &Vec::new(), record);
    let wanted = wanted.cluster.networking.service_subnet.to_string();
    let Some(earlier) =
        earlier.get(Kind::Cluster, "networking.serviceSubnet").filter(|it| *it != wanted)
    else {
        return Ok(());
    };
    let message = format!(
        "networking.serviceSubnet is {wanted}, but the control plane was started with {earlier}, which etcd may hold by now"
    );
    let step = format!("go on with {earlier}, or run `{} reset` and start over", call.program);
    Err(Failure::new(Code::NodeInUse, message).next_step(step).into())
}

fn refusal(call: &Call, message: String) -> anyhow::Error {
    let program = call.program;
    let step = format!(
        "nothing was changed. `{program} reconfigure --config FILE` changes settings and addons, `{program} upgrade` the version, \
         and `{program} reset` discards the node to start over"
    );
    Failure::new(Code::NodeInUse, message).next_step(step).into()
}

fn cluster_settings(config: &InitConfig) -> Result<Value> {
    let mut cluster = config.cluster.clone();
    // These mirror the list, and the cluster does not store where manifests came from.
    (cluster.dns.disabled, cluster.proxy.disabled) = (false, false);
    let listed = cluster.addons.take().unwrap_or_default();
    let built_in = crate::config::Addon::BUILT_IN
        .into_iter()
        .filter(|name| listed.iter().any(|addon| addon.name() == *name));
    let mut settings = cluster.to_value()?;
    settings["addons"] = built_in.collect::<Vec<_>>().into();
    settings["localAPIEndpoint"] = json!(config.init.local_api_endpoint);
    settings["nodeRegistration"] = json!({"name": config.init.node_registration.name});
    Ok(settings)
}

fn node_settings(config: &InitConfig) -> Value {
    let node = &config.init.node_registration;
    json!({
        "nodeRegistration": {"criSocket": node.cri_socket, "taints": node.taints, "kubeletExtraArgs": node.kubelet_extra_args},
        "KubeletConfiguration": kubelet::cluster_configuration(config),
        "KubeProxyConfiguration": kube_proxy::configuration(config),
    })
}
