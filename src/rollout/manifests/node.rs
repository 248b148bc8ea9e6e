//! What is particular to this node, read from the manifests it runs.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::flags::FLAGS;
use super::meaning::Meaning;
use crate::components::static_pods::{
    self, CLIENT_URLS_ANNOTATION, Component, ENDPOINT_ANNOTATION, NodeFacts,
    OPTIONAL_CA_DIRECTORIES,
};
use crate::config::{ApiEndpoint, ClusterConfiguration, Duration, Timeouts};
use crate::io::host::Host;
use crate::report::error::{Code, Failure};

const ETCD_ADDRESS_FLAGS: [&str; 4] = [
    "advertise-client-urls",
    "listen-client-urls",
    "initial-advertise-peer-urls",
    "listen-peer-urls",
];

pub struct LiveNode {
    pub manifests: BTreeMap<Component, Value>,
    /// As a new node would be set up from this shell.
    pub observed: NodeFacts,
    /// Configurations that the manifests may have been made from, newest first.
    pub earlier: Vec<ClusterConfiguration>,
}

impl LiveNode {
    pub fn read(host: &Host, config: &ClusterConfiguration, name: &str) -> Result<Self> {
        let mut manifests = BTreeMap::new();
        for component in Component::ALL {
            if component == Component::Etcd && config.etcd.local().is_none() {
                continue;
            }
            let Some(manifest) = static_pods::read(host, component)? else {
                let message = format!("{} is missing", component.manifest_path().display());
                bail!(Failure::new(Code::Failed, message).next_step(
                    "put the manifest back; if this node is a worker, run `kubestrap upgrade node`"
                ));
            };
            manifests.insert(component, manifest);
        }
        let endpoint = api_endpoint(&manifests[&Component::ApiServer]).with_context(|| {
            let file = Component::ApiServer.manifest_path();
            format!("{} names no address in --advertise-address", file.display())
        })?;
        let observed = NodeFacts::observe(host, config, name, &endpoint);
        Ok(Self { manifests, observed, earlier: Vec::new() })
    }

    /// `facts` are those that the node is to have.
    pub fn as_far_as_readable(host: &Host, facts: &NodeFacts) -> Self {
        let read = |component| Some((component, static_pods::read(host, component).ok()??));
        let manifests: BTreeMap<_, _> = Component::ALL.into_iter().filter_map(read).collect();
        let endpoint = manifests.get(&Component::ApiServer).and_then(api_endpoint);
        let endpoint = endpoint.unwrap_or(facts.endpoint.clone());
        Self { manifests, observed: NodeFacts { endpoint, ..facts.clone() }, earlier: Vec::new() }
    }

    /// The facts that the component's live manifest was rendered with.
    pub fn facts(&self, component: Component) -> NodeFacts {
        let live = Meaning::of(component, &self.manifests[&component]);
        let is_mounted = |directory: &&str| {
            let mount = &live.container()["volumeMounts"][directory];
            mount["name"] == directory.trim_start_matches('/').replace('/', "-")
        };
        let variables = live.container()["env"].as_object().into_iter().flatten();
        let proxies = variables.filter(|(name, _)| name.to_lowercase().ends_with("_proxy"));
        let with_value = |(name, variable): (&String, &Value)| {
            Some((name.clone(), variable["value"].as_str()?.into()))
        };
        let mounted = OPTIONAL_CA_DIRECTORIES.into_iter().filter(is_mounted);
        let mut facts = NodeFacts {
            ca_directories: mounted.map(String::from).collect(),
            proxy_variables: proxies.filter_map(with_value).collect(),
            time_to_start: self.time_to_start(),
            ..self.observed.clone()
        };
        if component == Component::Etcd {
            facts.name = live.flag("name").map_or(facts.name, String::from);
            facts.endpoint.advertise_address =
                etcd_address(&live).unwrap_or(facts.endpoint.advertise_address);
        }
        facts
    }

    /// The timeout of init or join gave all components the same; what some have beyond that is a patch or an edit.
    fn time_to_start(&self) -> Option<Duration> {
        let times: Vec<_> =
            self.manifests.values().filter_map(static_pods::time_to_start).collect();
        let (least, most) = (*times.iter().min()?, *times.iter().max()?);
        let usual = Timeouts::default().control_plane_component_health_check;
        Some(if least == most { least } else { least.max(usual) })
    }

    /// This shell's proxy variables win, but `sudo` dropping them loses none.
    pub fn facts_for_upgrade(&self, component: Component) -> NodeFacts {
        let mut facts = self.facts(component);
        facts.proxy_variables.extend(self.observed.proxy_variables.clone());
        facts
    }
}

/// Copies the node's addresses and its place in etcd from `live`, so that they are neither edits
/// nor changed. An address that is set on purpose, where `new` departs from `stock`, still counts.
pub fn keep_identity(
    component: Component,
    live: &Meaning,
    stock: &Meaning,
    base: &mut Meaning,
    new: &mut Meaning,
) {
    let (addresses, membership): (&[&str], &[&str]) = match component {
        Component::Etcd => (
            &ETCD_ADDRESS_FLAGS,
            &["initial-cluster", "initial-cluster-state", "initial-cluster-token"],
        ),
        Component::ApiServer => (&["advertise-address"], &[]),
        Component::ControllerManager | Component::Scheduler => return,
    };
    let unconfigured = addresses.iter().filter(|name| new.flag(name) == stock.flag(name));
    let names: Vec<&str> = unconfigured.chain(membership).copied().collect();
    for flags in [base.flags_mut(), new.flags_mut()].into_iter().flatten() {
        for &name in &names {
            match live.container()[FLAGS].get(name) {
                Some(values) => flags.insert(name.to_owned(), values.clone()),
                None => flags.shift_remove(name),
            };
        }
    }
    // Other nodes find this one by these, so they are put back if they are gone.
    if let Some(Value::Object(annotations)) = base.tree.pointer_mut("/metadata/annotations") {
        for name in [ENDPOINT_ANNOTATION, CLIENT_URLS_ANNOTATION] {
            annotations.insert(name.to_owned(), live.tree["metadata"]["annotations"][name].clone());
        }
    }
}

fn api_endpoint(manifest: &Value) -> Option<ApiEndpoint> {
    crate::node::endpoint_in(manifest).or_else(|| {
        let live = Meaning::of(Component::ApiServer, manifest);
        let port = live.flag("secure-port").and_then(|port| port.parse().ok());
        let bind_port = port.unwrap_or(ApiEndpoint::default().bind_port);
        let advertise_address = live.flag("advertise-address")?.parse().ok()?;
        Some(ApiEndpoint { advertise_address, bind_port })
    })
}

fn etcd_address(live: &Meaning) -> Option<IpAddr> {
    let annotated = live.tree["metadata"]["annotations"][CLIENT_URLS_ANNOTATION].as_str();
    let urls = annotated.or(live.flag("advertise-client-urls"))?;
    let address: SocketAddr = urls.split(',').next()?.strip_prefix("https://")?.parse().ok()?;
    Some(address.ip())
}
