//! The `preflight` phase: first what needs no cluster, then what does.

use std::path::Path;

use anyhow::Result;

use super::input::role_in_words;
use super::input::{Access, Settings};
use super::{Join, certificates, control_plane, name};
use crate::cluster::addons::kube_proxy;
use crate::cluster::{operation, stored_config};
use crate::components::kubelet;
use crate::components::static_pods::{self, NodeFacts};
use crate::config::Arg;
use crate::config::Role;
use crate::io::host::paths;
use crate::node;
use crate::node::preflight::{self, Checks, ExpectedState};
use crate::node::record::Record;
use crate::phases::Setup;
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

pub async fn run(context: &Context<Join>) -> Result<()> {
    let Join { config, patches, setup, .. } = &context.input;
    let (host, registration) = (&context.host, &config.node_registration);
    let role = role_in_words(Role::of(context.is_control_plane()));
    context.events.step(format!("{} is to join as a {role}", registration.name));

    certificates::prepare_keys(context);
    let mut checks = Checks::new(host, &registration.ignore_preflight_errors);
    checks.node(registration, setup.expected_state()).await;
    let server =
        config.discovery.bootstrap_token.as_ref().map(|token| token.api_server_endpoint.url());
    // A bootstrap kubeconfig is no obstacle: ours takes its place.
    checks.joining(registration, server.as_deref(), ExpectedState::Ours).await;
    checks.finish()?;

    let (access, ca) = (context.access().await?, context.cluster_ca().await?);
    let Settings { cluster, kubelet } = context.settings().await?;
    operation::refuse_if_unfinished(&access.cluster).await?;
    checks.cluster_ca(&config.ca_cert_path, &ca);
    checks.cluster_ca(kubelet::client_ca_file(kubelet), &ca);
    let earlier = host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG).ok().flatten();
    if !access.is_member && earlier.is_some_and(|earlier| earlier.ca().ok().flatten() != Some(ca)) {
        checks.file_available(Path::new(paths::KUBELET_KUBECONFIG));
    }
    checks.kubelet(registration, cluster, &kubelet::patched(kubelet.clone(), patches)?).await;
    if *setup != Setup::Finished {
        checks.addresses(registration, cluster, context.cluster_side().await?).await;
    }
    checks.finish()?;

    refuse_another_identity(context, access)?;
    if context.keeps_what_exists().await? && host.exists(paths::KUBELET_FLAGS) {
        refuse_other_settings(context)?;
        let server = access.kubeconfig.server()?;
        context.events.note(format!(
            "this node has joined already and keeps its way to the cluster, {server}; only what is missing will be fixed"
        ));
    }
    if let Some(role) = &config.control_plane {
        checks
            .control_plane(registration, cluster, &role.local_api_endpoint, setup.expected_state())
            .await;
        certificates::check(context, &mut checks).await?;
        control_plane::virtual_ip(context).await?;
        node::snapshot_timer::check(host, cluster.snapshots.as_ref()).await?;
    } else if !access.is_member && !stored_config::signs_certificates(&access.cluster).await? {
        let message =
            "the cluster's CA is external, so nothing will sign this kubelet's certificate";
        let step = format!(
            "supply {} with one for user system:node:{} in group system:nodes, \
             or ignore this check if you run a signer of your own",
            paths::KUBELET_KUBECONFIG,
            registration.name
        );
        checks.fail("ExternalCA", message, step);
    }
    checks.finish()?;

    if !access.is_member || *setup == Setup::Fresh {
        name::check(context).await?;
    }
    if !access.is_member && *setup != Setup::Finished {
        kube_proxy::check_for_join(&access.cluster, !cluster.proxy.disabled).await?;
    }
    if context.keeps_what_exists().await? {
        return Ok(());
    }
    let mut images = Vec::new();
    if context.is_control_plane() {
        // A patch that does not fit its target is bad input, and must show before any change.
        let facts =
            NodeFacts::observe(host, cluster, context.node_name(), context.local_endpoint()?);
        for (_, manifest) in static_pods::render_all(cluster, &facts, patches)? {
            checks.flags(&manifest);
        }
        checks.finish()?;
        images = cluster.images();
    }
    preflight::pull_for_node(host, registration, &images).await
}

/// For a run without preflight: skipping checks is no licence to take a node from its cluster.
pub async fn guard_membership(context: &Context<Join>) -> Result<()> {
    let (config, ca) = (&context.input.config, context.cluster_ca().await?);
    operation::refuse_if_unfinished(&context.access().await?.cluster).await?;
    let mut checks = Checks::new(&context.host, &config.node_registration.ignore_preflight_errors);
    checks.cluster_ca(&config.ca_cert_path, &ca);
    checks.finish()?;
    refuse_another_identity(context, context.access().await?)
}

/// A second join changes nothing, so it must not seem to have applied other settings.
fn refuse_other_settings(context: &Context<Join>) -> Result<()> {
    let Join { config, patches, .. } = &context.input;
    let stored = kubelet::stored_node(&context.host)?;
    let wanted = &config.node_registration;
    let is_new = |arg: &&Arg| {
        !kubelet::DERIVED_FLAGS.contains(&arg.name.as_str()) && !stored.extra_args.0.contains(arg)
    };
    let mut changes: Vec<_> = wanted
        .kubelet_extra_args
        .iter()
        .filter(is_new)
        .map(|arg| format!("the kubelet's --{}", arg.name))
        .collect();
    if stored.cri_socket.is_some_and(|socket| socket != wanted.cri_socket) {
        changes.push("the CRI socket".to_owned());
    }
    if context.host.exists(Record::path()) && *patches != Record::load(&context.host)?.patches {
        changes.push("the patches".to_owned());
    }
    if changes.is_empty() {
        return Ok(());
    }
    let message =
        format!("this node has joined already, with other settings: {}", changes.join(", "));
    Err(Failure::new(Code::NodeInUse, message)
        .next_step(
            "`join phase kubelet-start` with the same arguments applies the kubelet's settings",
        )
        .into())
}

fn refuse_another_identity(context: &Context<Join>, access: &Access) -> Result<()> {
    let (host, wanted) = (&context.host, context.node_name());
    let is_finished = context.input.setup == Setup::Finished;
    let message =
        match (node::name(host)?, node::api_endpoint(host)?, context.local_endpoint().ok()) {
            (Some(name), ..) if access.is_member && name != wanted => {
                format!("this node has joined as {name}, not as {wanted}")
            }
            (_, _, None) if node::is_control_plane(host) => {
                "this node is a control-plane node, not a worker".to_owned()
            }
            (_, None, Some(_))
                if is_finished && access.is_member && !host.exists(paths::ADMIN_KUBECONFIG) =>
            {
                "this node has joined as a worker, not as a control-plane node".to_owned()
            }
            (_, Some(live), Some(local)) if is_finished && live != *local => {
                format!(
                    "this node's API server is at {}, not at {}",
                    live.endpoint(),
                    local.endpoint()
                )
            }
            _ => return Ok(()),
        };
    Err(Failure::new(Code::NodeInUse, message)
        .next_step("to change that, reset the node first")
        .into())
}
