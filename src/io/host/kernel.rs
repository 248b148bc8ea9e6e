//! Settings of the running kernel, and addresses on its interfaces.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result};

use super::Host;
use super::programs::output_of;

impl Host {
    /// There the kernel is the machine's, and so are its modules and its swap.
    pub fn is_container(&self) -> bool {
        self.exists("/run/systemd/container")
    }

    pub async fn load_module(&self, name: &str) -> Result<()> {
        if self.exists(Path::new("/sys/module").join(name))
            || self.only_reports(format_args!("load the module {name}"))
        {
            return Ok(());
        }
        output_of("modprobe", &[name])
            .await?
            .context("there is no modprobe; install kmod")
            .map(drop)
    }

    /// `key` is a path below /proc/sys. `None` if this kernel lacks it.
    pub fn sysctl(&self, key: &str) -> Option<String> {
        Some(fs::read_to_string(Path::new("/proc/sys").join(key)).ok()?.trim().to_owned())
    }

    /// Passes over a key that this kernel lacks.
    pub fn set_sysctl(&self, key: &str, value: &str) -> Result<()> {
        if self.sysctl(key).is_none_or(|now| now == value)
            || self.only_reports(format_args!("set {key} to {value}"))
        {
            return Ok(());
        }
        fs::write(Path::new("/proc/sys").join(key), value)
            .with_context(|| format!("cannot set {key}"))
    }

    pub async fn turn_swap_off(&self) -> Result<()> {
        if self.swap_areas().is_empty() || self.only_reports(format_args!("turn swap off")) {
            return Ok(());
        }
        output_of("swapoff", &["--all"])
            .await?
            .context("there is no swapoff; install mount")
            .map(drop)
    }

    pub async fn remove_address(&self, address: IpAddr) -> Result<()> {
        for held in self.interface_addresses()?.into_iter().filter(|it| it.address == address) {
            if !self.only_reports(format_args!("take {address} off {}", held.interface)) {
                let network = ipnet::IpNet::from(address).to_string();
                let removed =
                    output_of("ip", &["address", "delete", &network, "dev", &held.interface]).await;
                removed?.context("there is no `ip`; install iproute2")?;
            }
        }
        Ok(())
    }

    /// Resets the connections to `endpoint`, whose address this host has just given up. A reset can
    /// only be sent from an address that the host has, so that returns to `lo` for the moment.
    pub async fn reset_connections(&self, endpoint: SocketAddr) -> Result<()> {
        if self.only_reports(format_args!("reset the connections to {endpoint}")) {
            return Ok(());
        }
        let network = ipnet::IpNet::from(endpoint.ip()).to_string();
        // Should we be killed here, it expires.
        output_of(
            "ip",
            &["address", "add", &network, "dev", "lo", "valid_lft", "3", "preferred_lft", "0"],
        )
        .await?;
        let reset = output_of(
            "ss",
            &["--kill", "--tcp", "state", "established", "src", &endpoint.to_string()],
        )
        .await;
        self.remove_address(endpoint.ip()).await?;
        reset?.context("there is no `ss`; install iproute2").map(drop)
    }

    /// Whether some machine answers at `address`, if only by refusing the connection.
    pub async fn is_answered(&self, address: SocketAddr, limit: std::time::Duration) -> bool {
        match tokio::time::timeout(limit, tokio::net::TcpStream::connect(address)).await {
            Ok(Ok(_)) => true,
            Ok(Err(error)) => error.kind() == std::io::ErrorKind::ConnectionRefused,
            Err(_) => false,
        }
    }
}
