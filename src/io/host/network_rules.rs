//! Removing the packet-filter rules of kube-proxy and the kubelet, and no others.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};

use super::Host;
use super::programs::{output_of, output_with_input};

/// kube-proxy picks a back end by itself, which need not be the host's default one.
const IPTABLES: [&str; 6] = [
    "iptables-nft",
    "ip6tables-nft",
    "iptables-legacy",
    "ip6tables-legacy",
    "iptables",
    "ip6tables",
];
/// What follows `KUBE-`. kube-router, for one, has chains that start so too.
const CHAINS: &str = "EXT- EXTERNAL-SERVICES FIREWALL FORWARD FW- IPTABLES-HINT IPVS- KUBELET-CANARY \
    LOAD-BALANCER MARK- NODE-PORT NODEPORTS POSTROUTING PROXY- SEP- SERVICES SOURCE-RANGES- SVC- SVL- XLB-";
const IPVS_INTERFACE: &str = "kube-ipvs0";

impl Host {
    pub async fn remove_network_rules(&self) -> Result<()> {
        if self.is_dry_run() {
            self.events.step("would remove the rules of kube-proxy and the kubelet");
            return Ok(());
        }
        let (has_iptables, has_nft) = (remove_chains(self).await?, remove_tables(self).await?);
        ensure!(has_iptables || has_nft, "this host has neither iptables nor nft");
        let of_ipvs =
            self.interface_addresses()?.into_iter().filter(|it| it.interface == IPVS_INTERFACE);
        let addresses: Vec<_> = of_ipvs.map(|it| it.address).collect();
        if !addresses.is_empty() {
            self.events.changes().note();
            remove_ipvs(&addresses).await?;
            self.events.note(
                "the IPVS services of node ports stay until a reboot; `ipvsadm -Ln` lists them",
            );
        }
        Ok(())
    }
}

/// Returns whether iptables is installed.
async fn remove_chains(host: &Host) -> Result<bool> {
    let mut is_installed = false;
    for program in IPTABLES {
        // The kernel may lack one back end.
        let Ok(Some(saved)) = output_of(&format!("{program}-save"), &[]).await else { continue };
        is_installed = true;
        let script = removal_script(&saved);
        if !script.is_empty() {
            host.events.changes().note();
            let restore = format!("{program}-restore");
            output_with_input(&restore, &["--noflush", "--wait"], script.as_bytes()).await?;
        }
    }
    Ok(is_installed)
}

/// Returns whether nft is installed.
async fn remove_tables(host: &Host) -> Result<bool> {
    let Some(tables) = output_of("nft", &["list", "tables"]).await? else { return Ok(false) };
    for table in tables.lines().filter(|line| line.ends_with(" kube-proxy")) {
        host.events.changes().note();
        output_of("nft", &[&["delete"], &Vec::from_iter(table.split(' '))[..]].concat()).await?;
    }
    Ok(true)
}

/// A load balancer may use IPVS too, so only the services at kube-proxy's `addresses` go.
async fn remove_ipvs(addresses: &[IpAddr]) -> Result<()> {
    let saved = output_of("ipvsadm", &["--save", "-n"]).await?;
    let saved = saved.context("kube-proxy used IPVS, and this host has no ipvsadm")?;
    for [protocol, service] in services_at(&saved, addresses) {
        output_of("ipvsadm", &["-D", protocol, service]).await?;
    }
    let sets = output_of("ipset", &["list", "-name"]).await?.unwrap_or_default();
    let is_of_kube_router =
        |set: &str| set.starts_with("KUBE-SRC-") || set.starts_with("KUBE-DST-");
    for set in sets.lines().filter(|set| set.starts_with("KUBE-") && !is_of_kube_router(set)) {
        output_of("ipset", &["destroy", set]).await?;
    }
    output_of("ip", &["link", "delete", IPVS_INTERFACE])
        .await?
        .context("this host has no ip")
        .map(drop)
}

/// Each one's protocol flag and address, from what `ipvsadm --save` prints.
fn services_at<'a>(saved: &'a str, addresses: &[IpAddr]) -> Vec<[&'a str; 2]> {
    let service = |line: &'a str| {
        let mut words = line.strip_prefix("-A ")?.split(' ');
        let (protocol, service) = (words.next()?, words.next()?);
        addresses.contains(&service.parse::<SocketAddr>().ok()?.ip()).then_some([protocol, service])
    };
    saved.lines().filter_map(service).collect()
}

/// For `iptables-restore --noflush`, from what `iptables-save` prints.
fn removal_script(saved: &str) -> String {
    let is_ours = |chain: &str| {
        chain
            .strip_prefix("KUBE-")
            .is_some_and(|rest| CHAINS.split(' ').any(|it| rest.starts_with(it)))
    };
    let mut script = String::new();
    for table in saved.split("\nCOMMIT") {
        let declared = table.lines().filter_map(|line| line.strip_prefix(':')?.split(' ').next());
        let chains: Vec<_> = declared.filter(|chain| is_ours(chain)).collect();
        let Some(name) = table.lines().find(|line| line.starts_with('*') && !chains.is_empty())
        else {
            continue;
        };
        script += &format!("{name}\n");
        // Declaring a chain empties it.
        script.extend(chains.iter().map(|chain| format!(":{chain} - [0:0]\n")));
        for rule in table.lines().filter_map(|line| line.strip_prefix("-A ")) {
            let target = rule.rsplit_once(" -j ").or(rule.rsplit_once(" -g "));
            if !is_ours(rule) && target.is_some_and(|(_, target)| is_ours(target)) {
                script += &format!("-D {rule}\n");
            }
        }
        script.extend(chains.iter().map(|chain| format!("-X {chain}\n")));
        script += "COMMIT\n";
    }
    script
}

#[cfg(test)]
mod tests {
    use super::{removal_script, services_at};

    #[test]
    fn a_load_balancers_ipvs_services_stay() {
        let saved = "-A -t 10.96.0.1:443 -s rr\n-a -t 10.96.0.1:443 -r 192.0.2.1:6443\n-A -t 192.0.2.9:6443 -s rr";
        assert_eq!(services_at(saved, &["10.96.0.1".parse().unwrap()]), [["-t", "10.96.0.1:443"]]);
    }

    #[test]
    fn only_our_chains_and_the_jumps_to_them_go() {
        let saved = "*raw\n:MINE - [0:0]\nCOMMIT\n# Completed\n*nat\n:OUTPUT ACCEPT [0:0]\n\
            :KUBE-SERVICES - [0:0]\n:KUBE-ROUTER-INPUT - [0:0]\n\
            -A OUTPUT -m comment --comment \"a b\" -j KUBE-SERVICES\n\
            -A OUTPUT -m comment --comment KUBE-SERVICES -j KUBE-ROUTER-INPUT\n\
            -A KUBE-SERVICES -j KUBE-SERVICES\nCOMMIT\n";
        let expected = "*nat\n:KUBE-SERVICES - [0:0]\n\
            -D OUTPUT -m comment --comment \"a b\" -j KUBE-SERVICES\n-X KUBE-SERVICES\nCOMMIT\n";
        assert_eq!(removal_script(saved), expected);
    }
}
