//! ClusterConfiguration's rules.

use std::collections::HashSet;
use std::net::IpAddr;
use std::path::Path;

use url::Url;

use super::{Checks, Validate, addons, networking};
use crate::config::release::{FeatureGate, GateState, Release};
use crate::config::{
    ClusterConfiguration, ControlPlaneComponent, Endpoint, EndpointHost, Etcd, ExternalEtcd,
    is_dns_name, nearest,
};

/// Far more than exist, so a longer list already has errors; placing each takes a search.
const MOST_GATES: usize = 100;

impl Validate for ClusterConfiguration {
    fn validate(&mut self, checks: &mut Checks<'_>) {
        if let Some(Endpoint { host: EndpointHost::Ip(IpAddr::V6(address)), port: None }) =
            self.control_plane_endpoint
            && let Some((rest, port @ ("443" | "6443" | "8443"))) =
                address.to_string().rsplit_once(':')
        {
            let message = format!(
                "all of this is read as the address; for port {port}, write \"[{rest}]:{port}\""
            );
            checks.warn("controlPlaneEndpoint", message);
        }
        if let Ok(release) = Release::of(&self.kubernetes_version)
            && !checks.written.refused("kubernetesVersion")
        {
            feature_gates(self, release, checks);
        }
        networking::check(self, checks);
        addons::check(self, checks);
        validity_periods(self, checks);
        snapshots(self, checks);
        if self.encrypt_secrets == Some(true) && self.encryption_flag().is_none() {
            self.use_managed_encryption();
        }
        checks.absolute("certificatesDir", &self.certificates_dir);
        image("", Some(&mut self.image_repository), None, checks);
        image("dns.", self.dns.image_repository.as_mut(), self.dns.image_tag.as_deref(), checks);
        alternative_names("apiServer.certSANs", &mut self.api_server.cert_sans, checks);
        component("apiServer", &self.api_server.component, checks);
        component("controllerManager", &self.controller_manager, checks);
        component("scheduler", &self.scheduler, checks);
        match &mut self.etcd {
            Etcd::Local(local) => {
                checks.absolute("etcd.local.dataDir", &local.data_dir);
                checks.extra_args("etcd.local.extraArgs", &local.extra_args);
                image(
                    "etcd.local.",
                    local.image_repository.as_mut(),
                    local.image_tag.as_deref(),
                    checks,
                );
                alternative_names("etcd.local.serverCertSANs", &mut local.server_cert_sans, checks);
                alternative_names("etcd.local.peerCertSANs", &mut local.peer_cert_sans, checks);
            }
            Etcd::External(external) => external_etcd(external, checks),
        }
    }
}

fn feature_gates(cluster: &ClusterConfiguration, release: &Release, checks: &mut Checks<'_>) {
    for (name, &on) in cluster.feature_gates.iter().take(MOST_GATES) {
        let field = format!("featureGates.{name}");
        let minor = release.minor;
        match FeatureGate::named(name).map(|gate| (gate, release.gate(gate))) {
            None => {
                let advice = match nearest(name, FeatureGate::ALL.map(FeatureGate::name)) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "a component's own gates go in its `extraArgs`, as `feature-gates`"
                        .to_owned(),
                };
                checks.error(&field, format!("unknown feature gate; {advice}"));
            }
            Some((FeatureGate::RootlessControlPlane, _)) if on => {
                checks.refuse(
                    &field,
                    "kubestrap does not support RootlessControlPlane, which kubeadm has deprecated",
                );
            }
            Some((_, GateState::Absent)) => {
                checks.error(&field, format!("Kubernetes {minor} does not have this gate"))
            }
            Some((_, GateState::Graduated)) => checks.error(
                &field,
                format!("this is always on in Kubernetes {minor} and no longer a gate; remove it"),
            ),
            Some((_, GateState::Locked)) if !on => {
                checks.error(&field, format!("cannot be turned off in Kubernetes {minor}"))
            }
            Some((FeatureGate::EtcdLearnerMode, _)) if !on => {
                checks.warn(&field, "has no effect: kubestrap adds every etcd member as a learner")
            }
            Some((FeatureGate::WaitForAllControlPlaneComponents, _)) if !on => {
                checks.warn(&field, "has no effect: kubestrap always waits for every component")
            }
            Some(_) => {}
        }
    }
}

fn validity_periods(cluster: &ClusterConfiguration, checks: &mut Checks<'_>) {
    let (leaf, ca) = (cluster.certificate_validity_period, cluster.ca_certificate_validity_period);
    for (field, period) in
        [("certificateValidityPeriod", leaf), ("caCertificateValidityPeriod", ca)]
    {
        if period.is_zero() {
            checks.error(field, "must be longer than zero");
        }
    }
    if leaf > ca {
        checks.warn("certificateValidityPeriod", format!("{leaf} is longer than the CA's {ca}; certificates stop working when their CA expires"));
    }
}

fn image(
    section: &str,
    repository: Option<&mut String>,
    tag: Option<&str>,
    checks: &mut Checks<'_>,
) {
    if let Some(repository) = repository {
        if repository.ends_with('/') {
            checks.warn(&format!("{section}imageRepository"), "the `/` at its end is left out");
            repository.truncate(repository.trim_end_matches('/').len());
        }
        let mut parts = repository.split('/');
        let registry = parts.next().unwrap_or_default();
        let lower_case = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-');
        let valid = !registry.is_empty()
            && registry.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
            && parts.all(|part| !part.is_empty() && part.chars().all(lower_case));
        if !valid {
            checks.error(&format!("{section}imageRepository"), "must be a registry and lower-case path such as registry.example.com:5000/k8s, with no scheme or tag");
        }
    }
    if tag.is_some_and(|tag| !tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:".contains(c)))
    {
        checks.error(&format!("{section}imageTag"), "must be a tag alone, such as v1.2.3");
    }
}

fn snapshots(cluster: &ClusterConfiguration, checks: &mut Checks<'_>) {
    let Some(snapshots) = &cluster.snapshots else { return };
    if cluster.etcd.local().is_none() {
        checks.error(
            "snapshots",
            "is only for a local etcd; back up an external one with its own tools",
        );
    }
    if snapshots.keep == 0 {
        checks.error("snapshots.keep", "has to be at least 1");
    }
    checks.absolute("snapshots.directory", &snapshots.directory);
    if snapshots.directory.to_string_lossy().contains(char::is_control) {
        checks.error("snapshots.directory", "may not hold a line break");
    }
    let data = cluster.etcd.local().map(|it| it.data_dir.as_path());
    let of_the_node = ["/etc/kubernetes/manifests", "/etc/kubernetes/tmp", "/var/lib/kubelet"]
        .map(Path::new)
        .into_iter()
        .chain(data);
    if let Some(other) = of_the_node
        .chain([cluster.certificates_dir.as_path()])
        .find(|it| snapshots.directory.starts_with(it))
    {
        let message = format!("has to be outside {}, which a reset can empty", other.display());
        checks.error("snapshots.directory", message);
    }
    if let Err(error) = crate::config::Recipient::require_one_kind(&snapshots.recipients) {
        checks.error("snapshots.recipients", error.to_string());
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " *-:,./~+_".contains(c);
    if !snapshots.schedule.chars().all(is_plain) {
        checks.error(
            "snapshots.schedule",
            "expected a calendar event of systemd, such as `daily` or `*-*-* 02:30`",
        );
    }
}

pub(super) fn alternative_names(field: &str, names: &mut [String], checks: &mut Checks<'_>) {
    for (index, name) in names.iter_mut().enumerate() {
        if name.contains(char::is_uppercase) {
            name.make_ascii_lowercase();
            checks.warn(
                &format!("{field}[{index}]"),
                format!("this is put in lower case, as {name}"),
            );
        }
        if name.parse::<IpAddr>().is_err() && !is_dns_name(name.strip_prefix("*.").unwrap_or(name))
        {
            checks.error(
                &format!("{field}[{index}]"),
                format!(
                    "{name:?} is neither an IP address nor a DNS name; leave out any scheme, port, brackets or last dot"
                ),
            );
        }
    }
}

fn component(field: &str, component: &ControlPlaneComponent, checks: &mut Checks<'_>) {
    checks.extra_args(&format!("{field}.extraArgs"), &component.extra_args);
    let mut names = HashSet::new();
    for (index, volume) in component.extra_volumes.iter().enumerate() {
        let field = format!("{field}.extraVolumes[{index}]");
        // The kubelet would drop such a Pod, and say so only in its own log.
        if !is_dns_name(&volume.name) || volume.name.contains('.') || volume.name.len() > 63 {
            checks.error(
                &format!("{field}.name"),
                "must be up to 63 lower-case letters, digits and `-`",
            );
        } else if !names.insert(&volume.name) {
            checks.warn(
                &format!("{field}.name"),
                "an earlier volume has this name, and is replaced by this one",
            );
        }
        checks.absolute(&format!("{field}.hostPath"), &volume.host_path);
    }
}

fn external_etcd(etcd: &ExternalEtcd, checks: &mut Checks<'_>) {
    if etcd.endpoints.is_empty() && !checks.written.refused("etcd.external.endpoints") {
        checks.error("etcd.external.endpoints", "needs at least one URL");
    }
    let client_certificate = etcd.cert_file.is_some();
    if client_certificate != etcd.key_file.is_some() {
        checks.error("etcd.external", "give `certFile` and `keyFile` together");
    } else if client_certificate && etcd.ca_file.is_none() {
        checks.error("etcd.external", "`certFile` and `keyFile` need `caFile` too");
    }
    for (name, file) in
        [("caFile", &etcd.ca_file), ("certFile", &etcd.cert_file), ("keyFile", &etcd.key_file)]
    {
        if let Some(file) = file {
            checks.absolute(&format!("etcd.external.{name}"), file);
        }
    }
    for (name, urls, needs_tls) in [
        ("endpoints", &etcd.endpoints, client_certificate),
        ("httpEndpoints", &etcd.http_endpoints, false),
    ] {
        for (index, url) in urls.iter().enumerate() {
            let field = format!("etcd.external.{name}[{index}]");
            match Url::parse(url).as_ref().map(Url::scheme) {
                Ok("http") if needs_tls => {
                    checks.error(&field, "must use https, since a client certificate is given")
                }
                Ok("http" | "https" | "unix" | "unixs") => {}
                _ => checks.error(&field, "must be a URL such as https://192.0.2.1:2379"),
            }
        }
    }
}
