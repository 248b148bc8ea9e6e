//! Changing `controlPlaneEndpoint`: the new one works everywhere before anything names it, and the
//! old one goes only once nothing does.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::local_node::{Change, LocalNode};
use crate::cluster::operation::{Access, EndpointChange, Operation, Procedure, Stage};
use crate::cluster::{access, stored_config, workloads};
use crate::components::static_pods::Component;
use crate::config::{Addon, ApiEndpoint, ClusterConfiguration, Endpoint};
use crate::io::host::{FileMode, PlannedFile, paths};
use crate::io::kube::{Http, Trust};
use crate::io::wait::{PollResult, Wait};
use crate::node::prepare::packages;
use crate::node::virtual_ip::{self, VirtualIp};
use crate::node::{self, health, settings};
use crate::pki::{KubeconfigFile, Leaf};
use crate::report::error::{Code, Failure};
use crate::report::text::some_of;
use crate::rollout::Rollout;

/// An API server looks for a new certificate once a minute at the least.
const LONGEST_DELAY: Duration = Duration::from_secs(90);
const LONGEST_ANSWER: Duration = Duration::from_secs(5);

/// Every node finds the same, so there is no fingerprint.
pub async fn draft(
    node: &LocalNode,
    to: &Endpoint,
    virtual_ip: bool,
    installs_packages: bool,
) -> Result<Option<(Procedure, String)>> {
    let (cluster, local) = (&node.cluster, local_endpoint(node)?);
    let has_virtual_ip =
        stored_config::addon_list(&node.api).await?.get(Addon::VirtualIp.name()).is_some();
    let from = Access {
        configured: cluster.control_plane_endpoint.clone(),
        endpoint: cluster.endpoint(&local),
        virtual_ip: has_virtual_ip,
    };
    let to =
        Access { configured: Some(to.clone()), endpoint: to.or_port(local.bind_port), virtual_ip };
    if from == to {
        return Ok(None);
    }
    if from.endpoint.host == to.endpoint.host && from.virtual_ip != to.virtual_ip {
        let message = format!(
            "{} cannot pass between keepalived and something else while it is in use",
            to.endpoint.host
        );
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step("change the endpoint to another address first")
        );
    }
    let change = EndpointChange { from, to, installs_packages };
    require_independence(node, &change).await?;
    require_usable(node, &change).await?;
    Ok(Some((Procedure::Endpoint(change), String::new())))
}

async fn require_usable(
    node: &LocalNode,
    EndpointChange { from, to, installs_packages }: &EndpointChange,
) -> Result<()> {
    let (host, local) = (&node.host, local_endpoint(node)?);
    let next = with(&node.cluster, to);
    for change in node.pki_with(&next).name_changes(&node.name, &local, &[])? {
        node.pki().require_signer(&change)?;
    }
    if let Some(address) = held(to)? {
        packages::installer(host, &packages::missing(host, true), *installs_packages)?;
        // keepalived may have yet to be installed.
        VirtualIp::check_place(host, address, &local)?;
        virtual_ip::require_apart(address, held(from)?.filter(|it| *it != address))?;
        if from.endpoint.host != to.endpoint.host {
            virtual_ip::require_free(host, address).await?;
        }
        return Ok(());
    }
    let http = Http::new(&to.endpoint.url(), Trust::Anyone)?;
    let fault = match tokio::time::timeout(LONGEST_ANSWER, http.get("/livez")).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("{} does not answer", to.endpoint),
    };
    bail!(Failure::new(Code::Preflight, format!("the new endpoint leads to no API server: {fault}"))
        .next_step("set up that name or load balancer first, or let the addon virtual-ip hold a free address"))
}

pub fn notes(
    node: &LocalNode,
    EndpointChange { from, .. }: &EndpointChange,
    users: &[String],
) -> Result<Vec<String>> {
    if !is_given_up(node, from)? {
        return Ok(vec![format!(
            "Users' kubeconfigs and saved join commands go on naming {}, which is only this node.",
            from.endpoint
        )]);
    }
    let mut notes = vec![format!(
        "Users' kubeconfigs and saved join commands that name {} stop working.",
        from.endpoint
    )];
    notes.extend(note_of(from, users));
    Ok(notes)
}

/// Returns what the operator should see to before the next stage.
pub async fn run(
    node: &LocalNode,
    rollout: &Rollout,
    operation: &Operation,
    change: &EndpointChange,
) -> Result<Vec<String>> {
    let (host, EndpointChange { from, to, .. }) = (&node.host, change);
    match operation.stage {
        Stage::Names => {
            reissue(node, rollout, to, &[]).await?;
            hold_both(node, change).await?;
        }
        Stage::Reach => {
            require_independence(node, change).await?;
            let mut kubeconfig = access::as_kubelet(host)?;
            kubeconfig.set_server(&to.endpoint.url());
            let http = Http::for_kubeconfig(&kubeconfig).await?;
            let poll =
                async || Ok(PollResult::retry_on_error(http.require_ready(LONGEST_ANSWER).await));
            let step = "fix the way there and run this command again, or give up with `kubestrap operation cancel` on a control-plane node";
            Wait::new(host.events(), &to.endpoint, node.api.timeout())
                .next_step(step)
                .until(poll)
                .await?;
        }
        Stage::Store => {
            store(node, to).await?;
            workloads::publish_endpoint(&node.api, &to.endpoint).await?;
            return Ok(Vec::from_iter(note_of(from, &users_of(node, from).await?)));
        }
        Stage::Switch => {
            node.apply(rollout, switch(node, change)?).await?;
            settings::edit_recorded(host, |cluster| *cluster = with(cluster, to))?;
        }
        Stage::Retire => {
            // Only now have all nodes a way to the cluster.
            if !operation.is_cancelled {
                workloads::await_kube_proxy(&node.api).await?;
            }
            match held(to)? {
                Some(address) => {
                    VirtualIp::plan(host, address, &local_endpoint(node)?)?
                        .install_in_place_of(host, held(from)?)
                        .await?
                }
                None => virtual_ip::remove(host).await?,
            }
            reissue(node, rollout, to, &[with(&node.cluster, from)]).await?;
        }
        other => bail!("a change of the endpoint has no stage {other}"),
    }
    Ok(Vec::new())
}

/// The API server's certificate gets the name of `to`, and loses those that only `earlier` asked for.
async fn reissue(
    node: &LocalNode,
    rollout: &Rollout,
    to: &Access,
    earlier: &[ClusterConfiguration],
) -> Result<()> {
    let next = with(&node.cluster, to);
    let (pki, mut change) = (node.pki_with(&next), Change::default());
    for names in pki
        .name_changes(&node.name, &local_endpoint(node)?, earlier)?
        .iter()
        .filter(|it| it.leaf == Leaf::ApiServer)
    {
        change.files.extend(pki.reissue(names)?.files);
    }
    node.apply(rollout, change).await?;
    health::await_served_certificates(&node.host, LONGEST_DELAY).await
}

async fn hold_both(
    node: &LocalNode,
    EndpointChange { from, to, installs_packages }: &EndpointChange,
) -> Result<()> {
    let (host, Some(address)) = (&node.host, held(to)?) else { return Ok(()) };
    let missing = packages::missing(host, true);
    if let Some(manager) = packages::installer(host, &missing, *installs_packages)? {
        host.install_packages(manager, &missing).await?;
    }
    let local = local_endpoint(node)?;
    match held(from)?.filter(|it| *it != address) {
        Some(in_use) => VirtualIp::plan(host, in_use, &local)?.install_beside(host, address).await,
        None => VirtualIp::plan(host, address, &local)?.install(host).await,
    }
}

/// The list never has the addon while the endpoint is one that it could not hold.
async fn store(node: &LocalNode, to: &Access) -> Result<()> {
    if !to.virtual_ip {
        stored_config::drop_addon(&node.api, Addon::VirtualIp.name(), async { Ok(()) }).await?;
    }
    stored_config::amend(&node.api, |cluster| {
        cluster.control_plane_endpoint.clone_from(&to.configured)
    })
    .await?;
    if to.virtual_ip {
        stored_config::record_addon(&node.api, (&Addon::VirtualIp).into()).await?;
    }
    Ok(())
}

/// A kubeconfig that names another server than the old endpoint is the operator's choice, and stays.
fn switch(node: &LocalNode, EndpointChange { from, to, .. }: &EndpointChange) -> Result<Change> {
    let (next, local, mut change) =
        (with(&node.cluster, to), node::api_endpoint(&node.host)?, Change::default());
    for file in KubeconfigFile::ALL {
        let path = file.path(paths::KUBERNETES);
        let Some(mut kubeconfig) = node.host.kubeconfig_as_written(&path)? else { continue };
        let server = local.as_ref().map_or(to.endpoint.url(), |local| file.server(&next, local));
        if kubeconfig.server()? != from.endpoint.url() || kubeconfig.server()? == server {
            continue;
        }
        kubeconfig.set_server(&server);
        change.files.push(PlannedFile::new(path, kubeconfig.to_yaml()?, FileMode::Private));
        match file {
            KubeconfigFile::Kubelet => change.restarts_kubelet = true,
            KubeconfigFile::ControllerManager => {
                change.components.push(Component::ControllerManager)
            }
            KubeconfigFile::Scheduler => change.components.push(Component::Scheduler),
            KubeconfigFile::Admin | KubeconfigFile::SuperAdmin => {}
        }
    }
    Ok(change)
}

pub async fn users_of(node: &LocalNode, from: &Access) -> Result<Vec<String>> {
    if !is_given_up(node, from)? {
        return Ok(Vec::new());
    }
    workloads::naming(&node.api, &from.endpoint.host.to_string()).await
}

fn note_of(from: &Access, users: &[String]) -> Option<String> {
    let names = some_of(users.iter().map(String::as_str))?;
    Some(format!(
        "These name {} too, which stops working in the stage retire: {names}.",
        from.endpoint.host
    ))
}

/// A name for the virtual IP would pass every check, and lead nowhere once keepalived is gone.
async fn require_independence(
    node: &LocalNode,
    EndpointChange { from, to, .. }: &EndpointChange,
) -> Result<()> {
    let Some(given_up) = held(from)?.filter(|_| !to.virtual_ip) else { return Ok(()) };
    let name = to.endpoint.host.to_string();
    if node.host.resolve(&name).await.is_some_and(|it| it.contains(&given_up.ip())) {
        let message = format!(
            "{name} stands for the virtual IP {}, which this change would give up",
            given_up.ip()
        );
        bail!(
            Failure::new(Code::Preflight, message).next_step(
                "keep the endpoint, and add the name to apiServer.certSANs for your users"
            )
        );
    }
    Ok(())
}

/// A node's own address goes on working.
fn is_given_up(node: &LocalNode, from: &Access) -> Result<bool> {
    Ok(from.endpoint != local_endpoint(node)?.endpoint())
}

fn with(cluster: &ClusterConfiguration, access: &Access) -> ClusterConfiguration {
    let mut cluster = cluster.clone();
    cluster.set_endpoint(access.configured.clone(), access.virtual_ip);
    cluster
}

/// What keepalived holds for it.
fn held(access: &Access) -> Result<Option<SocketAddr>> {
    let no_address = |_| {
        Failure::new(
            Code::Usage,
            format!(
                "{} is no IP address, so the addon virtual-ip cannot hold it",
                access.endpoint.host
            ),
        )
    };
    Ok(access
        .virtual_ip
        .then(|| access.endpoint.to_string().parse().map_err(no_address))
        .transpose()?)
}

fn local_endpoint(node: &LocalNode) -> Result<ApiEndpoint> {
    node::api_endpoint(&node.host)?.context("this node has no API server")
}
