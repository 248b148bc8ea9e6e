//! `operation`.

use anyhow::{Result, bail};
use clap::Command;

use super::Invocation;
use super::certs::rotate_ca::{self, ONLY};
use super::display::RESULT_FORMAT;
use super::endpoint::VIRTUAL_IP;
use super::flag::{self, Flag, group, operands};
use super::flags::DRY_RUN;
use super::help::Examples;
use super::phase_commands::whole_command;
use super::procedure;
use crate::cluster::operation::{Request, Stage};
use crate::fleet::through;
use crate::io::input;
use crate::node;
use crate::node::record::ChangeKind;
use crate::phases::operation::begin::{self, Begin};
use crate::phases::operation::progress;
use crate::phases::operation::run::{self, LocalNode, Run};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Session};

const INVENTORY: Flag = Flag::one(
    "config",
    "FILE",
    "The cluster's file, to do this on one of its control-plane hosts over SSH",
);
const ENDPOINT: Flag = Flag::one("endpoint", "ENDPOINT", "The new one, as host or host:port");
const INSTALL_PACKAGES: Flag =
    Flag::switch("install-packages", "Let the nodes install keepalived with apt or dnf");
const KEY_FILE: Flag = Flag::one(
    "key-file",
    "FILE",
    "For the stage keys: what `operation share-keys` has printed, or - for standard input",
);
const FALLBACK_SERVER: Flag = Flag::one(
    "fallback-server",
    "ENDPOINT",
    "For a worker: the API server to turn to if the one in kubelet.conf is not ready",
);
const SESSION: workflow::Command = workflow::Command::Change(ChangeKind::Stage);

pub fn command() -> Command {
    let stage = operands("STAGE", "The stage that the operation is at").required(true);
    let plain = |name, about: &str| flag::command(name, about, &[RESULT_FORMAT]);
    let from_afar = |name, about: &str| flag::command(name, about, &[INVENTORY, RESULT_FORMAT]);
    let members = [
        from_afar(
            "show",
            "Show the unfinished operation, its stage, and the nodes that have yet to do that",
        )
        .example("On a control-plane node", "operation show"),
        begin_command(),
        whole_command(
            "run",
            "Do this node's part in the present stage",
            &[FALLBACK_SERVER, KEY_FILE],
            &run::workflow(),
        )
        .arg(stage.clone())
        .example(
            "On each node that the stage is for, one control-plane node at a time",
            "operation run trust",
        ),
        plain("advance", "End the present stage, once all its nodes have done it")
            .arg(stage)
            .example("On a control-plane node", "operation advance trust"),
        plain("share-keys", "Upload the new keys sealed, and print the key that opens them")
            .example("On the node where the operation began", "operation share-keys"),
        from_afar("cancel", "Turn an operation back that no node relies on yet")
            .example("After a mistyped endpoint", "operation cancel"),
    ];
    group("operation", "See or run the single steps of a staged operation", members)
}

fn begin_command() -> Command {
    let member = |name, about: &str, flags: &[Flag], arguments: &str| {
        whole_command(name, about, &[flags, &[DRY_RUN]].concat(), &begin::workflow()).example(
            "On a control-plane node",
            format!("operation begin {name} {arguments}").trim_end(),
        )
    };
    let members = [
        member("encrypt", "Begin `secrets encrypt`", &[], ""),
        member("rotate-key", "Begin `secrets rotate-key`", &[], ""),
        member("rotate-ca", "Begin `certs rotate-ca`", &[ONLY], "--only ca"),
        member(
            "change-endpoint",
            "Begin `endpoint change`",
            &[INSTALL_PACKAGES, VIRTUAL_IP],
            "--endpoint api.example.com:6443",
        )
        .arg(clap::Arg::from(ENDPOINT).required(true)),
    ];
    group("begin", "Store an operation in the cluster, at its first stage", members)
}

pub async fn begin(invocation: &Invocation, name: &str) -> Result<()> {
    let (arguments, host) = (&invocation.arguments, invocation.host_or_dry_run()?);
    let request = match (name, arguments.parsed(ENDPOINT)?) {
        ("encrypt", _) => Request::Encrypt,
        ("rotate-key", _) => Request::RotateKey,
        ("rotate-ca", _) => rotate_ca::request(invocation)?,
        (_, Some(to)) => Request::ChangeEndpoint { to, virtual_ip: arguments.is_on(VIRTUAL_IP) },
        (_, None) => bail!(Failure::new(Code::Usage, "--endpoint is empty")),
    };
    node::require_control_plane(&host, "run this as root on one")?;
    let work = async |_: &Session| {
        let input = Begin {
            node: LocalNode::connect(&host, None).await?,
            request,
            installs_packages: arguments.is_on(INSTALL_PACKAGES),
        };
        begin::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, SESSION, None, work).await
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (host, stage, fallback) =
        (&invocation.host, stage(invocation)?, invocation.arguments.parsed(FALLBACK_SERVER)?);
    let text = invocation.arguments.text(KEY_FILE).map(input::read).transpose()?;
    let key = text.map(|it| String::from_utf8_lossy(&it).trim().parse()).transpose();
    let key = key.map_err(|error| Failure::new(Code::Usage, format!("--key-file: {error}")))?;
    let work = async |session: &Session| {
        let input = Run {
            node: LocalNode::connect(host, fallback.as_ref()).await?,
            stage,
            key,
            rollout: session.rollout.clone(),
        };
        run::workflow().run(&Context::new(host, input)).await
    };
    Session::run(host, SESSION, None, work).await
}

/// The commands that change nothing on this node.
pub async fn steer(invocation: &Invocation, name: &str) -> Result<()> {
    let (host, events) = (&invocation.host, &invocation.events);
    match name {
        "share-keys" => events.result(&progress::share_keys(host).await?),
        "advance" => events.result(&progress::advance(host, stage(invocation)?).await?),
        _ => events.result(&match procedure::file(invocation)? {
            Some(file) => {
                through::result_of(host, &file.inventory, &["operation", name], name == "cancel")
                    .await?
            }
            None if name == "cancel" => progress::cancel(host).await?,
            None => progress::show(host).await?,
        }),
    }
    Ok(())
}

fn stage(invocation: &Invocation) -> Result<Stage> {
    Ok(invocation.arguments.operands().concat().parse()?)
}
