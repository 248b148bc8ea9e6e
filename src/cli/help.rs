//! The parts of the help that clap does not lay out: examples, phase lists and long usage lines.

use clap::Command;
use textwrap::{Options, WordSplitter};

use crate::report::table::WIDTH;
use crate::workflow::{CommandInput, Workflow};

const HEADING: &str = "Examples:\n";
const CONTINUATION: &str = " \\\n    ";

pub trait Examples {
    /// Adds an example to the end of the help. `line` is what follows the program's name.
    fn example(self, purpose: &str, line: &str) -> Self;
}

impl Examples for Command {
    fn example(self, purpose: &str, line: &str) -> Self {
        let purpose = fill(purpose, "  # ", "  # ");
        with_example(self, &format!("{purpose}\n{}", fold(&format!("  kubestrap {line}"))))
    }
}

/// `example` is laid out already, as [`examples`] returns it.
pub fn with_example(command: Command, example: &str) -> Command {
    let text = match command.get_after_help() {
        None => format!("{HEADING}{example}"),
        Some(phases) if examples(&command).is_empty() => format!("{phases}\n\n{HEADING}{example}"),
        Some(earlier) => format!("{earlier}\n\n{example}"),
    };
    command.after_help(text)
}

/// Each is a comment and a command.
pub fn examples(command: &Command) -> Vec<String> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let Some((_, examples)) = text.split_once(HEADING) else { return Vec::new() };
    examples.split("\n\n").map(String::from).collect()
}

/// A long command gets a line for each flag, in a way that a shell still reads.
fn fold(line: &str) -> String {
    if line.len() <= WIDTH {
        line.to_owned()
    } else {
        line.replace(" --", &format!("{CONTINUATION}--"))
    }
}

pub fn phase_list<Input: CommandInput>(workflow: &Workflow<Input>) -> String {
    const WIDEST_LABEL: usize = 26;
    let tree = workflow.tree();
    let label = |path: &str| match path.split_once('/') {
        Some((_, member)) => format!("    /{member}  "),
        None => format!("  {path}  "),
    };
    let widths = tree.iter().map(|(path, _)| label(path).len());
    let width = widths.filter(|width| *width <= WIDEST_LABEL).max().unwrap_or(WIDEST_LABEL);
    let indent = " ".repeat(width);
    let mut lines = vec!["Phases, in order:".to_owned()];
    for (path, phase) in &tree {
        let label = label(path);
        if label.len() > width {
            lines.extend([label.trim_end().to_owned(), fill(&phase.about, &indent, &indent)]);
        } else {
            lines.push(fill(&phase.about, &format!("{label:width$}"), &indent));
        }
    }
    lines.join("\n")
}

/// clap wraps every line of a help but the usage.
pub fn wrap_usage(help: &str) -> String {
    let wrap = |line: &str| match line.starts_with("Usage: ") {
        true => fill(line, "", "         "),
        false => line.to_owned(),
    };
    help.split('\n').map(wrap).collect::<Vec<_>>().join("\n")
}

fn fill(text: &str, first_indent: &str, indent: &str) -> String {
    let options = Options::new(WIDTH)
        .initial_indent(first_indent)
        .subsequent_indent(indent)
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(text, options)
}
