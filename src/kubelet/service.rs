//! The kubelet's unit, and the credentials that the kubelet keeps for itself.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use crate::config::ExtraArgs;
use crate::host::{Host, paths};

pub const UNIT: &str = "kubelet";
const LOG_LINES: usize = 1000;

pub async fn restart(host: &Host) -> Result<()> {
    host.restart_service(UNIT).await?;
    if !host.is_dry_run() {
        host.events().step("started the kubelet");
    }
    Ok(())
}

pub async fn start_if_stopped(host: &Host) -> Result<()> {
    match host.service_state(UNIT).await? {
        Some(state) if !state.running => restart(host).await,
        _ => Ok(()),
    }
}

/// What the running kubelet has logged since `moment`. An earlier one's complaints may be mended.
pub async fn log_since(host: &Host, moment: Timestamp) -> Vec<String> {
    match host.service_state(UNIT).await {
        Ok(Some(state)) => host.service_log(&state, moment, LOG_LINES).await,
        _ => Vec::new(),
    }
}

/// The link to the client certificate and key that the kubelet renews by itself.
pub fn client_certificate_path(args: &ExtraArgs) -> PathBuf {
    let folder = args.get("cert-dir").map_or(Path::new(paths::KUBELET).join("pki"), PathBuf::from);
    folder.join("kubelet-client-current.pem")
}
