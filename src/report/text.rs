//! Lists and log lines, laid out for people.

const MOST_NAMES: usize = 5;
const SHOWN_START: usize = 300;
const SHOWN_END: usize = 400;

/// A list short enough for a sentence; `None` if it is empty.
pub fn some_of<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown = names.by_ref().take(MOST_NAMES).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => (!shown.is_empty()).then_some(shown),
        rest => Some(format!("{shown} and {rest} more")),
    }
}

/// Each line starts a new line of the message, behind a bar.
pub fn quote_log(lines: &[impl AsRef<str>]) -> String {
    lines.iter().map(|line| quote(line.as_ref())).collect()
}

fn quote(line: &str) -> String {
    // Each program that passes an error on escapes its quotes once more.
    let pieces: Vec<_> = line.split('"').map(|piece| piece.trim_end_matches('\\')).collect();
    let plain: Vec<char> = pieces.join("\"").chars().collect();
    if plain.len() <= SHOWN_START + SHOWN_END {
        return format!("\n| {}", String::from_iter(plain));
    }
    let [start, end] =
        [&plain[..SHOWN_START], &plain[plain.len() - SHOWN_END..]].map(String::from_iter);
    format!("\n| {start} ... {end}")
}

/// Two columns. A value's further lines stay in its column.
pub fn labelled_lines(rows: &[(&str, String)]) -> String {
    let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0) + 2;
    let line = |(label, value): &(&str, String)| {
        format!("{label:width$}{}", value.replace('\n', &format!("\n{:width$}", "")))
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
