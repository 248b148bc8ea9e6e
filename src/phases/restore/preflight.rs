//! The last moment at which nothing has been touched.

use anyhow::{Result, bail};

use super::{Context, Restore};
use crate::cluster::operation::keys::KeyDirectory;
use crate::components::static_pods;
use crate::config::NodeRegistration;
use crate::etcd::{self, Credentials, Etcd, Member, Membership, Probe, Request, Verdict};
use crate::io::kube::{Http, Trust};
use crate::node::preflight::{self, Checks, ExpectedState};
use crate::node::relocation::Relocation;
use crate::pki::Authority;
use crate::report::error::{Code, Failure};

const STOP_MEMBERS: &str = "on each of them, run `systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'`, \
    which keeps its data. Then run this again";

pub async fn run(context: &Context) -> Result<()> {
    let host = &context.host;
    let Restore { archive, plan, socket, options, .. } = &context.input;
    let index = &archive.index;
    context
        .events
        .step(format!("the archive is whole: {} took it at {:.0}", index.node, index.taken));

    if let Some(Relocation { old, new }) = plan.relocation {
        context.events.note(format!(
            "{} moves from {old} to {new}, and has to be switched off at its old address",
            plan.node
        ));
    }
    let keys = KeyDirectory::of(host, &plan.cluster);
    if archive.files.keys().any(|path| path.starts_with(keys.path())) {
        context.events.warn("operation-unfinished", "the archive was taken during a staged operation, which comes back with it. Afterwards, finish what `kubestrap operation show` names. A node that has dropped an old CA since may have to be removed and to join again");
    }
    let registration = NodeRegistration {
        name: plan.node.clone(),
        cri_socket: socket.clone(),
        ..Default::default()
    };
    let mut checks = Checks::new(host, &options.ignored_checks);
    checks.node(&registration, ExpectedState::Ours).await;
    checks.kubelet_starts(&registration, &plan.cluster, &plan.kubelet).await;
    checks.ports_of_control_plane(&plan.cluster, &plan.endpoint, ExpectedState::Ours);
    checks.finish()?;
    // Once unpacked, and once as the new database.
    etcd::require_space(host, 2 * archive.snapshot_bytes, &plan.data_directory)?;

    let (membership, is_complete) = old_members(context).await?;
    let verdict = membership.may(Request::Restore);
    if let Verdict::Refused(why) = &verdict {
        bail!(Failure::new(Code::Preflight, why).next_step(STOP_MEMBERS));
    }
    if !is_complete {
        refuse_a_living_cluster(context).await?;
        context.events.warn("members-unknown", "this host has no readable data of the old etcd, so only the archive's members are known. Any that joined after it must be stopped too");
    }
    let others: Vec<_> = membership.members.iter().filter(|it| !it.is_local).collect();
    let members: Vec<_> = others.iter().map(|it| &it.member).collect();
    let names = members
        .iter()
        .map(|it| it.handle())
        .filter(|it| plan.relocation.is_none() || *it != plan.member.name);
    context.result().other_members = Some(names.collect());
    check_endpoint(context, &members, &mut checks)?;
    checks.finish()?;
    if !options.assumes_members_stopped {
        verdict.require("make sure on each of those machines that its etcd is stopped, or that it is switched off; then pass --assume-members-stopped")?;
    }
    let silent = others.iter().filter(|it| !matches!(it.probe, Probe::Stopped(_)));
    let silent: Vec<_> = silent.map(|it| it.member.whereabouts()).collect();
    if !silent.is_empty() {
        context.events.warn("members-unreachable", format!(
            "these members do not answer: {}. Make sure that they are stopped, and not only cut off from this host: \
             if they run on, or come back before they are reset, there will be two clusters", silent.join(", ")
        ));
    }
    let stopped = if silent.is_empty() && is_complete {
        ""
    } else {
        "Are all other members stopped? If so: "
    };
    let question = format!(
        "{stopped}Take the cluster back to {:.0}, losing all that was written since",
        index.taken
    );
    context.confirm(question, "--yes", options.is_confirmed)?;

    let mut images: Vec<_> =
        plan.manifests.values().filter_map(static_pods::image).map(String::from).collect();
    images.extend(Some(plan.restore_image()).filter(|image| !images.contains(image)));
    let policy = registration.image_pull_policy;
    preflight::pull_images(host, socket, &images, policy, true, &options.ignored_checks).await
}

fn check_endpoint(context: &Context, others: &[&Member], checks: &mut Checks<'_>) -> Result<()> {
    let plan = &context.input.plan;
    let Ok(address) = plan.cluster.endpoint(&plan.endpoint).host.to_string().parse() else {
        return Ok(());
    };
    // That is told once the cluster is up, when `endpoint change` can run.
    if plan.relocation.is_some_and(|it| it.old == address) {
        return Ok(());
    }
    if let Some(holder) = others.iter().find(|it| it.addresses().any(|it| it == address))
        && !context.host.addresses()?.contains(&address)
    {
        let message = format!(
            "controlPlaneEndpoint is the address of {}, so workers, joins and admin.conf would not reach the restored cluster",
            holder.handle()
        );
        let step = format!("restore on that node, or move {address} to this host");
        checks.fail("ControlPlaneEndpoint", message, step);
    }
    Ok(())
}

/// With this host's own etcd down, only another control plane can be ready at the shared endpoint.
async fn refuse_a_living_cluster(context: &Context) -> Result<()> {
    let Restore { archive, plan, .. } = &context.input;
    let url = plan.cluster.endpoint(&plan.endpoint).url();
    let ca = archive.file(Authority::Cluster.paths(&plan.cluster.certificates_dir).certificate)?;
    if !Http::direct(&url, Trust::Ca(ca.to_owned()))?.is_ready().await {
        return Ok(());
    }
    bail!(Failure::new(Code::Preflight, format!("the cluster is alive: another control plane is ready at {url}")).next_step(
        "to replace a lost node, use `kubestrap node remove` there and join this host; to go back in time, stop etcd on every other node first"
    ))
}

/// Today's members, or else those of the archive's time, and whether they are today's.
async fn old_members(context: &Context) -> Result<(Membership, bool)> {
    let (host, Restore { archive, plan, .. }) = (&context.host, &context.input);
    let directory = plan.cluster.certificates_dir.join("etcd");
    let client = || {
        let credentials = Credentials::from_files(|name| host.require(directory.join(name)))
            .or_else(|_| {
                Credentials::from_files(|name| archive.file(directory.join(name)).map(Vec::from))
            })?;
        anyhow::Ok(Etcd::with_credentials(credentials).with_peer_url(plan.member.urls[0].clone()))
    };
    let archived = archive.index.members.iter().cloned().map(Member::from).collect();
    let own_urls = Member::from(plan.member.clone()).client_urls;
    let by_archive = client()?;
    let by_data = client()?.also_at(own_urls).with_data(host, &plan.data_directory);
    let (then, mut today) = futures::join!(by_archive.observe_listed(archived), by_data.observe());
    // One that today's list lacks may still run: an earlier attempt's data has no other members.
    if matches!(then.may(Request::Restore), Verdict::Refused(_)) || today.members.is_empty() {
        return Ok((then, false));
    }
    // Before 3.5.20, etcd stores no names in its data.
    for state in today.members.iter_mut().filter(|it| it.member.name.is_empty()) {
        let same = then.members.iter().find(|it| it.member.peer_urls == state.member.peer_urls);
        state.member.name = same.map(|it| it.member.name.clone()).unwrap_or_default();
    }
    Ok((today, true))
}
