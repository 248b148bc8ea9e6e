//! What works now, and would not after a restart or a reboot.

use anyhow::Result;

use super::Context;
use crate::cluster::encryption;
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::node::{self, health};
use crate::report::error::Report;

pub async fn examine(context: &Context) -> Result<()> {
    units(context).await?;
    kubelet_flags_and_swap(context).await?;
    let host = &context.host;
    let mut inputs = vec![(kubelet::UNIT, health::inputs_of_kubelet(host)?)];
    for component in Component::ALL {
        let Some(manifest) = static_pods::read(host, component)? else { continue };
        inputs.push((component.name(), health::inputs_of(&manifest)));
        if component == Component::ApiServer
            && let Err(error) =
                encryption::require_readable_data(host, Some(&manifest), &manifest).await
        {
            let Report { message, next_step, .. } = Report::from(&error);
            let step = next_step.unwrap_or("correct that".to_owned());
            context.fails("Encryption", format!("at its next start, {message}"), step);
        }
    }
    for (name, files) in inputs {
        if let Some(fault) = health::unusable_input(host, &files) {
            context.fails(
                "File",
                format!("{name} will not start again: {fault}"),
                health::PUT_BACK,
            );
        }
    }
    Ok(())
}

async fn units(context: &Context) -> Result<()> {
    for unit in node::units(&context.input.config.init.node_registration.cri_socket) {
        if context.host.service_state(unit).await?.is_some_and(|state| state.is_disabled) {
            let (check, message) =
                (format!("Service-{unit}"), format!("{unit} will not start after a reboot"));
            context.fails(&check, message, format!("run `systemctl enable {unit}`"));
        }
    }
    Ok(())
}

async fn kubelet_flags_and_swap(context: &Context) -> Result<()> {
    let host = &context.host;
    let flags = [kubelet::read_flags(host)?.0, host.kubelet_unit_flags().await].concat();
    if let Some(error) = host.kubelet_rejects(&flags).await {
        let step = "take it out of the files that `systemctl cat kubelet` names";
        context.fails("KubeletFlags", format!("the kubelet will not start again: {error}"), step);
    }
    let allows_swap = match flags.iter().rfind(|flag| flag.name == "fail-swap-on") {
        Some(flag) => flag.value == "false",
        None => kubelet::live_document(host)?.get("failSwapOn").is_some_and(|it| it == false),
    };
    if !allows_swap
        && !context.has_found("Swap")
        && let Some(area) = host.swap_at_boot().await?
    {
        let message =
            format!("a reboot turns the swap area {area} on, and the kubelet will not start");
        context.fails("Swap", message, "take it out of /etc/fstab");
    }
    Ok(())
}
