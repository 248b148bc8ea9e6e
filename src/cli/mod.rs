//! The command line. Each command turns flags and files into one validated configuration, and
//! hands it to a workflow or a subject.

mod abandon;
mod certs;
mod command_line;
mod config;
mod configuration;
mod display;
mod doctor;
mod etcd;
mod flag;
mod flags;
mod global;
mod init;
mod join;
mod kubeconfig;
mod manuals;
mod migrate;
mod node;
mod output;
mod phase_commands;
mod reconfigure;
mod removed;
mod reset;
mod restart;
mod session;
mod table;
mod token;
mod upgrade;
mod version;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use crate::config::Problems;
use crate::io::host::Host;
use crate::report::error::{Code, Report};
use crate::report::events::{Event, Events};
use command_line::Parsed;
use flag::Arguments;

/// One run of the program.
struct Invocation {
    /// The name to use in commands that we print.
    program: &'static str,
    arguments: Arguments,
    events: Events,
    /// The real machine. Dry runs make a host of their own.
    host: Host,
}

fn root(program: &'static str) -> Command {
    let about = "Turns bare-metal Linux hosts into a Kubernetes cluster";
    let commands = [
        init::command(),
        join::command(),
        upgrade::command(),
        reconfigure::command(),
        restart::command(),
        reset::command(),
        abandon::command(),
        node::command(),
        etcd::command(),
        doctor::command(),
        token::command(),
        kubeconfig::command(),
        certs::command().alias("certificates"),
        config::command(),
        version::command(),
    ];
    flag::group(program, about, commands)
        .subcommands(manuals::commands())
        .bin_name(program)
        .version(env!("CARGO_PKG_VERSION"))
        .max_term_width(120)
        .args(global::arguments())
}

/// Runs the command and returns the exit status.
pub async fn run(mut words: impl Iterator<Item = OsString>) -> u8 {
    crate::io::tls::install_provider();
    let called_as = words.next().unwrap_or_default();
    let program = if Path::new(&called_as).ends_with("kubeadm") { "kubeadm" } else { "kubestrap" };
    let root = root(program);
    let (names, rest) = command_line::split(&root, words.collect());
    let mut events = display::provisional(&names, &rest);
    let outcome = async {
        match command_line::parse(root, (names, rest))? {
            Parsed::Text(text) => events.output(text),
            Parsed::Command(arguments) => {
                events = display::choose(&arguments)?;
                for (name, value) in crate::io::kube::proxy_environment() {
                    events.learn_secrets(&serde_json::json!({"name": name, "value": value}));
                }
                let host = Host::new(&events);
                dispatch(&Invocation { program, arguments, events: events.clone(), host }).await?;
            }
        }
        anyhow::Ok(())
    };
    let failure = outcome.await.err().map(|error| {
        let mut report = Report::at_exit(&error, events.changes().is_work_begun());
        if error.is::<Problems>() {
            (report.code, report.cause) = (Code::InvalidConfiguration, Code::InvalidConfiguration);
        }
        report
    });
    let status = failure.as_ref().map_or(0, |report| report.code.exit_status());
    events.emit(Event::Ended { failure, has_changed: events.changes().has_any() });
    status.max(events.has_lost_output().into())
}

async fn dispatch(invocation: &Invocation) -> Result<()> {
    if let Some(directory) = invocation.arguments.path(global::ROOTFS) {
        crate::io::host::change_root(&directory)?;
    }
    for name in &invocation.arguments.without_effect {
        let command = invocation.arguments.words.join(" ");
        invocation.events.warn("flag-not-used", format!("--{name} has no effect on `{command}`"));
    }
    match invocation.arguments.words()[..] {
        ["init", ..] => init::run(invocation).await,
        ["join", ..] => join::run(invocation).await,
        ["upgrade", verb, ..] => upgrade::run(invocation, verb).await,
        ["reset", ..] => reset::run(invocation).await,
        ["reconfigure"] => reconfigure::run(invocation).await,
        ["restart"] => restart::run(invocation).await,
        ["abandon"] => abandon::run(invocation).await,
        ["node", "drain"] => node::drain(invocation).await,
        ["node", "uncordon"] => node::uncordon(invocation).await,
        ["node", "remove"] => node::remove(invocation).await,
        ["etcd", verb] => etcd::run(invocation, verb).await,
        ["doctor"] => doctor::run(invocation).await,
        ["token", verb] => token::run(invocation, verb).await,
        ["kubeconfig", "user"] => kubeconfig::user(invocation).await,
        ["kubeconfig", "discovery"] => kubeconfig::discovery(invocation).await,
        ["certs", ref rest @ ..] => certs::run(invocation, rest).await,
        ["config", ref rest @ ..] => config::run(invocation, rest).await,
        ["version"] => version::run(invocation).await,
        ["completion"] => manuals::completion(invocation),
        ["manpages"] => manuals::man_pages(invocation),
        ["reference"] => manuals::reference(invocation),
        ref other => bail!("no handler for `{}`", other.join(" ")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_tree_is_consistent() {
        super::root("kubestrap").debug_assert();
    }
}
