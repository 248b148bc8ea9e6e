//! The kubelet's unit, and the credentials that the kubelet keeps for itself.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::node_files::{live_document, read_flags};
use crate::config::ExtraArgs;
use crate::io::host::{FileMode, Host, paths};

pub const UNIT: &str = "kubelet";
pub const CURRENT_CERTIFICATE: &str = "kubelet-client-current.pem";
const LOG_LINES: usize = 1000;

pub async fn restart(host: &Host) -> Result<()> {
    host.restart_service(UNIT).await?;
    host.events().done("started the kubelet");
    Ok(())
}

pub async fn start_if_stopped(host: &Host) -> Result<()> {
    match host.service_state(UNIT).await? {
        Some(state) if !state.running => restart(host).await,
        _ => Ok(()),
    }
}

/// What the running kubelet has logged since `moment`. An earlier one's errors may be fixed.
pub async fn log_since(host: &Host, moment: Timestamp) -> Vec<String> {
    match host.service_state(UNIT).await {
        Ok(Some(state)) => host.service_log(&state, moment, LOG_LINES).await,
        _ => Vec::new(),
    }
}

/// Until it has listed its Node once, a kubelet stops no Pod, and so replaces none. Only its log
/// shows that. A log that says nothing of it is taken for a long-running kubelet's.
pub async fn awaits_first_sync(host: &Host) -> bool {
    const WAITING: &str = "Waiting for node sync before watching apiserver pods";
    let Ok(Some(state)) = host.service_state(UNIT).await else { return false };
    let last = host.last_log_match(&state, &format!("{WAITING}|Watching apiserver")).await;
    last.is_some_and(|line| line.contains(WAITING))
}

/// The link to the client certificate and key that the kubelet renews by itself.
pub fn client_certificate_path(args: &ExtraArgs) -> PathBuf {
    let directory =
        args.get("cert-dir").map_or(Path::new(paths::KUBELET).join("pki"), PathBuf::from);
    directory.join(CURRENT_CERTIFICATE)
}

/// [`client_certificate_path`], going by this node's flags.
pub fn own_certificate(host: &Host) -> Result<PathBuf> {
    Ok(client_certificate_path(&read_flags(host)?))
}

/// Only then does the kubelet keep, and prefer, a certificate of its own.
pub fn rotates_certificates(host: &Host) -> Result<bool> {
    let in_flags = read_flags(host)?.get("rotate-certificates").map(|value| value != "false");
    Ok(in_flags
        .unwrap_or(live_document(host)?.get("rotateCertificates").is_some_and(|it| it == true)))
}

/// Writes any file, and the kubelet's own certificate in the way that the kubelet needs.
pub fn write_credential(host: &Host, path: &Path, content: &[u8], mode: FileMode) -> Result<()> {
    match path.ends_with(CURRENT_CERTIFICATE) {
        true => install_certificate(host, path, content),
        false => host.write(path, content, mode).map(drop),
    }
}

/// As the kubelet does it: a dated file, and the link. It could not renew a plain file in that place.
fn install_certificate(host: &Host, link: &Path, certificate_and_key: &[u8]) -> Result<()> {
    let name = Timestamp::now().strftime("kubelet-client-%Y-%m-%d-%H-%M-%S.pem").to_string();
    let file = link.with_file_name(name);
    host.write(&file, certificate_and_key, FileMode::Private)?;
    host.link(link, &file)
}
