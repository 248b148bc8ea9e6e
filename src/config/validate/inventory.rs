//! Inventory's rules.

use std::collections::HashSet;

use super::{Checks, Validate};
use crate::config::{Inventory, InventoryHost, is_dns_name, label_problem};

impl Validate for Inventory {
    fn validate(&mut self, checks: &mut Checks<'_>) {
        let url = url::Url::parse(&self.kubernetes_downloads);
        if !url.is_ok_and(|it| ["http", "https"].contains(&it.scheme()) && it.username().is_empty())
        {
            checks
                .error("kubernetesDownloads", "expected an http or https URL without a user name");
        }
        let (mut addresses, mut names, mut node_ips) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        for (index, host) in self.hosts.iter().enumerate() {
            let field = |name: &str| format!("hosts[{index}].{name}");
            if !addresses.insert((host.address.to_lowercase(), host.port, &host.jump_host)) {
                checks.error(&field("address"), format!("{} is listed twice", host.address));
            }
            if let Some(name) = host.name.as_ref().filter(|name| !names.insert(*name)) {
                checks.error(&field("name"), format!("{name} is listed twice"));
            }
            if let Some(address) = host.node_ip.filter(|address| !node_ips.insert(*address)) {
                checks.error(&field("nodeIP"), format!("{address} is listed twice"));
            }
            check_host(host, &field, checks);
        }
    }
}

fn check_host(host: &InventoryHost, field: &dyn Fn(&str) -> String, checks: &mut Checks<'_>) {
    // ssh would take the one for an option, and may hand the others to a ProxyCommand's shell.
    let is_plain = |text: &str, more: &str| {
        !text.starts_with('-')
            && text.chars().all(|c| c.is_alphanumeric() || "._-".contains(c) || more.contains(c))
    };
    for (name, text, more) in [
        ("address", Some(&host.address), ":%"),
        ("user", host.user.as_ref(), "@"),
        ("jumpHost", host.jump_host.as_ref(), ":%@,[]"),
    ] {
        if let Some(text) = text.filter(|text| !is_plain(text, more)) {
            let hint = if name == "address" && text.contains('@') {
                "; put the user in `user`"
            } else {
                ""
            };
            checks
                .error(&field(name), format!("{text:?} is not a name that ssh can be given{hint}"));
        }
    }
    super::cluster::alternative_names(&field("certSANs"), &mut host.cert_sans.clone(), checks);
    if host.name.as_ref().is_some_and(|name| !is_dns_name(name)) {
        checks.error(&field("name"), "may hold only lower-case letters, digits, `-` and `.`");
    }
    for problem in host.labels.iter().filter_map(|(key, value)| label_problem(key, value)) {
        checks.error(&field("labels"), problem);
    }
    for taint in host.taints.iter().flatten() {
        if let Some(problem) = label_problem(&taint.key, taint.value.as_deref().unwrap_or_default())
        {
            checks.error(&field("taints"), problem);
        }
    }
}
