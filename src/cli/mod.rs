//! The command line. Each command turns flags and files into one validated configuration, and
//! hands it to a workflow or a lower layer.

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
mod help;
mod hosts;
mod init;
mod join;
mod kubeconfig;
mod manuals;
mod node;
mod output;
mod phase_commands;
mod reconfigure;
mod removed;
mod reset;
mod restart;
#[cfg(test)]
mod schemas;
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
use crate::report::table::WIDTH;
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
        .max_term_width(WIDTH)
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
        ["upgrade", "plan"] => upgrade::plan::run(invocation).await,
        ["upgrade", "diff"] => upgrade::diff::run(invocation).await,
        ["upgrade", "apply", ..] => upgrade::apply::run(invocation).await,
        ["upgrade", "node", ..] => upgrade::node::run(invocation).await,
        ["reset", ..] => reset::run(invocation).await,
        ["reconfigure"] => reconfigure::run(invocation).await,
        ["restart"] => restart::run(invocation).await,
        ["abandon"] => abandon::run(invocation).await,
        ["node", "status"] => node::status::run(invocation).await,
        ["node", "drain"] => node::drain::run(invocation).await,
        ["node", "uncordon"] => node::uncordon::run(invocation).await,
        ["node", "remove"] => node::remove::run(invocation).await,
        ["etcd", "members"] => etcd::members::run(invocation).await,
        ["etcd", "snapshot"] => etcd::snapshot::run(invocation).await,
        ["etcd", "restore"] => etcd::restore::run(invocation).await,
        ["doctor"] => doctor::run(invocation).await,
        ["token", "create"] => token::create::run(invocation).await,
        ["token", "list"] => token::list::run(invocation).await,
        ["token", "delete"] => token::delete::run(invocation).await,
        ["token", "generate"] => token::generate::run(invocation),
        ["kubeconfig", "user"] => kubeconfig::user::run(invocation).await,
        ["kubeconfig", "discovery"] => kubeconfig::discovery::run(invocation).await,
        ["certs", "certificate-key"] => certs::certificate_key::run(invocation),
        ["certs", "check-expiration"] => certs::check_expiration::run(invocation).await,
        ["certs", "generate-csr"] => certs::generate_csr::run(invocation).await,
        ["certs", "renew", name] => certs::renew::run(invocation, name).await,
        ["config", "print", name] => config::print::run(invocation, name).await,
        ["config", "validate"] => config::validate::run(invocation),
        ["config", "migrate"] => config::migrate::run(invocation),
        ["config", "view"] => config::view::run(invocation).await,
        ["config", "schema"] => config::schema::run(invocation),
        ["config", "images", "list"] => config::images::list(invocation).await,
        ["config", "images", "pull"] => config::images::pull(invocation).await,
        ["version"] => version::run(invocation).await,
        ["completion"] => manuals::completion(invocation),
        ["manpages"] => manuals::man_pages(invocation),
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
