//! init on a node that is part of a cluster already: the same configuration passes, another does not.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::{Call, stored};
use crate::config::{Document, InitConfig, Kind, Sources};
use crate::error::{Code, Failure};
use crate::phases::Stage;
use crate::workflow::Record;
use crate::{difference, node};

/// Returns the stage to go on from.
pub async fn check(call: &Call, wanted: &InitConfig, stage: Stage) -> Result<Stage> {
    let host = &call.reader();
    if stage != Stage::Finished {
        return Ok(stage);
    }
    let record = Record::load(host)?;
    if !node::is_control_plane(host) && record.configuration.is_none() && node::has_joined(host) {
        return Err(refusal(call, "this node has joined a cluster".to_owned()));
    }
    let live = call.live_documents(host, Duration::ZERO).await.unwrap_or_else(|error| {
        call.events.detail(format!("{error:#}"));
        None
    });
    let live = live.unwrap_or_default();
    if live.is_empty() && record.configuration.is_none() {
        // Nothing says what these files belong to, so preflight names them, as kubeadm's does.
        return Ok(Stage::Fresh);
    }
    let (mut now, mut then) = (Sources::new(), Sources::new());
    stored::add_documents(&mut now, &live, &record);
    stored::add_documents(&mut then, &Vec::new(), &record);
    stored::add_registration(&mut now, host, Kind::Init)?;
    stored::add_api_endpoint(&mut now, host, Kind::Init, "localAPIEndpoint")?;

    let mut differences =
        difference::between("", &cluster_settings(&now.init()?.value)?, &cluster_settings(wanted)?);
    // The cluster holds these mixed with defaults; only the record knows what was asked for.
    if record.configuration.is_some() {
        differences.extend(difference::between(
            "",
            &node_settings(&then.init()?.value),
            &node_settings(wanted),
        ));
    }
    if differences.is_empty() {
        call.events.note("this node is already set up with this configuration; only what is missing will be mended");
        return Ok(stage);
    }
    let lines: String = differences.iter().map(|difference| format!("\n{difference}")).collect();
    Err(refusal(call, format!("this node is already set up, with another configuration:{lines}")))
}

fn refusal(call: &Call, message: String) -> anyhow::Error {
    let step = format!(
        "nothing was changed; to discard what is here and start over, run `{} reset`",
        call.program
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
        "KubeletConfiguration": config.kubelet,
        "KubeProxyConfiguration": config.kube_proxy,
    })
}
