//! Fits messages to a terminal's width. Whatever a reader may copy stays in one piece.

use std::time::Duration;

use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

/// What a message's further lines start with, as in plain output.
const INDENT: &str = "  ";
/// Text in a narrower column would have a word on each line.
const NARROWEST_COLUMN: usize = 24;

/// Wraps each line of prose, with a hanging indent.
pub fn wrap(message: &str, width: usize) -> String {
    let mut lines = Vec::new();
    for line in message.lines() {
        let text = line.trim_start_matches(' ');
        let margin = &line[..line.len() - text.len()];
        if is_verbatim(margin, text) {
            lines.push(line.to_owned());
            continue;
        }
        let hanging = format!("{margin}{INDENT}");
        let options = options(width).initial_indent(margin).subsequent_indent(&hanging);
        lines.extend(textwrap::wrap(text, options).into_iter().map(String::from));
    }
    lines.join("\n")
}

/// Quoted logs, differences, and what a message sets off by a further indent: commands, paths and
/// YAML. A list of `place: problem` is set off too, but is prose.
fn is_verbatim(margin: &str, text: &str) -> bool {
    let names_a_place = text.split(' ').next().is_some_and(|word| word.ends_with(':'));
    let is_set_off = margin.len() > INDENT.len() && !names_a_place;
    let is_difference = !margin.is_empty() && text.contains(" -> ");
    is_set_off || is_difference || text.starts_with("| ")
}

fn options<'a>(width: usize) -> Options<'a> {
    Options::new(width)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit)
        .break_words(false)
}

/// What stands between backticks or double quotes counts as one word.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut open_quote = None;
    let ends_word = move |letter: char| {
        if open_quote == Some(letter) {
            open_quote = None;
        } else if open_quote.is_none() && matches!(letter, '`' | '"') {
            open_quote = Some(letter);
        }
        letter == ' ' && open_quote.is_none()
    };
    Box::new(line.split_inclusive(ends_word).map(Word::from))
}

pub fn seconds(time: Duration) -> String {
    format!("{:5.1}s", time.as_secs_f64())
}

/// The room for a phase's name. Only a wide terminal can spare enough for the long ones.
pub fn name_width(width: usize) -> usize {
    if width >= 120 { 36 } else { 22 }
}

/// A mark, the time, the phase and its step, in columns. The step starts below a name that is too long.
pub fn phase_line(mark: &str, time: Duration, phase: &str, step: &str, width: usize) -> String {
    let start = format!("{mark} {} ", seconds(time));
    let column = display_width(&start) + name_width(width) + 1;
    let room = width.saturating_sub(column).max(NARROWEST_COLUMN);
    let (first, further) = step.split_once('\n').unwrap_or((step, ""));

    let mut lines = vec![format!("{start}{phase}")];
    for (index, piece) in textwrap::wrap(first, options(room)).iter().enumerate() {
        // A long path moves to the left, since it may not be broken.
        let margin = column.min(width.saturating_sub(display_width(piece)));
        let taken = display_width(&lines[0]);
        if index == 0 && margin == column && taken < column {
            lines[0] += &format!("{}{piece}", " ".repeat(column - taken));
        } else {
            lines.push(format!("{}{piece}", " ".repeat(margin)));
        }
    }
    lines.push(wrap(further, width));
    lines.join("\n").trim_end().to_owned()
}

/// The lines below a live phase: one for each of the first hosts, cut to `width`.
pub fn host_lines(hosts: &std::collections::BTreeMap<String, String>, width: usize) -> String {
    const MOST_HOSTS: usize = 12;
    let room = hosts.keys().take(MOST_HOSTS).map(String::len).max().unwrap_or_default();
    let mut text = String::new();
    for (host, message) in hosts.iter().take(MOST_HOSTS) {
        let line = format!("    {host:room$}  {}", message.lines().next().unwrap_or_default());
        text += &format!("\n{}", console::truncate_str(&line, width, "…"));
    }
    if hosts.len() > MOST_HOSTS {
        text += &format!("\n    and {} more", hosts.len() - MOST_HOSTS);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_wraps_between_words_with_a_hanging_indent() {
        assert_eq!(
            wrap(
                "note: the kube-proxy addon is gone\n  - one item of a list\n    f:3: is not valid",
                20
            ),
            "note: the kube-proxy\n  addon is gone\n  - one item of a\n    list\n    f:3: is not\n      valid"
        );
    }

    #[test]
    fn commands_and_paths_within_prose_stay_whole() {
        assert_eq!(
            wrap(
                "run `echo \"a b\" >> c` on /etc/kubernetes/super-admin.conf or \"/my own/file\"",
                12
            ),
            "run\n  `echo \"a b\" >> c`\n  on\n  /etc/kubernetes/super-admin.conf\n  or\n  \"/my own/file\""
        );
    }

    #[test]
    fn commands_logs_and_differences_on_their_own_lines_stay_whole() {
        let message =
            "see:\n    kubestrap token create\n  | the log says this\n\n  a.b: 1 -> (not set)";
        assert_eq!(wrap(message, 10), message);
    }

    #[test]
    fn phases_line_up_in_80_columns() {
        let line = |phase, step| phase_line("✓", Duration::from_millis(12_340), phase, step, 80);
        let lines = [
            line("preflight", ""),
            line("certs/sa", "created /etc/kubernetes/pki/sa.key and /etc/kubernetes/pki/sa.pub"),
            line("control-plane/scheduler", "is written"),
            line("etcd/local", "/etc/kubernetes/manifests/kube-controller-manager.yaml"),
        ];
        let expected = "\
✓  12.3s preflight
✓  12.3s certs/sa               created /etc/kubernetes/pki/sa.key and
                                /etc/kubernetes/pki/sa.pub
✓  12.3s control-plane/scheduler
                                is written
✓  12.3s etcd/local
                          /etc/kubernetes/manifests/kube-controller-manager.yaml";
        assert_eq!(lines.join("\n"), expected);
    }

    #[test]
    fn no_width_loses_a_word() {
        let step = "issued é日本 for `a b`,\n  and  more";
        for width in 0..130 {
            let line = phase_line("·", Duration::ZERO, "certs/ca", step, width);
            assert!(line.split_whitespace().skip(3).eq(step.split_whitespace()), "{line}");
        }
    }
}
