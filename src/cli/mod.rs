//! The command line. Each command turns flags and files into one validated configuration, and
//! hands it to a workflow or a lower layer.

mod abandon;
mod addon;
mod apply;
mod bundle;
mod certs;
mod command_line;
mod config;
mod configuration;
mod display;
mod doctor;
mod endpoint;
mod etcd;
mod flag;
mod flags;
mod global;
mod help;
mod hosts;
mod init;
mod join;
mod kubeconfig;
mod lease;
mod manuals;
mod node;
mod operation;
mod output;
mod phase_commands;
mod procedure;
mod reconfigure;
mod removed;
mod reset;
mod restart;
#[cfg(test)]
mod schemas;
mod secrets;
mod status;
mod token;
mod upgrade;
mod version;
mod virtual_ip;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap::Command;
use futures::future::{FutureExt, LocalBoxFuture, ready};

use crate::cluster::operation::Request;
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
        apply::command(),
        status::command(),
        reconfigure::command(),
        restart::command(),
        reset::command(),
        abandon::command(),
        node::command(),
        addon::command(),
        bundle::command(),
        etcd::command(),
        secrets::command(),
        endpoint::command(),
        operation::command(),
        doctor::command(),
        token::command(),
        kubeconfig::command(),
        certs::command().alias("certificates"),
        config::command(),
        lease::command(),
        virtual_ip::command(),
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
    start(invocation).await
}

/// Boxed, so that the stack never holds room for every command's future at once.
fn start(invocation: &Invocation) -> LocalBoxFuture<'_, Result<()>> {
    match invocation.arguments.words()[..] {
        ["init", ..] => init::run(invocation).boxed_local(),
        ["join", ..] => join::run(invocation).boxed_local(),
        ["upgrade", "plan"] => upgrade::plan::run(invocation).boxed_local(),
        ["upgrade", "diff"] => upgrade::diff::run(invocation).boxed_local(),
        ["upgrade", "apply", ..] => upgrade::apply::run(invocation).boxed_local(),
        ["upgrade", "node", ..] => upgrade::node::run(invocation).boxed_local(),
        ["apply"] => apply::run(invocation).boxed_local(),
        ["status"] => status::run(invocation).boxed_local(),
        ["addon", "list"] => addon::list(invocation).boxed_local(),
        ["bundle", "create"] => bundle::create::run(invocation).boxed_local(),
        ["bundle", "list"] => ready(bundle::list::run(invocation)).boxed_local(),
        ["bundle", "import"] => bundle::import::run(invocation).boxed_local(),
        ["bundle", "status"] => bundle::on_host::status(invocation).boxed_local(),
        ["bundle", "pin"] => bundle::on_host::set_pinned(invocation, true).boxed_local(),
        ["bundle", "unpin"] => bundle::on_host::set_pinned(invocation, false).boxed_local(),
        ["secrets", "encrypt"] => procedure::run(invocation, Request::Encrypt).boxed_local(),
        ["secrets", "rotate-key"] => procedure::run(invocation, Request::RotateKey).boxed_local(),
        ["secrets", "status"] => secrets::status(invocation).boxed_local(),
        ["endpoint", "change"] => endpoint::change(invocation).boxed_local(),
        ["operation", "begin", name] => operation::begin(invocation, name).boxed_local(),
        ["operation", "run"] => operation::run(invocation).boxed_local(),
        ["operation", name] => operation::steer(invocation, name).boxed_local(),
        ["certs", "rotate-ca"] => certs::rotate_ca::run(invocation).boxed_local(),
        ["certs", "approve-kubelets"] => certs::approve_kubelets::run(invocation).boxed_local(),
        ["node", "set-address"] => node::set_address::run(invocation).boxed_local(),
        ["lease", "hold"] => lease::hold(invocation).boxed_local(),
        ["virtual-ip", "check-api"] => virtual_ip::check_api(invocation).boxed_local(),
        ["virtual-ip", "check-free"] => virtual_ip::check_free(invocation).boxed_local(),
        ["node", "prepare", ..] => node::prepare::run(invocation).boxed_local(),
        ["node", "label"] => node::label::run(invocation).boxed_local(),
        ["reset", ..] => reset::run(invocation).boxed_local(),
        ["reconfigure"] => reconfigure::run(invocation).boxed_local(),
        ["restart"] => restart::run(invocation).boxed_local(),
        ["abandon"] => abandon::run(invocation).boxed_local(),
        ["node", "status"] => node::status::run(invocation).boxed_local(),
        ["node", "drain"] => node::drain::run(invocation).boxed_local(),
        ["node", "uncordon"] => node::uncordon::run(invocation).boxed_local(),
        ["node", "remove"] => node::remove::run(invocation).boxed_local(),
        ["etcd", "members"] => etcd::members::run(invocation).boxed_local(),
        ["etcd", "snapshot"] => etcd::snapshot::run(invocation).boxed_local(),
        ["etcd", "restore"] => etcd::restore::run(invocation).boxed_local(),
        ["doctor"] => doctor::run(invocation).boxed_local(),
        ["token", "create"] => token::create::run(invocation).boxed_local(),
        ["token", "list"] => token::list::run(invocation).boxed_local(),
        ["token", "delete"] => token::delete::run(invocation).boxed_local(),
        ["token", "generate"] => ready(token::generate::run(invocation)).boxed_local(),
        ["kubeconfig", "user"] => kubeconfig::user::run(invocation).boxed_local(),
        ["kubeconfig", "discovery"] => kubeconfig::discovery::run(invocation).boxed_local(),
        ["certs", "certificate-key"] => {
            ready(certs::certificate_key::run(invocation)).boxed_local()
        }
        ["certs", "check-expiration"] => certs::check_expiration::run(invocation).boxed_local(),
        ["certs", "generate-csr"] => certs::generate_csr::run(invocation).boxed_local(),
        ["certs", "renew", name] => certs::renew::run(invocation, name).boxed_local(),
        ["config", "print", name] => config::print::run(invocation, name).boxed_local(),
        ["config", "validate"] => ready(config::validate::run(invocation)).boxed_local(),
        ["config", "migrate"] => ready(config::migrate::run(invocation)).boxed_local(),
        ["config", "view"] => config::view::run(invocation).boxed_local(),
        ["config", "schema"] => ready(config::schema::run(invocation)).boxed_local(),
        ["config", "images", "list"] => config::images::list(invocation).boxed_local(),
        ["config", "images", "pull"] => config::images::pull(invocation).boxed_local(),
        ["version"] => version::run(invocation).boxed_local(),
        ["completion"] => ready(manuals::completion(invocation)).boxed_local(),
        ["manpages"] => ready(manuals::man_pages(invocation)).boxed_local(),
        ref other => ready(Err(anyhow!("no handler for `{}`", other.join(" ")))).boxed_local(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_tree_is_consistent() {
        super::root("kubestrap").debug_assert();
    }
}
