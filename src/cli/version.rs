//! `version`.

use anyhow::{Result, bail};
use clap::Command;
use serde_json::json;

use super::Invocation;
use super::flag::{self, Flag};
use crate::config::yaml;
use crate::report::error::{Code, Failure};

const OWN: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const UNKNOWN: &str = "unknown";
const FORMAT: Flag = Flag::one("output", "FORMAT", "yaml, json or short").short('o');

pub fn command() -> Command {
    let about =
        "Print the version; called as kubeadm, the Kubernetes version that init would install";
    flag::command("version", about, &[FORMAT])
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let kubernetes = invocation.default_version().await.to_string();
    // Scripts ask kubeadm for its version to learn which Kubernetes they are about to get.
    let is_kubeadm = invocation.program == "kubeadm";
    let version = if is_kubeadm { &kubernetes } else { OWN };
    let mut numbers = version.trim_start_matches('v').split('.');
    let (major, minor) = (numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default());
    let platform = platform();
    // Scripts match a value in every field of a Go build.
    let document = json!({
        "clientVersion": {
            "major": major,
            "minor": minor,
            "gitVersion": version,
            "gitCommit": UNKNOWN,
            "gitTreeState": UNKNOWN,
            "buildDate": UNKNOWN,
            "goVersion": UNKNOWN,
            "compiler": "rustc",
            "platform": platform,
        },
        "kubestrapVersion": OWN,
        "kubernetesVersion": kubernetes,
    });
    invocation.events.output(match invocation.arguments.text(FORMAT) {
        None if is_kubeadm => format!(
            "kubeadm version: &version.Info{{Major:{major:?}, Minor:{minor:?}, \
             GitVersion:{version:?}, GitCommit:{UNKNOWN:?}, GitTreeState:{UNKNOWN:?}, BuildDate:{UNKNOWN:?}, \
             GoVersion:{UNKNOWN:?}, Compiler:\"rustc\", Platform:{platform:?}}}"
        ),
        None => {
            format!("kubestrap {OWN} on {platform}; init would install Kubernetes {kubernetes}")
        }
        Some("short") => version.to_owned(),
        Some("json") => serde_json::to_string_pretty(&document)?,
        Some("yaml") => yaml::to_string(&document)?,
        Some(other) => bail!(Failure::new(
            Code::Usage,
            format!("--output: {other:?} is not one of yaml, json and short")
        )),
    });
    Ok(())
}

/// In Go's spelling, which is also that of Kubernetes' downloads.
fn platform() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        same => same,
    };
    format!("linux/{architecture}")
}
