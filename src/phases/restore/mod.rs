//! `etcd restore`: the cluster as an archive has it, with this node as its only control plane.
//!
//! The manifests are out of place while the data changes, so a reboot at any moment starts either
//! the old etcd, none, or the restored one, and never an empty one.

mod preflight;
mod site;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

pub use site::Site;

use crate::archive::Archive;
use crate::config::{CriSocket, Timeouts};
use crate::etcd::{self, Rebuild};
use crate::health::KubeletWatch;
use crate::host::cri::CgroupDriver;
use crate::host::{Visibility, paths};
use crate::pki::{KeyPool, Pki, Renewable};
use crate::static_pods::Component;
use crate::upgrade::{Backup, Swapper};
use crate::workflow::{Operation, Phase, Record, Workflow};
use crate::{kubelet, node};

pub struct Restore {
    pub archive: Archive,
    pub site: Site,
    pub socket: CriSocket,
    pub is_confirmed: bool,
    pub ignored_checks: Vec<String>,
    pub backup: Backup,
}

type Context = crate::workflow::Context<Restore>;

pub fn workflow() -> Workflow<Restore> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check this host and the old members, ask, and pull the images",
            preflight::run,
        ),
        Phase::new("unpack", "Make a new member's data from the snapshot, beside the old", unpack)
            .unless_dry_run(),
        Phase::new("stop", "Save this node's files, and stop its control plane", stop),
        Phase::new("data", "Move the old data aside, and the new into its place", swap_data),
        Phase::new(
            "files",
            "Write the archive's files, and renew certificates that have expired",
            write_files,
        ),
        Phase::new(
            "start",
            "Start the kubelet, and wait until the control plane is healthy",
            start,
        )
        .unless_dry_run(),
    ])
}

impl Context {
    /// Inside the data folder, which may be a file system of its own.
    fn workshop(&self) -> PathBuf {
        self.input.site.data_folder.join("kubestrap-restore")
    }
}

async fn unpack(context: &Context) -> Result<()> {
    let host = &context.host;

    // The containers go on running. A kubelet would only remove the one that it does not know.
    host.stop_service(kubelet::UNIT).await?;
    let outcome = rebuild(context).await;
    if outcome.is_err() && Record::load(host)?.restore_backup.is_none() {
        host.remove_folder(&context.workshop())?;

        if host.exists(paths::KUBELET_KUBECONFIG) {
            kubelet::restart(host).await?;
        }
        context.events.note("this node's files and data are as they were");
    }
    outcome
}

async fn rebuild(context: &Context) -> Result<()> {
    let (host, Restore { archive, site, socket, .. }) = (&context.host, &context.input);
    let (runtime, snapshot) =
        (host.runtime(socket).await?, context.workshop().join("etcd.snapshot"));
    runtime.remove_jobs().await?;
    host.remove_folder(&context.workshop())?;
    host.create_folder(&site.data_folder, Visibility::Private)?;
    host.create_folder(context.workshop(), Visibility::Private)?;
    let mut staged = host.stage(&snapshot, Visibility::Private)?;
    archive.copy_snapshot(&mut staged.file)?;
    staged.commit()?;
    let configured = if site.kubelet.get("cgroupDriver").is_some_and(|it| it == "systemd") {
        CgroupDriver::Systemd
    } else {
        CgroupDriver::Cgroupfs
    };
    let rebuild = Rebuild {
        image: site.etcd_image(),
        cgroup_driver: runtime.status().await?.cgroup_driver.unwrap_or(configured),
        snapshot: &snapshot,
        data: &context.workshop().join("data"),
        revision: archive.index.revision,
        member: &site.member,
    };
    rebuild.run(&runtime).await?;
    context.events.step("etcd's own tool has checked the snapshot and made the new data");
    Ok(())
}

async fn stop(context: &Context) -> Result<()> {
    let (host, Restore { site, socket, backup, .. }) = (&context.host, &context.input);
    let manifests = Component::ALL.map(Component::manifest_path);
    if !host.is_dry_run() {
        backup.create(host)?;
        manifests.iter().chain(site.files.keys()).try_for_each(|path| backup.save(host, path))?;
        backup.complete(host)?;
        Record::update(host, |record| {
            record.unfinished = Some(Operation::Restore);
            (record.restore_backup, record.rollout) = (Some(backup.folder().to_owned()), None)
        })?;
        context.events.facts(json!({"backup": backup.folder().to_string_lossy()}));
    }
    manifests.iter().rev().try_for_each(|path| host.remove(path).map(drop))?;
    Swapper::stop(host, socket, &site.node, &Component::ALL).await?;
    etcd::stop(host, socket, &site.data_folder).await
}

async fn swap_data(context: &Context) -> Result<()> {
    let (host, folder) = (&context.host, &context.input.site.data_folder);
    if etcd::has_data(host, folder) {
        let place = host.move_aside(folder, "member")?;
        context.events.facts(json!({"oldData": place.to_string_lossy()}));
        context.events.step(format!(
            "the old data is in {}; delete it once no recovery can need it",
            place.display()
        ));
    }
    host.move_into_place(&context.workshop().join("data/member"), &folder.join("member"))?;
    host.remove_folder(&context.workshop()).map(drop)
}

async fn write_files(context: &Context) -> Result<()> {
    let (host, Restore { archive, site, .. }) = (&context.host, &context.input);
    host.create_folder(paths::KUBELET, Visibility::Private)?;
    host.create_folder(paths::MANIFESTS, Visibility::Private)?;
    let (manifests, others): (Vec<_>, Vec<_>) =
        site.files.iter().partition(|(path, _)| path.starts_with(paths::MANIFESTS));
    for (path, file) in others {
        match path.ends_with(kubelet::CURRENT_CERTIFICATE) {
            true => kubelet::install_certificate(host, path, &file.content)?,
            false => drop(host.write(path, &file.content, file.visibility())?),
        }
        if file.is_executable() {
            host.make_executable(path)?;
        }
    }
    kubelet::keep_name(host, &site.node)?;
    let keys = KeyPool::new(site.cluster.key_algorithm());
    let pki = Pki::new(host, &site.cluster, &keys);
    for what in
        Renewable::all_and_the_kubelets().filter(|what| pki.needs_renewal(*what, paths::KUBERNETES))
    {
        pki.renew(what, paths::KUBERNETES).await?;
    }
    for (path, file) in manifests {
        host.write(path, &file.content, Visibility::Private)?;
    }
    let index = archive.index.clone();
    Record::update(host, |record| {
        record.configuration = index.recorded_configuration.filter(|_| site.is_its_origin);
        if site.is_its_origin {
            (record.patches, record.manifests) = (index.patches, index.rendered_manifests);
        }
    })?;
    context.events.step(format!("wrote {} files", site.files.len()));
    Ok(())
}

async fn start(context: &Context) -> Result<()> {
    let (host, Restore { archive, site, socket, .. }, timeouts) =
        (&context.host, &context.input, Timeouts::default());
    // The node is whole from here on, so whatever else it needs must not be refused.
    Record::update(host, |record| (record.unfinished, record.restore_backup) = (None, None))?;
    kubelet::restart(host).await?;
    KubeletWatch::new(host).until_healthy(timeouts.kubelet_health_check).await?;
    let (admin, limit) =
        (node::admin_kubeconfig(host)?, timeouts.control_plane_component_health_check.into());
    Swapper { host, socket, admin: &admin, limit }.await_health().await?;
    let mut text = format!(
        "The cluster is back as it was at {:.0}, with {} as etcd's only member.",
        archive.index.taken, site.node
    );
    if archive.index.members.len() > 1 || site.cluster.control_plane_endpoint.is_some() {
        text += "\nOn any other control-plane node, run `kubestrap reset --force` and join it again. For the command, run here:\n  \
                 kubestrap token create --print-join-command --certificate-key $(kubestrap init phase upload-certs --upload-certs | tail -1)";
    }
    let others: Vec<_> = archive
        .index
        .members
        .iter()
        .filter(|it| it.urls != site.member.urls)
        .map(|it| it.name.as_str())
        .collect();
    if !others.is_empty() {
        text += &format!(
            "\nThe archive's other control-plane nodes are {}. For one that will not return, run `kubestrap node remove NAME`.",
            others.join(", ")
        );
    }
    context.events.output(text);
    Ok(())
}
