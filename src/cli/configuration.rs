//! Gathering a command's configuration: the file, the flags over it, and what the host can tell.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::Invocation;
use super::flag::Flag;
use super::flags::{
    ADDONS, ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG, DRY_RUN, FEATURE_GATES, KUBECONFIG, NODE_IP,
};
use super::phase_commands::check_skipped_phases;
use crate::config::release::{Release, Version};
use crate::config::yaml::{self, Limits};
use crate::config::{
    Addon, ClusterConfiguration, InitConfig, Kind, Loaded, Problems, Sources, Subnets,
    VersionRequest,
};
use crate::io::host::{Host, Overlay};
use crate::io::kube::download;
use crate::report::error::{Code, Failure};

const ADDONS_VARIABLE: &str = "KUBESTRAP_ADDONS";
/// An empty value is no value, as with every flag, so the empty list needs a word.
const NO_ADDONS: &str = "none";
const RELEASE_LABELS: &str = "https://dl.k8s.io/release";

/// A flag, and the field of the configuration that it sets.
pub type Binding = (Flag, Kind, &'static str);

impl Invocation {
    /// The `--config` file, with the given flags laid over it.
    pub(super) fn sources(&self, bindings: &[Binding]) -> Result<Sources> {
        let mut sources = Sources::new();
        sources.allow_unknown_fields(self.arguments.is_on(ALLOW_UNKNOWN_FIELDS));
        if let Some(name) = self.arguments.text(CONFIG) {
            let (origin, bytes) = (origin_of(name), read_input(name)?);
            let documents = yaml::documents(&origin, &bytes, Limits::CONFIGURATION);
            documents.iter().flatten().for_each(|document| self.events.learn_secrets(document));
            sources.file(&origin, &bytes);
            check_skipped_phases(&mut sources);
        }
        for &(flag, kind, path) in bindings {
            if let Some(value) = self.field_value(flag)? {
                sources.flag(kind, path, &flag.long(), value);
            } else if flag == ADDONS {
                self.add_addons_from_environment(&mut sources);
            }
        }
        Ok(sources)
    }

    pub(super) fn kubeconfig(&self) -> Option<&Path> {
        self.arguments.text(KUBECONFIG).map(Path::new)
    }

    /// The `--config` file, for a command that we print.
    pub(super) fn config_file(&self) -> String {
        let name = self.arguments.text(CONFIG).filter(|name| origin_of(name).starts_with('/'));
        name.and_then(|name| shlex::try_quote(name).ok()).map_or("FILE".to_owned(), String::from)
    }

    /// The variable is set once for every run, so what one file says outranks it.
    pub(super) fn add_addons_from_environment(&self, sources: &mut Sources) {
        let Some(list) = std::env::var(ADDONS_VARIABLE).ok().filter(|list| !list.is_empty()) else {
            return;
        };
        if sources.get(Kind::Cluster, "addons").is_some() {
            return self
                .events
                .note(format!("the file lists its addons, so {ADDONS_VARIABLE} is not used"));
        }
        let names = list
            .split(',')
            .map(str::trim)
            .filter(|name| *name != NO_ADDONS && !is_disabled(sources, name));
        let names: Vec<_> = names.collect();
        sources.flag(Kind::Cluster, "addons", ADDONS_VARIABLE, names);
    }

    fn field_value(&self, flag: Flag) -> Result<Option<Value>> {
        match flag {
            FEATURE_GATES => self.arguments.list(flag).map(feature_gates).transpose(),
            ADDONS if self.arguments.list(flag).is_some_and(|list| list == [NO_ADDONS]) => {
                Ok(Some(json!([])))
            }
            NODE_IP => self.node_ip(),
            CERT_DIR => self.certificates_directory(),
            _ => Ok(self.arguments.value(flag)),
        }
    }

    /// The directory ends up in manifests and in the cluster, where only an absolute path has a meaning.
    fn certificates_directory(&self) -> Result<Option<Value>> {
        match self.arguments.text(CERT_DIR).filter(|directory| !directory.is_empty()) {
            Some(directory) => {
                let directory = std::path::absolute(directory).context("--cert-dir")?;
                Ok(Some(serde_json::to_value(directory)?))
            }
            None => Ok(self.arguments.value(CERT_DIR)),
        }
    }

    fn node_ip(&self) -> Result<Option<Value>> {
        let Some(text) = self.arguments.text(NODE_IP) else { return Ok(None) };
        let is_ipv6 = |address: &str| address.parse().ok().map(|it: std::net::IpAddr| it.is_ipv6());
        let families: Vec<_> = text.split(',').map(is_ipv6).collect();
        if !matches!(
            families[..],
            [Some(_)] | [Some(false), Some(true)] | [Some(true), Some(false)]
        ) {
            let message = format!(
                "--node-ip: {text:?} is not an IP address, or one of each family with a comma"
            );
            return Err(Failure::new(Code::Usage, message).into());
        }
        Ok(Some(json!([{"name": "node-ip", "value": text}])))
    }

    /// The configuration, once its warnings have been said.
    pub(super) fn accept<T>(&self, loaded: Result<Loaded<T>, Problems>) -> Result<T> {
        Ok(loaded?.accept(&self.events))
    }

    /// Makes `kubernetesVersion` exact: a label is looked up, and none means the kubelet's.
    /// `running` is the version that this node's control plane has already.
    pub(super) async fn settle_version(
        &self,
        sources: &mut Sources,
        running: Option<Version>,
    ) -> Result<()> {
        const FIELD: &str = "kubernetesVersion";
        match sources.get(Kind::Cluster, FIELD).map(|text| text.parse()) {
            None => {
                sources.fallback(Kind::Cluster, FIELD, self.default_version().await.to_string())
            }
            Some(Ok(request @ VersionRequest::Label(_))) => {
                let version = match self.exact_version(&request).await {
                    Ok(version) => version,
                    Err(error) => self.version_offline(&request, running, error).await?,
                };
                sources.flag(Kind::Cluster, FIELD, &format!("label {request}"), version.to_string())
            }
            // An exact version stands, and a malformed one is reported with the other problems.
            Some(_) => sources,
        };
        Ok(())
    }

    async fn version_offline(
        &self,
        request: &VersionRequest,
        running: Option<Version>,
        error: anyhow::Error,
    ) -> Result<Version> {
        let usual = match running {
            Some(version) => version,
            None => self.default_version().await,
        };
        let Some(version) = request.offline(usual) else { return Err(error) };
        self.events.warn("version-label", format!("{error:#}\nUsing {version}."));
        Ok(version)
    }

    /// The installed kubelet's version, or else the newest that we know.
    pub(super) async fn default_version(&self) -> Version {
        let kubelet = self.host.kubelet_version().await.unwrap_or_else(|error| {
            self.events.warn("kubelet-version", format!("{error:#}"));
            None
        });
        kubelet.unwrap_or_else(|| Release::newest().default_version())
    }

    pub(super) async fn exact_version(&self, request: &VersionRequest) -> Result<Version> {
        let label = match request {
            VersionRequest::Exact(version) => return Ok(version.clone()),
            VersionRequest::Label(label) => label,
        };
        let answer = download(&format!("{RELEASE_LABELS}/{label}.txt")).await.map_err(|error| {
            Failure::new(
                Code::Failed,
                format!("cannot look up the version behind {label}: {error:#}"),
            )
            .next_step("name an exact version, such as v1.34.3, which needs no network")
        })?;
        let version: Version = String::from_utf8_lossy(&answer)
            .trim()
            .parse()
            .with_context(|| format!("label {label}"))?;
        self.events.note(format!("{label} is {version}"));
        Ok(version)
    }

    /// Fills in the advertise address at `path`: `--node-ip` if given, else the default route's.
    /// An unspecified address asks for the same, in its own family.
    pub(super) fn detect_address(
        &self,
        sources: &mut Sources,
        kind: Kind,
        path: &str,
        ipv6: Option<bool>,
    ) -> Result<()> {
        let ipv6 = match sources.get(kind, path).map(|text| text.parse::<std::net::IpAddr>()) {
            None => ipv6,
            Some(Ok(address)) if address.is_unspecified() => Some(address.is_ipv6()),
            Some(_) => return Ok(()),
        };
        let node_ip =
            self.arguments.text(NODE_IP).and_then(|text| text.split(',').next()?.parse().ok());
        let address = match node_ip.filter(|address: &std::net::IpAddr| !address.is_unspecified()) {
            Some(address) => address,
            None => self.host.default_address(ipv6)?,
        };
        sources.fallback(kind, path, address.to_string());
        Ok(())
    }

    /// init's configuration, with an advertise address of the Services' family if none was given.
    pub(super) fn init_with_address(&self, mut sources: Sources) -> Result<InitConfig> {
        let services = sources.get(Kind::Cluster, "networking.serviceSubnet");
        let services = services.and_then(|text| text.parse::<Subnets>().ok());
        let ipv6 = services.map(|subnets| subnets.primary().addr().is_ipv6());
        let detected = self.detect_address(
            &mut sources,
            Kind::Init,
            "localAPIEndpoint.advertiseAddress",
            ipv6,
        );
        // What is wrong with the file comes first, since it may be why an address had to be detected.
        let config = self.accept(sources.init())?;
        detected.map(|()| config)
    }

    pub(super) fn warn_if_addons_are_not_chosen(&self, cluster: &ClusterConfiguration) {
        if cluster.addons.is_none() {
            self.events.warn(
                "no-addons",
                "addons are opt-in and none is listed, so there will be no CoreDNS and no kube-proxy.\n\
                 For both, as kubeadm installs them, pass --addons coredns,kube-proxy or add to ClusterConfiguration:\n  \
                 addons:\n    - coredns\n    - kube-proxy\n\
                 For none, without this warning, pass --addons none or write `addons: []`.",
            );
        }
    }

    pub(super) fn is_dry_run(&self, sources: &Sources, kind: Kind) -> bool {
        // Spelled as YAML 1.1 allows. Anything else is refused when the configuration is resolved.
        let text = sources.get(kind, "dryRun").unwrap_or_default().to_lowercase();
        ["true", "yes", "y", "on"].contains(&text.as_str())
    }

    /// For looking up what the node has stored. Someone who is not root, making a dry run or
    /// certificates in a directory of their own, goes on without it.
    pub(super) fn reader(&self) -> Host {
        Host::ignore_unreadable(&self.events)
    }

    /// [`Self::host_to_change`], for a command that has `--dry-run` and no field for it.
    pub(super) fn host_or_dry_run(&self, certificates: &Path) -> Result<Host> {
        self.host_to_change(self.arguments.is_on(DRY_RUN), "KUBESTRAP_DRYRUN_DIR", certificates)
    }

    /// The host that a workflow changes. `directory_variable` lets scripts choose a dry run's directory.
    pub(super) fn host_to_change(
        &self,
        dry_run: bool,
        directory_variable: &str,
        certificates: &Path,
    ) -> Result<Host> {
        if !dry_run {
            return Ok(Host::new(&self.events));
        }
        let directory =
            std::env::var_os(directory_variable).filter(|directory| !directory.is_empty());
        let overlay = Overlay::new(directory.map(PathBuf::from), certificates)?;
        // Only init makes CAs. Unless it finds keys here, no cluster will trust what it makes.
        let is_new_cluster = self.arguments.words().first() == Some(&"init")
            && self.reader().list(certificates)?.iter().all(|entry| entry.ends_with("lost+found"));
        Ok(Host::dry_run(&self.events, overlay.keeping_keys(is_new_cluster)))
    }
}

/// A file or pipe that the user named, or standard input for `-`. Reading stops just past the
/// size that the parser refuses, so that an endless input ends.
pub fn read_input(name: &str) -> Result<Vec<u8>> {
    let limit = Limits::CONFIGURATION.bytes as u64 + 1;
    let mut bytes = Vec::new();
    let result = match name {
        "-" => std::io::stdin().take(limit).read_to_end(&mut bytes),
        _ => std::fs::File::open(name).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    result.map_err(|error| Failure::new(Code::Usage, format!("cannot read {name}: {error}")))?;
    Ok(bytes)
}

/// Paths inside a file are relative to its directory; inside a pipe, to the working directory.
pub fn origin_of(name: &str) -> String {
    let is_file = name != "-" && Path::new(name).is_file() && !name.starts_with("/dev/");
    match std::path::absolute(name) {
        Ok(path) if is_file => path.display().to_string(),
        _ => "the piped configuration".to_owned(),
    }
}

/// Whether `dns.disabled` or `proxy.disabled` leaves the addon of this name out.
pub fn is_disabled(sources: &Sources, name: &str) -> bool {
    Addon::WITH_SWITCH.iter().any(|(addon, field)| {
        addon.name() == name && sources.get(Kind::Cluster, field).as_deref() == Some("true")
    })
}

fn feature_gates(pairs: Vec<String>) -> Result<Value> {
    let gate = |pair: &String| match pair.split_once('=') {
        Some((name, state)) => Ok((name.trim().to_owned(), state.trim().into())),
        None => Err(Failure::new(
            Code::Usage,
            format!("--feature-gates: write {pair}=true or {pair}=false"),
        )),
    };
    Ok(pairs.iter().map(gate).collect::<Result<Map<_, _>, _>>()?.into())
}
