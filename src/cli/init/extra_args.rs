//! `--apiserver-extra-args` and its two relatives: deprecated in kubeadm, but still in scripts.

use anyhow::Result;
use serde_json::json;

use crate::cli::Invocation;
use crate::cli::flag::Flag;
use crate::config::{Kind, Sources};
use crate::report::error::{Code, Failure};

const fn flag(name: &'static str) -> Flag {
    Flag::many(name, "NAME=VALUE", "The component's extraArgs").hidden()
}

pub const API_SERVER: Flag = flag("apiserver-extra-args");
pub const CONTROLLER_MANAGER: Flag = flag("controller-manager-extra-args");
pub const SCHEDULER: Flag = flag("scheduler-extra-args");

pub fn add(invocation: &Invocation, sources: &mut Sources) -> Result<()> {
    for (flag, field) in [
        (API_SERVER, "apiServer.extraArgs"),
        (CONTROLLER_MANAGER, "controllerManager.extraArgs"),
        (SCHEDULER, "scheduler.extraArgs"),
    ] {
        let Some(pairs) = invocation.arguments.list(flag) else { continue };
        let argument = |pair: &String| match pair.split_once('=') {
            Some((name, value)) => Ok(json!({"name": name, "value": value})),
            None => Err(Failure::new(Code::Usage, format!("{} takes NAME=VALUE", flag.long()))
                .next_step(format!("a value with a comma belongs in the file, under {field}"))),
        };
        let arguments = pairs.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        sources.flag(Kind::Cluster, field, &flag.long(), arguments);
    }
    Ok(())
}
