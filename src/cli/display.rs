//! Choosing how a run's events are shown.

use std::ffi::OsString;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::flag::{Arguments, Flag};
use super::flags::VERBOSITY;
use crate::report::error::{Code, Failure};
use crate::report::events::{Events, JsonSink, TerminalSink, TextSink};

pub const RESULT_FORMAT: Flag = Flag::one(
    "output",
    "FORMAT",
    "text or json. With json, the result goes to standard output, and progress to standard error as JSON lines [default: text]",
)
.short('o');

pub fn choose(arguments: &Arguments) -> Result<Events> {
    let verbose = arguments.parsed::<u32>(VERBOSITY)?.is_some_and(|level| level > 0);
    let words = arguments.words();
    match arguments.text(RESULT_FORMAT).filter(|_| is_workflow(&words)) {
        None | Some("text") => Ok(for_people(verbose)),
        Some("json") => Ok(Events::new(Rc::new(JsonSink::new(&words.join(" "), verbose)))),
        Some(other) => bail!(Failure::new(
            Code::Usage,
            format!("--output: {other:?} is neither text nor json")
        )),
    }
}

/// Until the command line is understood. A script that asked for JSON gets usage errors in it too.
pub fn provisional(names: &[OsString], rest: &[OsString]) -> Events {
    let [names, words] =
        [names, rest].map(|words| words.iter().filter_map(|it| it.to_str()).collect::<Vec<_>>());
    let wants_json = words.windows(2).any(|pair| matches!(pair, ["-o" | "--output", "json"]))
        || words.iter().any(|word| matches!(*word, "-ojson" | "-o=json" | "--output=json"));
    let wants_help = words.iter().any(|word| matches!(*word, "-h" | "--help" | "help"));
    match is_workflow(&names) && wants_json && !wants_help {
        true => Events::new(Rc::new(JsonSink::new(&names.join(" "), false))),
        false => for_people(false),
    }
}

/// Details come too fast for a line that is redrawn, so with them even a terminal gets plain lines.
fn for_people(verbose: bool) -> Events {
    match TerminalSink::detect().filter(|_| !verbose) {
        Some(terminal) => Events::new(Rc::new(terminal)),
        None => Events::new(Rc::new(TextSink::new(verbose))),
    }
}

/// The other commands' `--output` is for what they list.
fn is_workflow(words: &[&str]) -> bool {
    matches!(
        words,
        ["init" | "join" | "reset" | "reconfigure" | "doctor" | "etcd" | "node", ..]
            | ["restart" | "abandon" | "apply" | "status" | "lease" | "virtual-ip", ..]
            | ["addon" | "bundle" | "secrets" | "endpoint" | "operation", ..]
            | ["config", "validate", ..]
            | ["upgrade", "apply" | "node", ..]
            | ["certs" | "certificates", "renew" | "rotate-ca" | "approve-kubelets", ..]
    )
}
