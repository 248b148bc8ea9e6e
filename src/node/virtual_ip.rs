//! The `virtual-ip` addon: keepalived holds `controlPlaneEndpoint`'s address on one control-plane
//! node whose API server is ready. The nodes find each other by multicast, so none needs a list of
//! the others.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::identity::{admin_kubeconfig, api_endpoint};
use crate::config::{ApiEndpoint, Endpoint};
use crate::etcd::Etcd;
use crate::io::host::{FileMode, Host, MULTI_USER};
use crate::io::kube::{Http, Trust};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

pub const UNIT: &str = "kubestrap-virtual-ip";
const UNIT_FILE_NAME: &str = "kubestrap-virtual-ip.service";
const SETTINGS: &str = "/etc/kubernetes/virtual-ip.conf";
/// Ends the line of the settings that has the address.
const ADDRESS_MARK: &str = " # controlPlaneEndpoint, port ";
const ADVERT_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_ADVERT_INTERVAL: Duration = Duration::from_millis(50);
/// A neighbour that holds the address accepts or refuses a connection well within this.
const CONNECTION_TIME: Duration = Duration::from_millis(300);
const ANSWER_TIME: Duration = Duration::from_millis(700);
/// The next node takes over within a second, and this one's check then has to pass again.
const LONGEST_HANDOVER: Duration = Duration::from_secs(5);
/// keepalived runs a script as root only from a path that no other user can write to.
const PROGRAM_DIRECTORIES: [&str; 4] =
    ["/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin"];

pub struct VirtualIp {
    endpoint: SocketAddr,
    /// While the endpoint changes, the other one that is held.
    other: Option<SocketAddr>,
    own_address: IpAddr,
    interface: String,
    kubestrap: PathBuf,
}

impl VirtualIp {
    /// Returns the interface on which this node could hold the address.
    pub fn check_place(host: &Host, endpoint: SocketAddr, own: &ApiEndpoint) -> Result<String> {
        let own_address = own.advertise_address;
        ensure!(
            own.bind_port == endpoint.port(),
            refuse(
                format!(
                    "the virtual IP has port {}, and this API server {}",
                    endpoint.port(),
                    own.bind_port
                ),
                "give both the same port"
            )
        );
        let own = host.interface_addresses()?.into_iter().find(|it| it.address == own_address);
        let interface = own.filter(|_| own_address != endpoint.ip()).ok_or_else(|| {
            let message = format!("the virtual IP needs the advertise address {own_address} to be another address of this host");
            refuse(message, "correct --apiserver-advertise-address")
        })?;
        Ok(interface.interface)
    }

    /// For this node, which the others reach at `own`. Fails if it cannot hold the address.
    pub fn plan(host: &Host, endpoint: SocketAddr, own: &ApiEndpoint) -> Result<Self> {
        let (own_address, interface) =
            (own.advertise_address, Self::check_place(host, endpoint, own)?);
        let kubestrap = std::env::current_exe().context("cannot tell where this program is")?;
        let is_installed =
            PROGRAM_DIRECTORIES.iter().any(|it| kubestrap == Path::new(it).join("kubestrap"));
        ensure!(
            is_installed || host.is_dry_run(),
            refuse(
                format!(
                    "keepalived has to run kubestrap, and will not run {}",
                    kubestrap.display()
                ),
                "install it as /usr/local/bin/kubestrap, and run that"
            )
        );
        ensure!(
            host.has_program("keepalived") || host.is_dry_run(),
            refuse(
                "the addon virtual-ip needs keepalived".to_owned(),
                "install that package, or run `kubestrap node prepare --control-plane --config FILE`"
            )
        );
        Ok(Self { endpoint, other: None, own_address, interface, kubestrap })
    }

    pub async fn install(&self, host: &Host) -> Result<()> {
        self.start(host, ADVERT_INTERVAL).await
    }

    /// The address that is in use stays where it is.
    pub async fn install_beside(self, host: &Host, other: SocketAddr) -> Result<()> {
        Self { other: Some(other), ..self }.reload(host).await
    }

    /// Whoever still has a connection to `old` is told at once that it is gone.
    pub async fn install_in_place_of(&self, host: &Host, old: Option<SocketAddr>) -> Result<()> {
        if let Some(old) = old.filter(|it| *it != self.endpoint && holds(host, *it)) {
            host.reset_connections(old).await?;
        }
        self.reload(host).await
    }

    async fn reload(&self, host: &Host) -> Result<()> {
        if !host.service_state(UNIT).await?.is_some_and(|it| it.running) {
            return self.install(host).await;
        }
        host.write(SETTINGS, self.settings(ADVERT_INTERVAL), FileMode::Private)?;
        host.reload_service(UNIT).await
    }

    /// keepalived listens for three intervals before it takes the address. On a new cluster's first
    /// node there is nobody to hear, so they are short until it has.
    pub async fn install_on_only_node(&self, host: &Host, limit: Duration) -> Result<()> {
        self.start(host, FIRST_ADVERT_INTERVAL).await?;
        // A request that is sent before the address is held would cost its whole limit.
        let started = Instant::now();
        let poll = async || {
            let is_time = holds(host, self.endpoint) || started.elapsed() > ADVERT_INTERVAL;
            Ok(PollResult::ready_if(is_time, "it does not hold the address"))
        };
        Wait::new(host.events(), "keepalived", limit).until_in_effect(poll).await?;
        await_answer(host, self.endpoint, limit).await?;
        host.write(SETTINGS, self.settings(ADVERT_INTERVAL), FileMode::Private)?;
        host.reload_service(UNIT).await
    }

    async fn start(&self, host: &Host, interval: Duration) -> Result<()> {
        let has_new_settings = host.write(SETTINGS, self.settings(interval), FileMode::Private)?;
        host.install_unit(UNIT_FILE_NAME, UNIT_FILE, MULTI_USER).await?;
        if has_new_settings || !host.service_state(UNIT).await?.is_some_and(|it| it.running) {
            host.restart_service(UNIT).await?;
            host.events().done(format!(
                "keepalived runs for {} on {}",
                self.endpoint.ip(),
                self.interface
            ));
        }
        Ok(())
    }

    /// `nopreempt` works only from the state BACKUP, and only with a script of no weight.
    fn settings(&self, interval: Duration) -> String {
        let seconds = interval.as_secs_f64();
        let Self { endpoint, other, own_address, interface, kubestrap } = self;
        // Two nodes differ in their address.
        let priority = 254 - last_byte(*own_address) % 254;
        let instance = |endpoint: &SocketAddr| {
            let (router_id, network, port) =
                (router_id(*endpoint), ipnet::IpNet::from(endpoint.ip()), endpoint.port());
            format!(
                "vrrp_instance kubestrap_{router_id} {{
    state BACKUP
    nopreempt
    interface {interface}
    virtual_router_id {router_id}
    priority {priority}
    advert_int {seconds}
    virtual_ipaddress {{
        {network}{ADDRESS_MARK}{port}
    }}
    track_script {{
        api_server
    }}
}}
"
            )
        };
        format!(
            "# Written by kubestrap, for the addon virtual-ip.
global_defs {{
    vrrp_version 3
    enable_script_security
    script_user root
    max_auto_priority -1
}}
vrrp_script api_server {{
    script \"{} virtual-ip check-api\"
    interval 1
    timeout 3
    fall 3
    rise 1
    weight 0
    init_fail
}}
{}",
            kubestrap.display(),
            String::from_iter([endpoint].into_iter().chain(other).map(instance)),
        )
    }
}

fn refuse(message: String, step: &str) -> Failure {
    Failure::new(Code::Preflight, message).next_step(step)
}

/// For two addresses that are held at the same time.
pub fn require_apart(endpoint: SocketAddr, other: Option<SocketAddr>) -> Result<(), Failure> {
    let Some(other) = other.filter(|it| router_id(*it) == router_id(endpoint)) else {
        return Ok(());
    };
    let message = format!(
        "keepalived would take {} and {} for one router, since they end alike",
        other.ip(),
        endpoint.ip()
    );
    Err(refuse(message, "choose an address with another last number"))
}

/// Two clusters on one network differ in their address.
fn router_id(endpoint: SocketAddr) -> u8 {
    last_byte(endpoint.ip()).max(1)
}

fn last_byte(address: IpAddr) -> u8 {
    match address {
        IpAddr::V4(address) => address.octets()[3],
        IpAddr::V6(address) => address.octets()[15],
    }
}

const UNIT_FILE: &str = "# Written by kubestrap, for the addon virtual-ip.
[Unit]
Description=The virtual IP of the Kubernetes API
Wants=network-online.target
After=network-online.target kubelet.service
StartLimitIntervalSec=0

[Service]
RuntimeDirectory=kubestrap-virtual-ip
ExecStart=keepalived --dont-fork --vrrp --use-file=/etc/kubernetes/virtual-ip.conf \\
    --pid=/run/kubestrap-virtual-ip/main.pid --vrrp_pid=/run/kubestrap-virtual-ip/vrrp.pid
ExecReload=kill -HUP $MAINPID
KillMode=mixed
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
";

/// The endpoint that this node's keepalived is set up for.
pub fn configured(host: &Host) -> Option<SocketAddr> {
    endpoint_in(&host.read_text(SETTINGS).ok()??)
}

fn endpoint_in(settings: &str) -> Option<SocketAddr> {
    let (network, port) = settings.lines().find_map(|line| line.split_once(ADDRESS_MARK))?;
    Some(SocketAddr::new(network.trim().parse::<ipnet::IpNet>().ok()?.addr(), port.parse().ok()?))
}

fn holds(host: &Host, endpoint: SocketAddr) -> bool {
    host.addresses().is_ok_and(|own| own.contains(&endpoint.ip()))
}

/// For a new cluster.
pub async fn require_free(host: &Host, endpoint: SocketAddr) -> Result<(), Failure> {
    if !host.is_answered(endpoint, CONNECTION_TIME).await {
        return Ok(());
    }
    Err(Failure::new(
        Code::Preflight,
        format!("something holds the virtual IP {} already", endpoint.ip()),
    )
    .next_step("choose an address that no machine has for controlPlaneEndpoint"))
}

/// keepalived's check. It asks this node's own address, since nobody may hold the virtual one yet.
pub async fn require_ready_api_server(host: &Host) -> Result<()> {
    let url = api_endpoint(host)?.context("this node has no API server")?.endpoint().url();
    let mut status = Http::direct(&url, Trust::Anyone)?.get("/readyz").await?.status;
    // Anonymous requests come first, so that an expired admin.conf does not cost the address.
    if [401, 403].contains(&status) {
        status = Http::for_kubeconfig(&admin_kubeconfig(host)?).await?.get("/readyz").await?.status;
    }
    ensure!(status == 200, "{url}/readyz answers {status}");
    Ok(())
}

pub async fn await_answer(host: &Host, endpoint: SocketAddr, limit: Duration) -> Result<()> {
    let http = Http::direct(&Endpoint::new(endpoint.ip(), endpoint.port()).url(), Trust::Anyone)?;
    let poll = async || {
        let answer = tokio::time::timeout(ANSWER_TIME, http.get("/livez")).await;
        Ok(PollResult::ready_if(matches!(answer, Ok(Ok(_))), "no API server answers there"))
    };
    Wait::new(host.events(), format!("the virtual IP {}", endpoint.ip()), limit)
        .next_step(format!("see `journalctl -u {UNIT}` on the control-plane nodes"))
        .until_in_effect(poll)
        .await
}

/// Before this node's API server stops. A keepalived that ends tells the others to take over at
/// once, and starts again as a backup, so a run that is killed here leaves nothing to undo.
pub async fn hand_over(host: &Host) {
    let Some(endpoint) = configured(host).filter(|it| holds(host, *it)) else { return };
    if matches!(Etcd::on_this_node(host), Ok(Some(etcd)) if etcd.addresses_of_others().is_empty()) {
        return;
    }
    let handover = async {
        host.restart_service(UNIT).await?;
        await_answer(host, endpoint, LONGEST_HANDOVER).await?;
        // A watch sends nothing, so its client would miss every change until its next ping, in 30 s.
        if holds(host, endpoint) { Ok(()) } else { host.reset_connections(endpoint).await }
    };
    match handover.await {
        Ok(()) => host.events().done(format!("handed the virtual IP {} over", endpoint.ip())),
        Err(error) => host.events().warn("virtual-ip-not-handed-over", format!("{error:#}")),
    }
}

/// The settings go last, since they name the address.
pub async fn remove(host: &Host) -> Result<()> {
    let Some(endpoint) = configured(host) else { return Ok(()) };
    host.stop_service(UNIT).await?;
    // A keepalived that was killed leaves it behind.
    host.remove_address(endpoint.ip()).await?;
    host.remove_units(&[UNIT_FILE_NAME], MULTI_USER).await?;
    host.remove(SETTINGS).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_name_the_endpoint_and_keep_to_keepaliveds_ranges() {
        for (endpoint, own, lines) in [
            (
                "192.0.2.100:6443",
                "192.0.2.10",
                ["192.0.2.100/32", "virtual_router_id 100\n", "priority 244\n"],
            ),
            (
                "[2001:db8::100]:443",
                "2001:db8::fe",
                ["2001:db8::100/128", "virtual_router_id 1\n", "priority 254\n"],
            ),
        ] {
            let (endpoint, own_address) = (endpoint.parse().unwrap(), own.parse().unwrap());
            let settings = VirtualIp {
                endpoint,
                other: None,
                own_address,
                interface: "eth0".into(),
                kubestrap: "/usr/bin/kubestrap".into(),
            }
            .settings(ADVERT_INTERVAL);
            assert!(lines.iter().all(|line| settings.contains(line)), "{settings}");
            assert_eq!(endpoint_in(&settings), Some(endpoint));
        }
    }
}
