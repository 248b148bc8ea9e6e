//! The units that have to start with the machine, or the node stays down after a reboot.

use anyhow::Result;

use crate::components::kubelet;
use crate::config::CriSocket;
use crate::io::host::Host;

/// Each runtime's usual socket, and its unit.
const RUNTIMES: [(&str, &str); 2] =
    [("/run/containerd/containerd.sock", "containerd"), ("/run/crio/crio.sock", "crio")];

pub fn units(socket: &CriSocket) -> impl Iterator<Item = &'static str> {
    let socket = socket.to_string();
    let runtime = RUNTIMES.into_iter().find(|(path, _)| socket.ends_with(path));
    runtime.map(|(_, unit)| unit).into_iter().chain([kubelet::UNIT])
}

pub async fn enable_units(host: &Host, socket: &CriSocket) -> Result<()> {
    let enabled = units(socket).map(|unit| host.enable_service(unit));
    futures::future::try_join_all(enabled).await.map(drop)
}
