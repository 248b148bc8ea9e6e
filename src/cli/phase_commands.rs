//! A workflow as a command: its phase list in the help, and a subcommand for each phase.

use std::fmt::Write;

use clap::{Arg, Command};

use super::display::RESULT_FORMAT;
use super::flag::{Arguments, Flag, command, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CONFIG, DRY_RUN, SKIP_PHASES};
use crate::config::{Kind, Sources};
use crate::phases;
use crate::workflow::{CommandInput, Phase, Workflow};

/// More than there are. Any beyond are checked when the phases are selected.
const MOST_SKIPPED: usize = 50;
const EVERY_PHASE: [Flag; 4] = [CONFIG, ALLOW_UNKNOWN_FIELDS, DRY_RUN, RESULT_FORMAT];

pub struct PhasedCommand {
    pub name: &'static str,
    pub about: &'static str,
    /// What the whole command takes.
    pub flags: Vec<Flag>,
    /// What one phase takes when it is run alone. A group's `all` takes what its members do.
    pub flags_of_phase: fn(&str) -> Vec<Flag>,
    pub operands: Option<Arg>,
}

impl PhasedCommand {
    pub fn build<Input: CommandInput>(&self, workflow: &Workflow<Input>) -> Command {
        let phases = workflow.phases.iter().map(|phase| self.phase_command(phase));
        self.runnable(self.name, self.about, [&self.flags[..], &[SKIP_PHASES]].concat())
            .after_help(phase_list(workflow))
            .subcommand(group("phase", format!("Run one phase of {} alone", self.name), phases))
    }

    fn phase_command<Input: CommandInput>(&self, phase: &Phase<Input>) -> Command {
        if phase.children.is_empty() {
            return self.runnable(phase.name, &phase.about, (self.flags_of_phase)(phase.name));
        }
        let flags_of =
            |child: &Phase<Input>| (self.flags_of_phase)(&format!("{}/{}", phase.name, child.name));
        let all = self.runnable(
            "all",
            "Run all of these, in order",
            phase.children.iter().flat_map(flags_of).collect(),
        );
        let members = phase
            .children
            .iter()
            .map(|child| self.runnable(child.name, &child.about, flags_of(child)));
        group(phase.name, &phase.about, [all].into_iter().chain(members))
    }

    fn runnable(&self, name: &'static str, about: &str, mut flags: Vec<Flag>) -> Command {
        flags.extend(EVERY_PHASE);
        // In `all`, a flag has an effect if it has one on any member.
        flags.sort_by_key(|flag| (flag.name, !flag.has_effect()));
        flags.dedup_by_key(|flag| flag.name);
        command(name, about, &flags).args(self.operands.clone())
    }
}

/// A workflow whose phases only make sense together, so that none can be run alone or skipped.
pub fn whole_command<Input: CommandInput>(
    name: &'static str,
    about: &str,
    flags: &[Flag],
    workflow: &Workflow<Input>,
) -> Command {
    command(name, about, flags).arg(RESULT_FORMAT).after_help(phase_list(workflow))
}

fn phase_list<Input: CommandInput>(workflow: &Workflow<Input>) -> String {
    let tree = workflow.tree();
    let label = |path: &str| {
        path.find('/').map_or(path.to_owned(), |slash| format!("  {}", &path[slash..]))
    };
    let width = tree.iter().map(|(path, _)| label(path).len()).max().unwrap_or(0);
    tree.iter().fold("Phases, in order:\n".to_owned(), |mut list, (path, phase)| {
        let _ = writeln!(list, "  {:width$}  {}", label(path), phase.about);
        list
    })
}

/// The configuration's types do not know the phases, so their names are checked here.
pub fn check_skipped_phases(sources: &mut Sources) {
    fn check<Input: CommandInput>(
        sources: &mut Sources,
        kind: Kind,
        list: &str,
        workflow: Workflow<Input>,
    ) {
        for field in (0..MOST_SKIPPED).map(|index| format!("{list}[{index}]")) {
            let Some(name) = sources.get(kind, &field) else { return };
            if let Err(unknown) = workflow.select(None, &[name]) {
                sources.refuse(kind, &field, unknown);
            }
        }
    }
    check(sources, Kind::Init, "skipPhases", phases::init::workflow());
    check(sources, Kind::Join, "skipPhases", phases::join::workflow());
    check(sources, Kind::Reset, "skipPhases", phases::reset::workflow());
    check(sources, Kind::Upgrade, "apply.skipPhases", phases::upgrade::apply_workflow());
    check(sources, Kind::Upgrade, "node.skipPhases", phases::upgrade::node_workflow());
}

/// The path of the phase or group that `<command> phase ...` names, if it was called that way.
pub fn named_phase(arguments: &Arguments) -> Option<String> {
    let words = arguments.words();
    let after = words.iter().position(|word| *word == "phase")? + 1;
    Some(words[after..].join("/").trim_end_matches("/all").to_owned())
}
