//! Everything that takes time to find out about a node, asked for once and side by side.

use std::net::IpAddr;

use anyhow::Result;

use crate::config::release::Version;
use crate::config::{Arg, NodeRegistration};
use crate::io::host::cri::RuntimeStatus;
use crate::io::host::{Cgroups, Host, ServiceState};

pub struct Facts {
    pub runtime: Result<RuntimeStatus>,
    pub kubelet_version: Result<Option<Version>>,
    pub kubelet_service: Result<Option<ServiceState>>,
    /// The kubelet's whole command line to be: `kubeletExtraArgs`, then what its unit adds.
    pub kubelet_flags: Vec<Arg>,
    pub unit_runs_kubelet: bool,
    pub firewalld_runs: bool,
    /// What the node's name resolves to; `None` if the lookup was given up.
    pub name_addresses: Option<Vec<IpAddr>>,
    pub cgroups: Cgroups,
    pub swap_areas: Vec<String>,
}

impl Facts {
    pub async fn observe(host: &Host, node: &NodeRegistration) -> Self {
        let (
            kubelet_version,
            runtime,
            kubelet_service,
            unit_flags,
            unit_runs_kubelet,
            firewalld,
            name_addresses,
        ) = tokio::join!(
            host.kubelet_version(),
            async { host.runtime(&node.cri_socket).await?.status().await },
            host.service_state("kubelet"),
            host.kubelet_unit_flags(),
            host.unit_runs_kubelet(),
            host.service_state("firewalld"),
            host.resolve(&node.name),
        );
        Self {
            runtime,
            kubelet_version,
            kubelet_service,
            kubelet_flags: node.kubelet_extra_args.iter().cloned().chain(unit_flags).collect(),
            unit_runs_kubelet,
            firewalld_runs: matches!(firewalld, Ok(Some(state)) if state.running),
            name_addresses,
            cgroups: host.cgroups(),
            swap_areas: host.swap_areas(),
        }
    }

    pub fn kubelet_flag(&self, name: &str) -> Option<&str> {
        self.kubelet_flags.iter().rfind(|flag| flag.name == name).map(|flag| flag.value.as_str())
    }
}
