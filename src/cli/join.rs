//! `join`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;
use serde_json::json;

use super::Invocation;
use super::configuration::Binding;
use super::flag::{Flag, operands};
use super::flags::*;
use super::phase_commands::{PhasedCommand, named_phase};
use crate::components::patches::Patches;
use crate::config::{Kind, Sources};
use crate::io::host::paths;
use crate::node;
use crate::node::record::Record;
use crate::node::settings;
use crate::phases::Stage;
use crate::phases::join::{self, Join};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context};

const TOKEN: Flag =
    Flag::one("token", "TOKEN", "The token for both discovery and the TLS bootstrap");
const DISCOVERY_TOKEN: Flag =
    Flag::one("discovery-token", "TOKEN", "The token that proves cluster-info genuine");
const TLS_TOKEN: Flag = Flag::one(
    "tls-bootstrap-token",
    "TOKEN",
    "The token with which the kubelet asks for its certificate",
);
const CA_PINS: Flag = Flag::many(
    "discovery-token-ca-cert-hash",
    "sha256:HEX",
    "The hash of the public key of the cluster's CA",
);
const UNPINNED: Flag = Flag::switch(
    "discovery-token-unsafe-skip-ca-verification",
    "Trust whichever cluster knows the token, without a CA hash",
);
const DISCOVERY_FILE: Flag = Flag::one(
    "discovery-file",
    "FILE|URL",
    "A kubeconfig that names the cluster, instead of token discovery",
);

const CONTROL_PLANE: Flag =
    Flag::switch("control-plane", "Join as a control-plane node, not as a worker");

const DISCOVERY_FLAGS: [Flag; 6] =
    [TOKEN, DISCOVERY_TOKEN, TLS_TOKEN, CA_PINS, UNPINNED, DISCOVERY_FILE];

const BINDINGS: &[Binding] = &[
    (CA_PINS, Kind::Join, "discovery.bootstrapToken.caCertHashes"),
    (CRI_SOCKET, Kind::Join, "nodeRegistration.criSocket"),
    (DISCOVERY_FILE, Kind::Join, "discovery.file.kubeConfigPath"),
    (DISCOVERY_TOKEN, Kind::Join, "discovery.bootstrapToken.token"),
    (DRY_RUN, Kind::Join, "dryRun"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Join, "nodeRegistration.ignorePreflightErrors"),
    (NODE_IP, Kind::Join, "nodeRegistration.kubeletExtraArgs"),
    (NODE_NAME, Kind::Join, "nodeRegistration.name"),
    (PATCHES, Kind::Join, "patches.directory"),
    (SKIP_PHASES, Kind::Join, "skipPhases"),
    (TLS_TOKEN, Kind::Join, "discovery.tlsBootstrapToken"),
    (UNPINNED, Kind::Join, "discovery.bootstrapToken.unsafeSkipCAVerification"),
];

/// Setting any of these fields would make a worker a control-plane node, so they come after the role.
const ROLE_BINDINGS: [(Flag, &str); 3] = [
    (ADVERTISE_ADDRESS, ADDRESS_FIELD),
    (BIND_PORT, "controlPlane.localAPIEndpoint.bindPort"),
    (CERTIFICATE_KEY, "controlPlane.certificateKey"),
];
const ADDRESS_FIELD: &str = "controlPlane.localAPIEndpoint.advertiseAddress";

pub fn command() -> Command {
    PhasedCommand {
        name: "join",
        about: "Add this host to a cluster",
        flags: BINDINGS
            .iter()
            .map(|binding| binding.0)
            .chain(ROLE_BINDINGS.map(|binding| binding.0))
            .chain([CONTROL_PLANE, TOKEN])
            .collect(),
        flags_of_phase,
        operands: Some(operands("HOST:PORT", "The cluster's API server, for token discovery")),
    }
    .build(&join::workflow())
}

fn flags_of_phase(path: &str) -> Vec<Flag> {
    let own: &[Flag] = match path {
        "preflight" => &[
            CRI_SOCKET,
            IGNORE_PREFLIGHT_ERRORS,
            NODE_IP,
            PATCHES,
            ADVERTISE_ADDRESS,
            BIND_PORT,
            CERTIFICATE_KEY,
        ],
        "control-plane-prepare/download-certs" => &[CERTIFICATE_KEY],
        "control-plane-prepare/certs" => &[ADVERTISE_ADDRESS],
        "control-plane-prepare/kubeconfig" => {
            &[ADVERTISE_ADDRESS, BIND_PORT, CERTIFICATE_KEY.without_effect()]
        }
        "control-plane-prepare/control-plane" => &[ADVERTISE_ADDRESS, BIND_PORT, PATCHES],
        "check-etcd" | "etcd-join" | "control-plane-join/etcd" => {
            &[ADVERTISE_ADDRESS, CRI_SOCKET, PATCHES]
        }
        "kubelet-start" => &[CRI_SOCKET, NODE_IP, PATCHES],
        "control-plane-join/mark-control-plane" => &[],
        _ => &[CRI_SOCKET],
    };
    [&DISCOVERY_FLAGS, own, &[NODE_NAME, CONTROL_PLANE]].concat()
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let only = named_phase(&invocation.arguments);
    let mut sources = invocation.sources(BINDINGS)?;
    add_endpoint_and_token(invocation, &mut sources);
    let is_dry_run = invocation.is_dry_run(&sources, Kind::Join);
    invocation
        .in_session(workflow::Command::Join, is_dry_run, run_phases(invocation, sources, only))
        .await
}

async fn run_phases(
    invocation: &Invocation,
    mut sources: Sources,
    only: Option<String>,
) -> Result<()> {
    let reader = invocation.reader();
    let stage = Stage::of_join(&reader)?;
    // Some of kubeadm's phases have no --control-plane, so there the node's files tell the role.
    let implied = only.is_some() && node::is_control_plane(&reader);
    let is_control_plane = settle_role(invocation, &mut sources, implied)?;
    if only.is_some() || stage == Stage::Finished {
        settings::add_api_endpoint(
            &mut sources,
            &reader,
            Kind::Join,
            "controlPlane.localAPIEndpoint",
        )?;
        settings::add_kubelet_args(&mut sources, &reader, Kind::Join)?;
        settings::add_registration(&mut sources, &reader, Kind::Join)?;
    }
    settings::detect_registration(&mut sources, &invocation.host, Kind::Join)?;
    let detected = if is_control_plane {
        let endpoint = sources.get(Kind::Join, "discovery.bootstrapToken.apiServerEndpoint");
        let ipv6 = endpoint.is_some_and(|endpoint| endpoint.starts_with('[')).then_some(true);
        invocation.detect_address(&mut sources, Kind::Join, ADDRESS_FIELD, ipv6)
    } else {
        Ok(())
    };
    let has_credentials = is_control_plane && reader.exists(paths::ADMIN_KUBECONFIG)
        || only.is_some() && node::has_joined(&reader);
    let config = invocation.accept(if has_credentials {
        sources.join_with_credentials()
    } else {
        sources.join()
    })?;
    // What is wrong with the file comes first, since it may be why an address had to be detected.
    detected?;

    let selection = join::workflow().select(only.as_deref(), &config.skip_phases)?;
    let host = invocation.host_to_change(
        config.dry_run,
        "KUBEADM_JOIN_DRYRUN_DIR",
        Path::new(paths::PKI),
    )?;
    let patches = match &config.patches.directory {
        None if only.is_some() || stage == Stage::Finished => Record::load(&host)?.patches,
        directory => Patches::load(&host, directory.as_deref())?,
    };
    let timeout_was_set = sources.get(Kind::Join, "timeouts.discovery").is_some();
    join::workflow()
        .run(&Context::new(host, selection, Join::new(config, stage, patches, timeout_was_set)))
        .await
}

/// Returns whether this is to be a control-plane node.
fn settle_role(invocation: &Invocation, sources: &mut Sources, implied: bool) -> Result<bool> {
    const SECTION: &str = "controlPlane";
    let in_file = sources.get(Kind::Join, SECTION).is_some();
    let is_control_plane = invocation.arguments.switch(CONTROL_PLANE).unwrap_or(in_file || implied);
    if is_control_plane {
        sources.flag(Kind::Join, SECTION, &CONTROL_PLANE.long(), json!({}));
    } else if in_file {
        bail!(
            Failure::new(Code::Usage, "--control-plane=false contradicts the file's controlPlane")
                .next_step("take one of them out")
        );
    }
    for (flag, field) in ROLE_BINDINGS {
        let (Some(value), name) = (invocation.arguments.text(flag), flag.long()) else { continue };
        if is_control_plane {
            sources.flag(Kind::Join, field, &name, value);
        } else if flag == CERTIFICATE_KEY {
            let message =
                format!("{name} is for a control-plane node, but this one would join as a worker");
            bail!(
                Failure::new(Code::Usage, message)
                    .next_step("add --control-plane, or leave the key out")
            );
        } else {
            let message = format!("{name} does nothing on a worker; --node-ip sets its address");
            invocation.events.warn("flag-not-used", message);
        }
    }
    Ok(is_control_plane)
}

/// `--token` stands for whichever of the two tokens has no flag of its own.
fn add_endpoint_and_token(invocation: &Invocation, sources: &mut Sources) {
    let arguments = &invocation.arguments;
    if let Some(endpoint) = arguments.operands().pop() {
        sources.flag(
            Kind::Join,
            "discovery.bootstrapToken.apiServerEndpoint",
            "the HOST:PORT argument",
            endpoint,
        );
    }
    let Some(token) = arguments.text(TOKEN) else { return };
    if arguments.text(DISCOVERY_TOKEN).is_none()
        && sources.get(Kind::Join, "discovery.file").is_none()
    {
        sources.flag(Kind::Join, "discovery.bootstrapToken.token", &TOKEN.long(), token);
    }
    if arguments.text(TLS_TOKEN).is_none() {
        sources.flag(Kind::Join, "discovery.tlsBootstrapToken", &TOKEN.long(), token);
    }
}
