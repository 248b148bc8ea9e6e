//! A workflow as a command: its phase list in the help, and a subcommand for each phase.

use clap::{Arg, Command};

use super::display::RESULT_FORMAT;
use super::flag::{Arguments, Flag, command, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CONFIG, DRY_RUN, SKIP_PHASES};
use super::help::{Examples, phase_list};
use crate::config::{Kind, Sources};
use crate::phases;
use crate::workflow::{CommandInput, Phase, Workflow};

/// More than there are. Any beyond are checked when the phases are selected.
const MOST_SKIPPED: usize = 50;
const EVERY_PHASE: [Flag; 4] = [CONFIG, ALLOW_UNKNOWN_FIELDS, DRY_RUN, RESULT_FORMAT];

pub struct PhasedCommand {
    /// The words that call it, such as `upgrade apply`.
    pub path: &'static str,
    pub about: &'static str,
    /// What the whole command takes.
    pub flags: Vec<Flag>,
    /// What one phase takes when it is run alone. A group's `all` takes what its members do.
    pub flags_of_phase: fn(&str) -> Vec<Flag>,
    /// What follows the name of a phase in its example.
    pub example_of_phase: fn(&str) -> &'static str,
    pub operands: Option<Arg>,
}

impl PhasedCommand {
    pub fn build<Input: CommandInput>(&self, workflow: &Workflow<Input>) -> Command {
        let phases = workflow.phases.iter().map(|phase| self.phase_command(phase));
        let name = self.path.rsplit(' ').next().unwrap_or(self.path);
        self.runnable(name, self.about, [&self.flags[..], &[SKIP_PHASES]].concat())
            .after_help(phase_list(workflow))
            .subcommand(group("phase", format!("Run a single phase of `{}`", self.path), phases))
    }

    fn phase_command<Input: CommandInput>(&self, phase: &Phase<Input>) -> Command {
        let name = phase.name;
        if phase.children.is_empty() {
            return self.single_phase(name, phase);
        }
        let path_of = |child: &Phase<Input>| format!("{name}/{}", child.name);
        let flags = phase.children.iter().flat_map(|child| (self.flags_of_phase)(&path_of(child)));
        let all = self
            .runnable("all", &format!("Run every `{name}` phase, in order"), flags.collect())
            .example(
                &format!("Run only the `{name}` phases"),
                &self.example(&format!("{name}/all")),
            );
        let members = phase.children.iter().map(|child| self.single_phase(&path_of(child), child));
        group(name, &phase.about, [all].into_iter().chain(members))
    }

    fn single_phase<Input: CommandInput>(&self, path: &str, phase: &Phase<Input>) -> Command {
        self.runnable(phase.name, &phase.about, (self.flags_of_phase)(path))
            .example(&format!("Run only the phase `{path}`"), &self.example(path))
    }

    fn example(&self, phase: &str) -> String {
        let (words, rest) = (phase.replace('/', " "), (self.example_of_phase)(phase));
        format!("{} phase {words} {rest}", self.path).trim_end().to_owned()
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
