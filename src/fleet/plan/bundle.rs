//! With `--bundle`: what each host lacks, and what the bundle lacks. Without one, nothing here gives a step.

use std::collections::BTreeSet;

use super::{Pace, Phase, Planner, Step, Task};
use crate::config::ImageName;
use crate::config::release::Version;
use crate::node::bundle::ImageUse;
use crate::phases::bundle::needs;

pub const MAKE_BUNDLE: &str = "make it anew from this file with `kubestrap bundle create`; see its --architectures and --upgrade-from";

pub fn kubelet(planner: &mut Planner<'_>, index: usize, version: &Version) -> Option<Step> {
    let (bundled, status) = (planner.file.bundled.as_ref()?, planner.survey.hosts[index].status()?);
    let is_installed = status
        .kubelet
        .version
        .as_ref()
        .and_then(|it| it.parse::<Version>().ok())
        .is_some_and(|it| it.upstream() == version.upstream());
    if is_installed
        || planner.survey.contents.get(&index).is_some_and(|it| it.kubelets.contains(version))
    {
        return None;
    }
    if bundled.contents.kubelet(version, &status.architecture).is_none() {
        refuse(planner, format!("kubelet {version} for {}", status.architecture));
    }
    Some(Step::SendKubelet(version.clone()))
}

/// The steps after which the host has the images of these versions and of the addons, pinned.
pub fn images(planner: &mut Planner<'_>, index: usize, versions: &[Version]) -> Vec<Step> {
    let (Some(bundled), Some(status)) =
        (&planner.file.bundled, planner.survey.hosts[index].status())
    else {
        return Vec::new();
    };
    let present = planner.survey.contents.get(&index).map_or(&[][..], |it| &it.images);
    let (mut to_send, mut to_pin) = (Vec::new(), Vec::new());
    for name in needed(planner, index, versions) {
        let Some(image) = bundled.contents.image(&name) else {
            refuse(planner, format!("the image {name}"));
            continue;
        };
        match present
            .iter()
            .find(|it| it.name == name && it.digest == image.manifest.digest.to_string())
        {
            Some(same) => to_pin.extend((!same.pinned).then(|| name.to_string())),
            None if image.architectures.contains(&status.architecture) => {
                to_send.push(name.to_string())
            }
            // It is not built for this one, which `bundle create` has said.
            None if image.used_by == ImageUse::CustomAddon
                && bundled.contents.architectures.contains(&status.architecture) => {}
            None => refuse(planner, format!("images for {}", status.architecture)),
        }
    }
    let to_send = (!to_send.is_empty()).then_some(Step::SendImages(to_send));
    to_send.into_iter().chain((!to_pin.is_empty()).then_some(Step::PinImages(to_pin))).collect()
}

/// A new node would lack the images of an addon that the file only keeps.
pub fn require_known_addons(planner: &mut Planner<'_>) {
    let file = planner.file;
    for addon in file
        .addons()
        .iter()
        .filter(|it| file.bundled.is_some() && it.source().is_some() && !it.has_content())
    {
        refuse(
            planner,
            format!("the images of addon {addon}, whose manifests or chart the file has to name"),
        );
    }
}

/// For the hosts that are nodes already. `hops` ends with the file's version.
pub fn supply(planner: &mut Planner<'_>, staying: &[usize], hops: &[Version]) {
    // Which images an addon needs is not known if the file only keeps it.
    let knows_all = planner
        .file
        .config
        .cluster
        .addons
        .as_ref()
        .is_some_and(|list| list.iter().all(|it| it.source().is_none() || it.has_content()));
    let (mut supplies, mut unpins) = (Vec::new(), Vec::new());
    for &host in staying {
        let Some(contents) = planner.survey.contents.get(&host) else { continue };
        supplies.push(Task { host, steps: images(planner, host, hops) });
        let mut lasting = needed(planner, host, &hops[hops.len().saturating_sub(1)..]);
        lasting.retain(|it| {
            Some(it)
                != needs::intermediate_etcd(&planner.file.config, planner.file.version()).as_ref()
        });
        lasting.extend(contents.sandbox_image.clone());
        let pinned = contents
            .images
            .iter()
            .filter(|it| it.pinned)
            .map(|it| it.name.clone())
            .chain(needed(planner, host, hops));
        let surplus: BTreeSet<_> = pinned
            .filter(|it| knows_all && !lasting.contains(it))
            .map(|it| it.to_string())
            .collect();
        unpins.extend(
            (!surplus.is_empty()).then(|| Task {
                host,
                steps: vec![Step::UnpinImages(surplus.into_iter().collect())],
            }),
        );
    }
    planner.add_tasks(Phase::Prepare, Pace::SideBySide, supplies);
    planner.add_tasks(Phase::Unpin, Pace::SideBySide, unpins);
}

fn needed(planner: &mut Planner<'_>, index: usize, versions: &[Version]) -> Vec<ImageName> {
    let (file, is_control_plane) =
        (planner.file, planner.survey.hosts[index].host.is_control_plane());
    let Some(bundled) = &file.bundled else { return Vec::new() };
    let mut names = Vec::new();
    for version in versions {
        match needs::images(&file.config, &file.loaded_patches, version) {
            Ok(images) => names.extend(
                images
                    .into_iter()
                    .filter(|(_, it)| is_control_plane || *it != ImageUse::ControlPlane)
                    .map(|(name, _)| name),
            ),
            Err(error) => refuse(planner, format!("what cannot be told: {error:#}")),
        }
        // The upgrade's own preflight says whether it can do without.
        let is_upgraded = is_control_plane
            && planner.survey.cluster.as_ref().is_some_and(|it| it.version < *version);
        names.extend(
            needs::intermediate_etcd(&file.config, version)
                .filter(|it| is_upgraded && bundled.contents.image(it).is_some()),
        );
    }
    let mut seen = BTreeSet::new();
    names.extend(bundled.addon_images.iter().cloned());
    names.retain(|it| seen.insert(it.to_string()));
    names
}

/// Once, however many hosts need it.
fn refuse(planner: &mut Planner<'_>, what: String) {
    let line = format!("the bundle lacks {what}; {MAKE_BUNDLE}");
    if !planner.plan.refusals.contains(&line) {
        planner.plan.refusals.push(line);
    }
}
