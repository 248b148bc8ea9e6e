//! The rules of the documents that describe one node.

use std::collections::HashSet;
use std::net::IpAddr;

use super::{Checks, Validate};
use crate::config::{
    ApiEndpoint, Arg, BootstrapToken, Discovery, InitConfiguration, JoinConfiguration,
    NodeRegistration, ResetConfiguration, UpgradeConfiguration, is_dns_name,
};

impl Validate for InitConfiguration {
    fn validate(&mut self, checks: &mut Checks<'_>) {
        registration(&mut self.node_registration, checks);
        api_endpoint("localAPIEndpoint", &self.local_api_endpoint, checks);
        if self.bootstrap_tokens.is_empty() {
            self.bootstrap_tokens.push(BootstrapToken::default());
        }
        let mut ids = HashSet::new();
        for (index, entry) in self.bootstrap_tokens.iter_mut().enumerate() {
            let field = format!("bootstrapTokens[{index}]");
            if entry.token.as_ref().is_some_and(|token| !ids.insert(token.id().to_owned())) {
                checks.error(&format!("{field}.token"), "an earlier token has the same id");
            }
            bootstrap_token(&field, entry, checks);
        }
    }
}

impl Validate for JoinConfiguration {
    fn validate(&mut self, checks: &mut Checks<'_>) {
        registration(&mut self.node_registration, checks);
        discovery(&mut self.discovery, checks);
        checks.absolute("caCertPath", &self.ca_cert_path);
        if self.ca_cert_path.extension().is_none_or(|extension| extension != "crt") {
            checks.error("caCertPath", "must end in `.crt`");
        }
        if let Some(control_plane) = &self.control_plane {
            api_endpoint(
                "controlPlane.localAPIEndpoint",
                &control_plane.local_api_endpoint,
                checks,
            );
        } else if checks.written.is_bare("controlPlane") {
            checks.error("controlPlane", "has no value; write `controlPlane: {}` for a control-plane node, or take the line out for a worker");
        }
    }
}

impl Validate for ResetConfiguration {
    fn validate(&mut self, checks: &mut Checks<'_>) {
        checks.absolute("certificatesDir", &self.certificates_dir);
        let has = |flag: &str| self.unmount_flags.iter().any(|given| given == flag);
        if has("MNT_EXPIRE") && (has("MNT_FORCE") || has("MNT_DETACH")) {
            checks.error(
                "unmountFlags",
                "Linux refuses MNT_EXPIRE together with MNT_FORCE or MNT_DETACH",
            );
        }
    }
}

/// Whether a version may be upgraded to depends on the cluster, not on the file.
impl Validate for UpgradeConfiguration {
    fn validate(&mut self, _: &mut Checks<'_>) {}
}

fn registration(node: &mut NodeRegistration, checks: &mut Checks<'_>) {
    let name = node.name.trim().to_lowercase();
    if name != node.name.trim() {
        let message = format!("the Node is called {name}, in lower case as the kubelet has it");
        checks.warn("nodeRegistration.name", message);
    }
    node.name = name;
    // What is stored is what the kubelet has been given.
    if !checks.written.is_stored("nodeRegistration.kubeletExtraArgs") {
        node.kubelet_extra_args.0.iter_mut().for_each(Arg::remove_quotes);
    }
    if !node.name.is_empty() && !is_dns_name(&node.name) {
        let message = format!(
            "{:?} cannot name a Node: use letters, digits, `-` and `.`, here or with --node-name",
            node.name
        );
        checks.error("nodeRegistration.name", message);
    }
    checks.extra_args("nodeRegistration.kubeletExtraArgs", &node.kubelet_extra_args);
    if let Some(index) =
        node.kubelet_extra_args.iter().position(|it| it.value.contains(char::is_control))
    {
        checks.error(
            &format!("nodeRegistration.kubeletExtraArgs[{index}].value"),
            "holds a line break or another control character; write `>-` for `>`, which leaves one at the end",
        );
    }
    let overriding = node.kubelet_extra_args.get("hostname-override");
    if overriding.is_some_and(|name| !node.name.is_empty() && name.to_lowercase() != node.name) {
        checks.warn("nodeRegistration.kubeletExtraArgs", format!("`hostname-override` differs from the node's name, {}; set `nodeRegistration.name` instead", node.name));
    }
    for (index, taint) in node.taints.iter().flatten().enumerate() {
        let is_valid_key = match taint.key.split_once('/') {
            Some((prefix, name)) => is_dns_name(prefix) && is_label_text(name),
            None => is_label_text(&taint.key),
        };
        if !is_valid_key {
            checks.error(
                &format!("nodeRegistration.taints[{index}].key"),
                "must be a name such as `dedicated` or `example.com/gpu`",
            );
        }
        if !taint.value.as_deref().is_none_or(is_label_text) {
            checks.error(
                &format!("nodeRegistration.taints[{index}].value"),
                "must be up to 63 letters, digits, `-`, `_` and `.`",
            );
        }
    }
}

fn is_label_text(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

fn api_endpoint(field: &str, endpoint: &ApiEndpoint, checks: &mut Checks<'_>) {
    let address = endpoint.advertise_address;
    let link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    if address.is_loopback() || address.is_multicast() || link_local {
        checks.error(
            &format!("{field}.advertiseAddress"),
            format!("other nodes cannot reach {address}; give an address of this host's network"),
        );
    }
}

fn bootstrap_token(field: &str, entry: &mut BootstrapToken, checks: &mut Checks<'_>) {
    let defaults = BootstrapToken::default();
    if entry.usages.is_empty() {
        entry.usages = defaults.usages;
    }
    if entry.groups.is_empty() {
        entry.groups = defaults.groups.clone();
    }
    if entry.ttl.is_some() && entry.expires.is_some() {
        checks.error(&format!("{field}.expires"), "give either `ttl` or `expires`");
    }
    if entry.groups != defaults.groups
        && !entry.usages.iter().any(|usage| usage == "authentication")
    {
        checks.error(&format!("{field}.groups"), "groups need the `authentication` usage");
    }
    for (index, group) in entry.groups.iter().enumerate() {
        let valid = group.strip_prefix("system:bootstrappers:").is_some_and(|name| {
            name.len() <= 256
                && name.ends_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | ':' | '-'))
        });
        if !valid {
            checks.error(&format!("{field}.groups[{index}]"), "must be `system:bootstrappers:` followed by lower-case letters, digits, `:` and `-`");
        }
    }
}

/// A node that has credentials for its cluster needs neither.
pub fn discovery_is_given(discovery: &Discovery, checks: &mut Checks<'_>) {
    if discovery.bootstrap_token.is_none()
        && discovery.file.is_none()
        && !checks.written.refused("discovery")
    {
        checks.error(
            "discovery",
            "nothing says which cluster to join; use the command that `kubestrap token create --print-join-command` prints on a control-plane node, or give `bootstrapToken` or `file`",
        );
    }
}

fn discovery(discovery: &mut Discovery, checks: &mut Checks<'_>) {
    const PINS: &str = "discovery.bootstrapToken.caCertHashes";
    match (&discovery.bootstrap_token, &discovery.file) {
        (Some(_), Some(_)) => checks.error(
            "discovery",
            "give either `bootstrapToken` (--token) or `file` (--discovery-file), not both",
        ),
        (None, None) => {}
        (Some(by_token), None) => {
            if by_token.ca_cert_hashes.is_empty()
                && !by_token.unsafe_skip_ca_verification
                && !checks.written.refused(PINS)
            {
                checks.error(
                    PINS,
                    "give the CA's hash (--discovery-token-ca-cert-hash), or trust any holder of the token with `unsafeSkipCAVerification` (--discovery-token-unsafe-skip-ca-verification)",
                );
            }
            discovery.tls_bootstrap_token.get_or_insert_with(|| by_token.token.clone());
        }
        (None, Some(file)) => {
            if file.kube_config_path.split_once("://").is_some_and(|(scheme, _)| scheme != "https")
            {
                checks.error("discovery.file.kubeConfigPath", "must be a path or an https URL");
            }
        }
    }
}
