//! The `addons` list against the rest of ClusterConfiguration.

use std::collections::HashSet;
use std::path::PathBuf;

use super::Checks;
use crate::config::release::CorefileOption;
use crate::config::{
    Addon, AddonSource, ChartLocation, ChartSettings, ClusterConfiguration, CustomAddon, Duration,
    is_dns_name,
};

/// Helm's limit, and Kubernetes' for a namespace.
const LONGEST_RELEASE_NAME: usize = 53;
const LONGEST_NAMESPACE: usize = 63;

pub fn check(cluster: &mut ClusterConfiguration, checks: &mut Checks<'_>) {
    let mut names = HashSet::new();
    for (index, addon) in cluster.addons.iter().flatten().enumerate() {
        let field = format!("addons[{index}]");
        if !names.insert(addon.name()) {
            checks.error(&field, format!("`{addon}` is listed twice"));
        }
        if let Addon::Custom(custom) = addon {
            check_custom(custom, &field, checks);
        }
    }

    let (coredns, kube_proxy) = (cluster.lists(&Addon::CoreDns), cluster.lists(&Addon::KubeProxy));
    for (addon, listed, field, disabled) in [
        (Addon::CoreDns, coredns, "dns.disabled", &mut cluster.dns.disabled),
        (Addon::KubeProxy, kube_proxy, "proxy.disabled", &mut cluster.proxy.disabled),
    ] {
        if !(listed && *disabled) {
            continue;
        }
        // The stored field only mirrors the stored list, which a flag outranks.
        if checks.written.is_stored(field) && !checks.written.is_stored("addons") {
            *disabled = false;
        } else {
            checks.error(
                field,
                format!(
                    "`{addon}` is both disabled here and listed in `addons`; remove one of the two"
                ),
            );
        }
    }

    if checks.written.refused("addons") {
        return;
    }
    if cluster.lists(&Addon::VirtualIp) && cluster.virtual_ip().is_none() {
        checks.error(
            "controlPlaneEndpoint",
            "must be an IP address, since the addon `virtual-ip` is to hold it",
        );
    }
    if coredns && !kube_proxy {
        checks.warn("addons", "`coredns` is listed without `kube-proxy`, so something else, such as the network plugin, must implement Services");
    }
    let is_left_out = |option: &CorefileOption| !option.is_known_to(cluster.coredns_tag());
    let left_out: Vec<_> =
        CorefileOption::ALL.into_iter().filter(is_left_out).map(CorefileOption::label).collect();
    if coredns && !left_out.is_empty() {
        let message = format!(
            "the Corefile is written without {}, which this CoreDNS does not have",
            left_out.join(" and ")
        );
        checks.warn("dns.imageTag", message);
    }
    if !coredns && (cluster.dns.image_repository.is_some() || cluster.dns.image_tag.is_some()) {
        checks
            .warn("dns", "`coredns` is not in `addons`; these settings are stored for when it is");
    }
}

fn check_custom(addon: &CustomAddon, field: &str, checks: &mut Checks<'_>) {
    let mut refuse = |name: &str, message: &str| checks.error(&format!("{field}.{name}"), message);
    if !is_dns_name(&addon.name) {
        refuse("name", "may hold only lower-case letters, digits, `-` and `.`");
    }
    if addon.timeout.is_some_and(Duration::is_zero) {
        refuse("timeout", "must be more than 0");
    }
    let is_no_path =
        |path: &PathBuf| path.as_os_str().is_empty() || path.to_string_lossy().contains("://");
    match &addon.source {
        AddonSource::Manifests(paths) if paths.iter().any(is_no_path) => {
            refuse("manifests", "takes paths of files or directories; download a URL first");
        }
        AddonSource::Chart(ChartSettings {
            location, version, namespace, values_files, ..
        }) => {
            if addon.name.len() > LONGEST_RELEASE_NAME {
                refuse(
                    "name",
                    &format!("a release's name has at most {LONGEST_RELEASE_NAME} characters"),
                );
            }
            if !is_dns_name(namespace)
                || namespace.contains('.')
                || namespace.len() > LONGEST_NAMESPACE
            {
                refuse(
                    "namespace",
                    &format!(
                        "may hold only up to {LONGEST_NAMESPACE} lower-case letters, digits and `-`"
                    ),
                );
            }
            if values_files.iter().any(is_no_path) {
                refuse("valuesFiles", "takes paths of files; download a URL first");
            }
            let has_versions = matches!(
                location,
                ChartLocation::InRepository { .. } | ChartLocation::InRegistry(_)
            );
            let is_exact = |it: &String| semver::Version::parse(it.trim_start_matches('v')).is_ok();
            if has_versions && !version.as_ref().is_some_and(is_exact) {
                refuse(
                    "version",
                    "must be one exact version, such as 1.18.2, so that the same file gives the same cluster",
                );
            }
        }
        _ => {}
    }
}
