//! Checks made before anything is changed. Each is a function that returns findings; [`Checks`]
//! groups them by occasion and reports all failures at once.

mod addresses;
mod credentials;
mod external_etcd;
mod facts;
mod files;
mod finding;
mod images;
mod kubelet;
mod manifests;
mod names;
mod networks;
mod ports;
mod proxy;
mod system;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde_json::{Map, Value};

pub use finding::{Finding, Severity};
pub use images::{pull_for_node, pull_images, pull_only};

use crate::components::static_pods::Component;
use crate::config::{ApiEndpoint, ClusterConfiguration, NodeRegistration};
use crate::io::host::{Host, paths};
use crate::node::health;
use crate::report::error::{Code, Failure};
use facts::Facts;

/// Whether this node's files and ports are expected to be in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpectedState {
    Fresh,
    /// A resumed or repeated run: the files are ours, and so is a port that its component holds.
    Ours,
}

pub struct Checks<'a> {
    host: &'a Host,
    ignored: Vec<String>,
    facts: Option<Rc<Facts>>,
    findings: Vec<Finding>,
}

impl<'a> Checks<'a> {
    pub fn new(host: &'a Host, ignored: &[String]) -> Self {
        let checks = Self::without_name_check(host, ignored);
        for problem in checks.ignored.iter().filter_map(|name| names::problem(name)) {
            host.events().warn("unknown-preflight-check", problem);
        }
        checks
    }

    pub fn without_name_check(host: &'a Host, ignored: &[String]) -> Self {
        let names = ignored.iter().map(|name| name.trim().to_owned());
        let ignored = names.filter(|name| !name.is_empty()).collect();
        Self { host, ignored, facts: None, findings: Vec::new() }
    }

    pub fn fail(&mut self, check: &str, message: impl Display, next_step: impl Display) {
        self.add([Finding::failure(check, message).next_step(next_step)]);
    }

    /// For a command that checks nothing else.
    pub fn require_root(host: &Host) -> Result<(), Failure> {
        let failure =
            Failure::new(Code::Preflight, "this needs root").next_step("run it with sudo");
        if host.is_root() || host.is_dry_run() { Ok(()) } else { Err(failure) }
    }

    pub fn root(&mut self) {
        self.add(system::root(self.host));
    }

    /// What every node needs, whatever the cluster.
    pub async fn node(&mut self, node: &NodeRegistration, expected_state: ExpectedState) {
        let facts = self.facts(node).await;
        self.root();
        self.add(kubelet::runtime(&facts));
        self.add(kubelet::runtime_version(&facts));
        self.add(kubelet::installed(&facts));
        self.add(kubelet::service(&facts));
        self.add(system::cgroup_controllers(&facts.cgroups));
        self.add(system::mount_program(self.host));
        self.disk_space(Path::new(paths::KUBELET));
        self.add(addresses::name_resolves(&facts, &node.name));
        self.add(ports::free(self.host, &[ports::of_kubelet(&facts)], expected_state));
    }

    /// Whether the node suits this cluster. `configuration` is its kubelet's, patches applied.
    pub async fn kubelet(
        &mut self,
        node: &NodeRegistration,
        cluster: &ClusterConfiguration,
        configuration: &Map<String, Value>,
    ) {
        self.kubelet_starts(node, cluster, configuration).await;
        let facts = self.facts(node).await;
        self.add(kubelet::sandbox_image(&facts, &cluster.pause_image()));
        let announced = kubelet::Settings { facts: &facts, configuration }.announced_driver();
        // A node that runs with it must stay manageable.
        let is_new = !self.host.exists(paths::KUBELET_CONFIG);
        self.add(announced.map(|it| if is_new { it } else { it.fatal_if(false) }));
    }

    /// The part of [`Self::kubelet`] that is no matter of taste.
    pub async fn kubelet_starts(
        &mut self,
        node: &NodeRegistration,
        cluster: &ClusterConfiguration,
        configuration: &Map<String, Value>,
    ) {
        let facts = self.facts(node).await;
        let settings = kubelet::Settings { facts: &facts, configuration };
        self.add(kubelet::version(&facts, &cluster.kubernetes_version));
        self.add(settings.types());
        self.add(settings.swap());
        self.add(settings.cgroup_version());
        self.add(settings.cgroup_driver());
        self.add(system::forwarding(self.host, &cluster.networking));
    }

    /// What a control-plane node needs besides.
    pub async fn control_plane(
        &mut self,
        node: &NodeRegistration,
        cluster: &ClusterConfiguration,
        local: &ApiEndpoint,
        expected_state: ExpectedState,
    ) {
        let (host, facts, address) = (self.host, self.facts(node).await, local.advertise_address);
        self.add(host.cpu_count().and_then(system::cpus));
        self.add(host.memory_mebibytes().and_then(system::memory));
        self.ports_of_control_plane(cluster, local, expected_state);
        self.add(addresses::firewall(&facts, local.bind_port));
        let may_bind_any = addresses::may_bind_any(host, address);
        self.add(match host.interface_addresses() {
            Ok(own) => addresses::advertised(&own, address, cluster, may_bind_any),
            Err(error) => Some(Finding::of_error("AdvertiseAddress", &error).fatal_if(false)),
        });
        self.node_ip(&facts, address);
        self.add(proxy::server(&local.endpoint().url()).map(|own| own.fatal_if(true)));
        if cluster.endpoint(local) != local.endpoint() {
            self.add(proxy::server(&cluster.endpoint(local).url()));
        }
        self.add(proxy::ranges(&cluster.networking));
        cluster.etcd.local().iter().for_each(|etcd| self.disk_space(&etcd.data_dir));
        if expected_state == ExpectedState::Fresh {
            for component in Component::ALL {
                // Beside an external etcd, that manifest may be the operator's own.
                if component != Component::Etcd || cluster.etcd.local().is_some() {
                    self.file_available(&component.manifest_path());
                }
            }
            let etcd = cluster.etcd.local();
            self.add(etcd.and_then(|etcd| files::etcd_directory_available(host, &etcd.data_dir)));
        }
    }

    pub fn ports_of_control_plane(
        &mut self,
        cluster: &ClusterConfiguration,
        local: &ApiEndpoint,
        expected_state: ExpectedState,
    ) {
        self.add(ports::free(self.host, &ports::of_control_plane(cluster, local), expected_state));
    }

    /// What an upgrade to `target` needs. The kubelet is still the old one, as it should be.
    pub async fn upgrading(
        &mut self,
        node: &NodeRegistration,
        target: &ClusterConfiguration,
        configuration: &Map<String, Value>,
        is_control_plane: bool,
    ) {
        self.root();
        // The kubelet of the target version comes next, and it is that one's rules that count.
        let facts = Facts {
            kubelet_version: Ok(Some(target.kubernetes_version.clone())),
            ..Facts::observe(self.host, node).await
        };
        let settings = kubelet::Settings { facts: &facts, configuration };
        self.add(settings.types());
        self.add(settings.cgroup_version());
        self.add(kubelet::runtime_version(&facts));
        let unit_flags = self.host.kubelet_unit_flags().await;
        self.add(kubelet::removed_flag(&unit_flags, &target.kubernetes_version));
        if is_control_plane {
            self.add(kubelet::runtime(&facts));
            if matches!(facts.kubelet_service, Ok(Some(unit)) if !unit.running) {
                let message = "the kubelet is not running, so it would start no new component";
                self.fail("Service-kubelet", message, "`systemctl start kubelet`");
            }
        }
    }

    /// What has to stay true on a node that is in use. Returns the findings instead of reporting them.
    pub async fn in_use(
        mut self,
        node: &NodeRegistration,
        cluster: &ClusterConfiguration,
        configuration: &Map<String, Value>,
    ) -> Vec<Finding> {
        let facts = self.facts(node).await;
        self.add(kubelet::runtime(&facts));
        self.add(kubelet::runtime_version(&facts));
        self.add(kubelet::network(&facts));
        self.add(kubelet::installed(&facts));
        self.add(kubelet::service(&facts));
        self.kubelet_starts(node, cluster, configuration).await;
        self.findings
    }

    /// Not for a join that is still to download these files.
    pub async fn external_etcd(&mut self, cluster: &ClusterConfiguration) {
        if let Some(etcd) = cluster.etcd.external() {
            let missing = files::external_etcd_files(self.host, etcd);
            self.add(if missing.is_empty() {
                external_etcd::serves(self.host, etcd).await
            } else {
                missing
            });
        }
    }

    pub fn disk_space(&mut self, directory: &Path) {
        let fault = health::disk_fault(self.host, directory, health::ROOM_TO_WORK);
        self.add(fault.map(|it| Finding::of_error("DiskSpace", &it.into())));
    }

    pub fn file_available(&mut self, path: &Path) {
        self.add(files::file_available(self.host, path));
    }

    /// What a join needs before discovery. `server` is the URL it will ask, if that is known.
    pub async fn joining(
        &mut self,
        node: &NodeRegistration,
        server: Option<&str>,
        expected_state: ExpectedState,
    ) {
        if expected_state == ExpectedState::Fresh {
            self.file_available(Path::new(paths::KUBELET_KUBECONFIG));
            self.file_available(Path::new(paths::BOOTSTRAP_KUBECONFIG));
        }
        let Some(server) = server else { return };
        self.add(proxy::server(server));
        if let Some(source) = self.host.source_address_towards(server).await {
            let facts = self.facts(node).await;
            self.node_ip(&facts, source);
        }
    }

    /// After discovery: a CA file that is already there has to be this cluster's.
    pub fn cluster_ca(&mut self, path: &Path, ca_pem: &[u8]) {
        self.add(files::same_ca(self.host, path, ca_pem));
    }

    /// Reports what was found since the last call, and fails if any of it is fatal.
    pub fn finish(&mut self) -> Result<()> {
        let (mut lines, mut names) = (Vec::new(), Vec::new());
        for finding in std::mem::take(&mut self.findings) {
            let remark = match finding.severity {
                Severity::Warning => "",
                Severity::Failure if self.ignores(&finding.check) => " (ignored)",
                Severity::Failure if self.host.is_dry_run() => " (a real run would stop here)",
                Severity::Failure => {
                    lines.push(finding.to_string());
                    if !names.contains(&finding.check) {
                        names.push(finding.check);
                    }
                    continue;
                }
            };
            self.host.events().warn(&finding.check, format!("{finding}{remark}"));
        }
        if lines.is_empty() {
            return Ok(());
        }
        let message = format!("this node is not ready:\n{}", lines.join("\n"));
        let flag = format!("--ignore-preflight-errors={}", names.join(","));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.,=".contains(c);
        let flag = if flag.chars().all(is_plain) { flag } else { shlex::try_quote(&flag)?.into() };
        let step =
            format!("fix that and run the command again, or go on at your own risk with {flag}");
        Err(Failure::new(Code::Preflight, message).next_step(step).into())
    }

    fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            if !self.findings.contains(&finding) {
                self.findings.push(finding);
            }
        }
    }

    fn ignores(&self, check: &str) -> bool {
        (self.ignored.iter())
            .any(|name| name.eq_ignore_ascii_case(check) || name.eq_ignore_ascii_case("all"))
    }

    async fn facts(&mut self, node: &NodeRegistration) -> Rc<Facts> {
        match &self.facts {
            Some(facts) => facts.clone(),
            None => self.facts.insert(Rc::new(Facts::observe(self.host, node).await)).clone(),
        }
    }

    fn node_ip(&mut self, facts: &Facts, cluster_side: IpAddr) {
        let own = self.host.interface_addresses().unwrap_or_default();
        let default_address = self.host.default_address(None).ok();
        self.add(addresses::node_ip(facts, &own, default_address, cluster_side));
    }
}
