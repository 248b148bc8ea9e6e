//! `config print`.

use anyhow::{Result, bail};
use clap::Command;

use crate::cli::Invocation;
use crate::cli::flag::{self, Flag, group};
use crate::cli::help::Examples;
use crate::cluster::{addons, tokens};
use crate::components::kubelet;
use crate::config::release::Version;
use crate::config::{self, InitConfig, Kind, Sources, nearest, yaml};
use crate::node::requested_version;
use crate::report::error::{Code, Failure};

const COMPONENT_CONFIGS: Flag = Flag::many(
    "component-configs",
    "KINDS",
    "Also print KubeletConfiguration, KubeProxyConfiguration or both",
);

pub fn command() -> Command {
    let member = |name, verb: &str, flags: &[Flag]| {
        flag::command(name, format!("Print the default configuration for {verb}"), flags)
            .example("Save it as a file to edit", &format!("config print {name} > {verb}.yaml"))
    };
    let members = [
        member("init-defaults", "init", &[COMPONENT_CONFIGS]),
        member("join-defaults", "join", &[]),
        member("reset-defaults", "reset", &[]),
        member("upgrade-defaults", "upgrade", &[]),
    ];
    group("print", "Print a configuration file to start from", members)
}

pub async fn run(invocation: &Invocation, name: &str) -> Result<()> {
    let version = requested_version::default(&invocation.host).await;
    invocation.events.output(match name {
        "join-defaults" => config::defaults(Kind::Join, &version)?,
        "reset-defaults" => config::defaults(Kind::Reset, &version)?,
        "upgrade-defaults" => config::defaults(Kind::Upgrade, &version)?,
        _ => init_defaults(invocation, &version)?,
    });
    Ok(())
}

fn init_defaults(invocation: &Invocation, version: &Version) -> Result<String> {
    let mut text = config::init_defaults(&tokens::generate()?, version)?;
    let defaults: InitConfig = Sources::new().file("the defaults", text.as_bytes()).init()?.value;
    for name in invocation.arguments.list(COMPONENT_CONFIGS).unwrap_or_default() {
        let document = match name.as_str() {
            "KubeletConfiguration" => kubelet::cluster_configuration(&defaults),
            "KubeProxyConfiguration" => addons::kube_proxy::configuration(&defaults),
            _ => {
                let known = [Kind::Kubelet.name(), Kind::KubeProxy.name()];
                let hint = nearest(&name, known).map_or(known.join(" or "), str::to_owned);
                bail!(Failure::new(
                    Code::Usage,
                    format!("--component-configs: {name:?} is unknown; did you mean {hint}?")
                ));
            }
        };
        text += &format!("---\n{}", yaml::to_string(&document)?);
    }
    Ok(text)
}
