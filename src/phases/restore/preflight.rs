//! The last moment at which nothing has been touched.

use anyhow::{Result, bail};
use serde_json::json;

use super::{Context, Restore};
use crate::cluster::{Http, Trust};
use crate::config::NodeRegistration;
use crate::error::{Code, Failure};
use crate::etcd::{Peer, PeerAccess};
use crate::pki::Authority;
use crate::preflight::{self, Checks, Occupancy};
use crate::static_pods;
use crate::upgrade::etcd_guard;

pub async fn run(context: &Context) -> Result<()> {
    let (host, Restore { archive, site, socket, ignored_checks, is_confirmed, .. }) =
        (&context.host, &context.input);
    let index = &archive.index;
    context
        .events
        .facts(json!({"node": site.node, "taken": index.taken, "backup": null, "oldData": null}));
    context
        .events
        .step(format!("the archive is whole: {} took it at {:.0}", index.node, index.taken));

    let registration = NodeRegistration {
        name: site.node.clone(),
        cri_socket: socket.clone(),
        ..Default::default()
    };
    let mut checks = Checks::new(host, ignored_checks);
    checks.node(&registration, Occupancy::Ours).await;
    checks.kubelet_starts(&registration, &site.cluster, &site.kubelet).await;
    checks.ports_of_control_plane(&site.cluster, &site.endpoint, Occupancy::Ours);
    checks.finish()?;
    // Once unpacked, and once as the new database.
    etcd_guard::require_space(host, 2 * archive.snapshot_bytes, &site.data_folder)?;

    let (silent, is_complete) = other_members(context).await?;
    if !is_complete {
        refuse_a_living_cluster(context).await?;
        context.events.warn("members-unknown", "with no etcd running here, only the archive's members are known. Any that joined after it must be stopped too");
    }
    context
        .events
        .facts(json!({"otherMembers": silent.iter().map(|it| &it.name).collect::<Vec<_>>()}));
    if !silent.is_empty() {
        context.events.warn("members-unreachable", format!(
            "these members do not answer: {}. Make sure that they are stopped, and not only cut off from this host: \
             if they run on, or come back before they are reset, there will be two clusters", Peer::list(&silent)
        ));
    }
    check_endpoint(context, &silent, &mut checks)?;
    checks.finish()?;
    let stopped = if silent.is_empty() && is_complete {
        ""
    } else {
        "Are all other members stopped? If so: "
    };
    let question = format!(
        "{stopped}Take the cluster back to {:.0}, losing all that was written since",
        index.taken
    );
    context.confirm(question, "--yes", *is_confirmed)?;

    let images: Vec<_> =
        site.manifests.values().filter_map(static_pods::image).map(String::from).collect();
    preflight::pull_images(
        host,
        socket,
        &images,
        registration.image_pull_policy,
        true,
        ignored_checks,
    )
    .await
}

fn check_endpoint(context: &Context, others: &[Peer], checks: &mut Checks<'_>) -> Result<()> {
    let site = &context.input.site;
    let Ok(address) = site.cluster.endpoint(&site.endpoint).host.to_string().parse() else {
        return Ok(());
    };
    if let Some(holder) = others.iter().find(|it| it.urls.contains(&static_pods::peer_url(address)))
        && !context.host.addresses()?.contains(&address)
    {
        checks.fail("ControlPlaneEndpoint", format!(
            "controlPlaneEndpoint is the address of {}, so workers, joins and admin.conf would not reach the restored cluster; \
             restore on that node, or move {address} to this host", holder.name
        ));
    }
    Ok(())
}

/// With this host's own etcd down, only another control plane can be ready at the shared endpoint.
async fn refuse_a_living_cluster(context: &Context) -> Result<()> {
    let Restore { archive, site, .. } = &context.input;
    let url = site.cluster.endpoint(&site.endpoint).url();
    let ca = archive.file(Authority::Cluster.paths(&site.cluster.certificates_dir).certificate)?;
    if !Http::new(&url, Trust::Ca(ca.to_owned()))?.is_ready().await {
        return Ok(());
    }
    bail!(Failure::new(Code::Preflight, format!("the cluster is alive: another control plane is ready at {url}")).next_step(
        "to replace a lost node, use `kubestrap node remove` there and join this host; to go back in time, stop etcd on every other node first"
    ))
}

/// Those of the archive's time, and whether today's could be added. Fails if one of them answers.
async fn other_members(context: &Context) -> Result<(Vec<Peer>, bool)> {
    let (host, Restore { archive, site, .. }) = (&context.host, &context.input);
    let folder = site.cluster.certificates_dir.join("etcd");
    let access = PeerAccess::from_files(|name| host.require(folder.join(name))).or_else(|_| {
        PeerAccess::from_files(|name| archive.file(folder.join(name)).map(Vec::from))
    })?;
    let mut members = archive.index.members.clone();
    let today = access.members(&site.member.urls[0]).await.ok();
    for member in today.iter().flatten().cloned() {
        if members.iter().all(|it| it.urls != member.urls) {
            members.push(member);
        }
    }
    members.retain(|it| it.urls.iter().all(|url| !site.member.urls.contains(url)));
    let asked = members.iter().flat_map(|it| it.urls.iter().map(move |url| (it, url)));
    let answers = asked.map(async |(member, url)| {
        anyhow::Ok(access.is_answering(url).await?.then(|| member.clone()))
    });
    let answering: Vec<_> =
        futures::future::try_join_all(answers).await?.into_iter().flatten().collect();
    if answering.is_empty() {
        return Ok((members, today.is_some()));
    }
    let message = format!(
        "other members of the old etcd still answer, and would go on as a second cluster: {}",
        Peer::list(&answering)
    );
    bail!(Failure::new(Code::Preflight, message).next_step(
        "on each of them, run `systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'`, which keeps its data. Then run this again"
    ))
}
