//! Gathering a command's configuration: the file, the flags over it, and what the host can tell.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::Invocation;
use super::flag::{Binding, Flag};
use super::flags::{
    ADDONS, ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG, FEATURE_GATES, KUBECONFIG, NODE_IP,
};
use super::phase_commands::check_skipped_phases;
use crate::config::yaml::{self, Limits};
use crate::config::{InitConfig, Kind, Sources, Subnets};
use crate::io::input;
use crate::report::error::{Code, Failure};

const ADDONS_VARIABLE: &str = "KUBESTRAP_ADDONS";
/// An empty value is no value, as with every flag, so the empty list needs a word.
const NO_ADDONS: &str = "none";

impl Invocation {
    /// The `--config` file, with the given flags laid over it.
    pub(super) fn sources(&self, bindings: &[Binding]) -> Result<Sources> {
        let mut sources = Sources::new();
        sources.allow_unknown_fields(self.arguments.is_on(ALLOW_UNKNOWN_FIELDS));
        if let Some(name) = self.arguments.text(CONFIG) {
            let (origin, bytes) = (input::origin(name), input::read(name)?);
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
        let name = self.arguments.text(CONFIG).filter(|name| input::origin(name).starts_with('/'));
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
            .filter(|name| *name != NO_ADDONS && !sources.disables_addon(name));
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
        let config = sources.init()?.accept(&self.events);
        detected.map(|()| config)
    }

    pub(super) fn is_dry_run(&self, sources: &Sources, kind: Kind) -> bool {
        // Spelled as YAML 1.1 allows. Anything else is refused when the configuration is resolved.
        let text = sources.get(kind, "dryRun").unwrap_or_default().to_lowercase();
        ["true", "yes", "y", "on"].contains(&text.as_str())
    }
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
