//! Where a component answers health checks.

use std::net::IpAddr;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::main_container;
use crate::config::release::Release;
use crate::config::{Duration, ExtraArgs};

const PORT_NAME: &str = "probe-port";
const PERIOD_SECONDS: i32 = 10;

pub struct Probes {
    /// `None` leaves it to the kubelet, which takes the node's address.
    pub host: Option<String>,
    pub port: u16,
    pub https: bool,
    pub liveness: &'static str,
    pub readiness: Option<&'static str>,
    pub startup: &'static str,
}

/// Where a component that binds to loopback by default listens, given its flags.
pub fn bound_host(args: &ExtraArgs) -> Option<String> {
    let address = args.get("bind-address").unwrap_or("127.0.0.1");
    let everywhere = address.parse().is_ok_and(|address: IpAddr| address.is_unspecified());
    (!everywhere && !address.is_empty()).then(|| address.to_owned())
}

pub fn secure_port(args: &ExtraArgs, default: u16) -> u16 {
    let port = args.get("secure-port").and_then(|port| port.parse().ok());
    port.filter(|port| *port != 0).unwrap_or(default)
}

impl Probes {
    pub fn add_to(&self, container: &mut Value, release: &Release, time_to_start: Duration) {
        let periods = time_to_start.to_std().as_secs_f64() / f64::from(PERIOD_SECONDS);
        container["livenessProbe"] = self.probe(self.liveness, 8, release);
        container["startupProbe"] =
            self.probe(self.startup, (periods.ceil() as i32).max(1), release);
        if let Some(path) = self.readiness {
            container["readinessProbe"] = self.probe(path, 3, release);
            container["readinessProbe"]["periodSeconds"] = 1.into();
            container["readinessProbe"]["initialDelaySeconds"] = Value::Null;
        }
        if release.named_probe_port {
            container["ports"] =
                json!([{"containerPort": self.port, "name": PORT_NAME, "protocol": "TCP"}]);
        }
    }

    fn probe(&self, path: &str, failure_threshold: i32, release: &Release) -> Value {
        let port = if release.named_probe_port { json!(PORT_NAME) } else { json!(self.port) };
        let scheme = if self.https { "HTTPS" } else { "HTTP" };
        json!({
            "httpGet": {"host": self.host, "path": path, "port": port, "scheme": scheme},
            "failureThreshold": failure_threshold,
            "initialDelaySeconds": 10,
            "periodSeconds": PERIOD_SECONDS,
            "timeoutSeconds": 15,
        })
    }
}

/// How long the kubelet lets the component take to start.
pub fn time_to_start(manifest: &Value) -> Option<Duration> {
    let failures = main_container(manifest)?["startupProbe"]["failureThreshold"].as_u64()?;
    let seconds = u32::try_from(failures).ok()?.checked_mul(PERIOD_SECONDS.unsigned_abs())?;
    Some(Duration::from_secs(seconds.into()))
}

/// The URL that tells the kubelet the component has started. Read from the manifest, so that it
/// follows patches.
pub fn health_url(manifest: &Value) -> Result<String> {
    let name = manifest["metadata"]["name"].as_str().unwrap_or("the Pod");
    let container = main_container(manifest).with_context(|| format!("{name} has no container"))?;
    let request = ["startupProbe", "livenessProbe", "readinessProbe"]
        .into_iter()
        .find_map(|probe| container[probe].get("httpGet"))
        .with_context(|| format!("the manifest of {name} has no HTTP probe"))?;
    let port = request["port"].as_u64().or_else(|| {
        let mut ports = container["ports"].as_array()?.iter();
        ports.find(|port| port["name"] == request["port"])?["containerPort"].as_u64()
    });
    let port =
        port.with_context(|| format!("the probe of {name} names a port it does not have"))?;
    let host = match request["host"].as_str().unwrap_or_default() {
        "" | "0.0.0.0" => "127.0.0.1".to_owned(),
        "::" => "[::1]".to_owned(),
        ipv6 if ipv6.contains(':') => format!("[{ipv6}]"),
        other => other.to_owned(),
    };
    let scheme = request["scheme"].as_str().unwrap_or("http").to_lowercase();
    let path = request["path"].as_str().unwrap_or_default().trim_start_matches('/');
    Ok(format!("{scheme}://{host}:{port}/{path}"))
}
