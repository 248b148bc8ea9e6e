//! Kernel modules, sysctls and swap: now, and after every reboot.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::io::host::{FileMode, Host, unit_path};

const HEADER: &str = "# Written by `kubestrap node prepare`.\n";
const MODULES: [&str; 2] = ["overlay", "br_netfilter"];
const MODULES_FILE: &str = "/etc/modules-load.d/kubestrap.conf";
const SYSCTL_FILE: &str = "/etc/sysctl.d/90-kubestrap.conf";
const FSTAB: &str = "/etc/fstab";

pub async fn prepare(host: &Host, has_ipv6: bool, turns_swap_off: bool) -> Result<()> {
    let mut has_changed =
        host.write(MODULES_FILE, format!("{HEADER}{}\n", MODULES.join("\n")), FileMode::Public)?;
    let sysctls = sysctls(has_ipv6, &interfaces_with_advertised_routes(host)?);
    // A leading dash makes a key that the kernel lacks no error.
    let lines: String = sysctls.iter().map(|(key, value)| format!("-{key} = {value}\n")).collect();
    has_changed |= host.write(SYSCTL_FILE, format!("{HEADER}{lines}"), FileMode::Public)?;
    if turns_swap_off {
        has_changed |= keep_swap_off(host)?;
    }
    if host.is_container() {
        host.events().detail("this is a container, so modules and swap are left to its machine");
    } else {
        for module in MODULES {
            host.load_module(module).await?;
        }
        if turns_swap_off {
            host.turn_swap_off().await?;
        }
    }
    // Each of these belongs to the network namespace, so a container has its own.
    sysctls.iter().try_for_each(|(key, value)| host.set_sysctl(key, value))?;
    if has_changed {
        host.events().done("set the kernel's modules, forwarding and swap, also for the next boot");
    }
    Ok(())
}

/// Keys have slashes, since an interface's name may hold a dot.
fn sysctls(has_ipv6: bool, advertised: &BTreeSet<String>) -> Vec<(String, &'static str)> {
    let mut keys = vec![
        ("net/ipv4/ip_forward".to_owned(), "1"),
        ("net/bridge/bridge-nf-call-iptables".to_owned(), "1"),
        ("net/bridge/bridge-nf-call-ip6tables".to_owned(), "1"),
    ];
    if has_ipv6 {
        // First, or forwarding would cost these interfaces their default route.
        keys.extend(advertised.iter().map(|name| (format!("net/ipv6/conf/{name}/accept_ra"), "2")));
        keys.push(("net/ipv6/conf/all/forwarding".to_owned(), "1"));
    }
    keys
}

fn interfaces_with_advertised_routes(host: &Host) -> Result<BTreeSet<String>> {
    let addresses = host.interface_addresses()?.into_iter();
    let with_ipv6 = addresses.filter(|it| it.address.is_ipv6() && it.is_routable());
    let accepts = |name: &String| {
        host.sysctl(&format!("net/ipv6/conf/{name}/accept_ra")).is_some_and(|it| it != "0")
    };
    Ok(with_ipv6.map(|it| it.interface).filter(accepts).collect())
}

/// systemd also finds swap partitions and zram by itself, and the mask stops those.
fn keep_swap_off(host: &Host) -> Result<bool> {
    let table = host.read_text(FSTAB)?.unwrap_or_default();
    let edited = without_swap(&table);
    let mask = unit_path("swap.target");
    let needs_mask = (edited != table || !host.swap_areas().is_empty()) && !host.is_link(&mask);
    if needs_mask {
        host.link(&mask, Path::new("/dev/null"))?;
    }
    Ok(edited != table && host.write(FSTAB, edited, FileMode::Public)? || needs_mask)
}

fn without_swap(table: &str) -> String {
    let is_swap = |line: &str| {
        !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
    };
    let edit = |line: &str| {
        if is_swap(line) { format!("# Turned off by kubestrap: {line}") } else { line.to_owned() }
    };
    table.split_inclusive('\n').map(edit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_live_swap_lines_are_commented_out() {
        let table = "/dev/a / ext4 defaults 0 1\n#/dev/b none swap sw\n/swap.img\tnone\tswap\tsw\n/dev/c /swap xfs rw";
        let edited = without_swap(table);
        assert_eq!(edited, table.replace("/swap.img", "# Turned off by kubestrap: /swap.img"));
        assert_eq!(without_swap(&edited), edited);
    }

    #[test]
    fn router_advertisements_are_kept_before_ipv6_is_forwarded() {
        let keys = |has_ipv6| {
            Vec::from_iter(
                sysctls(has_ipv6, &["eth0.7".to_owned()].into()).into_iter().map(|it| it.0),
            )
        };
        assert_eq!(
            keys(true)[3..],
            ["net/ipv6/conf/eth0.7/accept_ra", "net/ipv6/conf/all/forwarding"]
        );
        assert_eq!(keys(false).len(), 3);
    }
}
