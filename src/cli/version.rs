//! `version`.

use anyhow::{Result, bail};
use clap::Command;
use schemars::JsonSchema;
use serde::Serialize;

use super::Invocation;
use super::flag::{self, Flag};
use super::help::Examples;
use crate::config::yaml;
use crate::io::host::architecture_of;
use crate::node::requested_version;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;

const OWN: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const UNKNOWN: &str = "unknown";
const FORMAT: Flag =
    Flag::one("output", "FORMAT", "Print as yaml, as json, or only the version with `short`")
        .short('o');

pub fn command() -> Command {
    let about = "Print this program's version, and the Kubernetes version that init would install";
    flag::command("version", about, &[FORMAT])
        .example("Print only the version number", "version -o short")
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionInfo {
    /// In the form that kubeadm prints.
    client_version: ClientVersion,
    /// This program's version, under whichever name it is called.
    kubestrap_version: &'static str,
    /// The version that init would install.
    kubernetes_version: String,
    #[serde(skip)]
    is_kubeadm: bool,
}

/// Scripts match a value in every field of a Go build.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ClientVersion {
    /// The first number of `gitVersion`.
    major: String,
    /// Its second number.
    minor: String,
    /// `kubestrapVersion`; or `kubernetesVersion`, if the program is called as kubeadm.
    git_version: String,
    /// Always `unknown`.
    git_commit: &'static str,
    /// Always `unknown`.
    git_tree_state: &'static str,
    /// Always `unknown`.
    build_date: &'static str,
    /// Always `unknown`.
    go_version: &'static str,
    /// Always `rustc`.
    compiler: &'static str,
    /// Such as `linux/amd64`.
    platform: String,
}

impl VersionInfo {
    fn new(kubernetes_version: String, is_kubeadm: bool) -> Self {
        // Scripts ask kubeadm for its version to learn which Kubernetes they are about to get.
        let version = if is_kubeadm { &kubernetes_version } else { OWN };
        let mut numbers = version.trim_start_matches('v').split('.').map(String::from);
        let client_version = ClientVersion {
            major: numbers.next().unwrap_or_default(),
            minor: numbers.next().unwrap_or_default(),
            git_version: version.to_owned(),
            git_commit: UNKNOWN,
            git_tree_state: UNKNOWN,
            build_date: UNKNOWN,
            go_version: UNKNOWN,
            compiler: "rustc",
            platform: format!("linux/{}", architecture_of(std::env::consts::ARCH)),
        };
        Self { client_version, kubestrap_version: OWN, kubernetes_version, is_kubeadm }
    }
}

impl CommandResult for VersionInfo {
    fn text(&self) -> Option<String> {
        let ClientVersion { major, minor, git_version: version, platform, .. } =
            &self.client_version;
        let kubernetes = &self.kubernetes_version;
        Some(if self.is_kubeadm {
            format!(
                "kubeadm version: &version.Info{{Major:{major:?}, Minor:{minor:?}, \
             GitVersion:{version:?}, GitCommit:{UNKNOWN:?}, GitTreeState:{UNKNOWN:?}, BuildDate:{UNKNOWN:?}, \
             GoVersion:{UNKNOWN:?}, Compiler:\"rustc\", Platform:{platform:?}}}"
            )
        } else {
            format!("kubestrap {OWN} on {platform}; init would install Kubernetes {kubernetes}")
        })
    }
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let kubernetes = requested_version::default(&invocation.host).await;
    let info = VersionInfo::new(kubernetes.to_string(), invocation.program == "kubeadm");
    invocation.events.output(match invocation.arguments.text(FORMAT) {
        None => info.text().unwrap_or_default(),
        Some("short") => info.client_version.git_version,
        Some("json") => serde_json::to_string_pretty(&info)?,
        Some("yaml") => yaml::to_string(&info)?,
        Some(other) => bail!(Failure::new(
            Code::Usage,
            format!("--output: {other:?} is not one of yaml, json and short")
        )),
    });
    Ok(())
}
