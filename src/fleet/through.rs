//! Commands for one control-plane node, run from the machine that has the file.

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;

use super::remote::Remote;
use super::survey::{Survey, Surveyed};
use crate::config::{Document, Inventory, InventoryHost};
use crate::io::host::Host;
use crate::phases::approve_kubelets::Approvals;
use crate::report::error::{Code, Failure};

pub(super) async fn control_plane(remote: &Remote, inventory: &Inventory) -> Result<Surveyed> {
    let control_planes: Vec<_> =
        inventory.hosts.iter().filter(|it| it.is_control_plane()).cloned().collect();
    with_api(&Survey::take(remote, &control_planes).await).cloned()
}

fn with_api(survey: &Survey) -> Result<&Surveyed> {
    let coordinator = survey.coordinator().map(|index| &survey.hosts[index]);
    if let Some(coordinator) = coordinator.filter(|it| it.has_api()) {
        return Ok(coordinator);
    }
    let mut message = "no control-plane host can be used:".to_owned();
    for it in survey.hosts.iter().filter(|it| it.host.is_control_plane() && it.host.is_present()) {
        let cause = match &it.answer {
            Ok(_) => "the API does not answer there",
            Err(error) => &error.report.message,
        };
        message += &format!("\n- {}: {cause}", it.host.address);
    }
    bail!(
        Failure::new(Code::Failed, message)
            .next_step("`kubestrap status` with this file says more")
    )
}

/// What a command that takes no input gives on one control-plane node.
pub async fn result_of<T: DeserializeOwned>(
    host: &Host,
    inventory: &Inventory,
    command: &[&str],
    changes: bool,
) -> Result<T> {
    let remote = Remote::new(host, inventory, &command.join(" "))?;
    let coordinator = control_plane(&remote, inventory).await?;
    let (host, words) = (&coordinator.host, remote.words(coordinator.program(), command));
    Ok(serde_json::from_value(
        remote.json(host, words, String::new(), changes.then_some(host)).await?,
    )?)
}

pub async fn approve_kubelets(
    host: &Host,
    inventory: &Inventory,
    flags: &[&str],
) -> Result<Approvals> {
    let remote = Remote::new(host, inventory, "certs approve-kubelets")?;
    let survey = Survey::take(&remote, &inventory.hosts).await;
    let coordinator = with_api(&survey)?;
    let words = remote.words(
        coordinator.program(),
        &[&["certs", "approve-kubelets", "--config=-"], flags].concat(),
    );
    Ok(serde_json::from_value(
        remote
            .json(&coordinator.host, words, list_of_names(&survey)?, Some(&coordinator.host))
            .await?,
    )?)
}

/// What `certs approve-kubelets` goes by. Only a missing `name` is the host's own word.
pub(super) fn list_of_names(survey: &Survey) -> Result<String> {
    let entry = |surveyed: &Surveyed| {
        let InventoryHost { address, role, node_ip, cert_sans, .. } = surveyed.host.clone();
        // An address that ssh reaches several hosts at, by port or jump host, is no name of any.
        let is_shared = survey.hosts.iter().filter(|it| it.host.address == address).count() > 1;
        let name = surveyed.identity()?.name;
        let address = if is_shared { name.clone() } else { address };
        Some(InventoryHost {
            address,
            name: Some(name),
            role,
            node_ip,
            cert_sans,
            ..InventoryHost::default()
        })
    };
    let hosts = survey.hosts.iter().filter(|it| it.host.is_present()).filter_map(entry).collect();
    Ok(Inventory { hosts, ..Inventory::default() }.to_yaml()?)
}
