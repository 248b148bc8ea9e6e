//! `join`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;
use serde_json::json;

use super::Invocation;
use super::flag::{Binding, Flag, bound_and, operands};
use super::flags::*;
use super::help::Examples;
use super::phase_commands::{PhasedCommand, named_phase};
use crate::config::{Kind, Sources};
use crate::io::host::paths;
use crate::phases::join;
use crate::phases::join::prepare::JoinState;
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Session};

const TOKEN: Flag = Flag::one(
    "token",
    "TOKEN",
    "The bootstrap token from `init` or `token create`. It serves as both --discovery-token and --tls-bootstrap-token",
);
const DISCOVERY_TOKEN: Flag = Flag::one(
    "discovery-token",
    "TOKEN",
    "The token with which this host verifies the cluster's public information",
);
const TLS_TOKEN: Flag = Flag::one(
    "tls-bootstrap-token",
    "TOKEN",
    "The token with which the kubelet asks for its certificate",
);
const CA_PINS: Flag = Flag::many(
    "discovery-token-ca-cert-hash",
    "sha256:HEX",
    "Join only a cluster whose CA has a public key with this hash",
);
const UNPINNED: Flag = Flag::switch(
    "discovery-token-unsafe-skip-ca-verification",
    "Trust whichever cluster knows the token, without a CA hash",
);
const DISCOVERY_FILE: Flag = Flag::one(
    "discovery-file",
    "FILE|URL",
    "Take the cluster's address and CA from this kubeconfig; `kubeconfig discovery` prints one",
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
    let endpoint_help = "The address of the cluster's API server; not needed with --discovery-file";
    PhasedCommand {
        path: "join",
        about: "Add this host to a cluster, as a worker or a control-plane node",
        flags: bound_and(BINDINGS, &[ADVERTISE_ADDRESS, BIND_PORT, CERTIFICATE_KEY, CONTROL_PLANE, TOKEN]),
        flags_of_phase,
        example_of_phase: |_| "--config join.yaml",
        operands: Some(operands("HOST:PORT", endpoint_help)),
    }
    .build(&join::workflow())
    .example(
        "Join as a worker. On a control-plane node, `kubestrap token create --print-join-command` prints this with the values filled in",
        "join 192.0.2.10:6443 --token $TOKEN --discovery-token-ca-cert-hash sha256:$HASH",
    )
    .example(
        "Join as a control-plane node, with the key that `init --upload-certs` printed",
        "join api.example.com:6443 --token $TOKEN --discovery-token-ca-cert-hash sha256:$HASH --control-plane --certificate-key $KEY",
    )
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
    let work = run_phases(invocation, sources, only);
    Session::run_unless_dry(&invocation.host, workflow::Command::Join, is_dry_run, async |_| {
        work.await
    })
    .await
}

async fn run_phases(
    invocation: &Invocation,
    mut sources: Sources,
    only: Option<String>,
) -> Result<()> {
    let reader = invocation.reader();
    let state = JoinState::of(&reader, only.is_some())?;
    let is_control_plane = settle_role(invocation, &mut sources, state.implies_control_plane)?;
    state.add_settings(&reader, &mut sources)?;
    let detected = if is_control_plane {
        let endpoint = sources.get(Kind::Join, "discovery.bootstrapToken.apiServerEndpoint");
        let ipv6 = endpoint.is_some_and(|endpoint| endpoint.starts_with('[')).then_some(true);
        invocation.detect_address(&mut sources, Kind::Join, ADDRESS_FIELD, ipv6)
    } else {
        Ok(())
    };
    let loaded = match state.has_credentials(&reader, is_control_plane) {
        true => sources.join_with_credentials()?,
        false => sources.join()?,
    };
    let config = loaded.accept(&invocation.events);
    // What is wrong with the file comes first, since it may be why an address had to be detected.
    detected?;

    let selection = join::workflow().select(only.as_deref(), &config.skip_phases)?;
    let host = invocation.host_to_change(
        config.dry_run,
        "KUBEADM_JOIN_DRYRUN_DIR",
        Path::new(paths::PKI),
    )?;
    let input = state.input(&host, config, &sources)?;
    join::workflow().run(&Context::with_selection(&host, selection, input)).await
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
