//! Tables and durations as Kubernetes' tools print them.

use jiff::Timestamp;

/// The columns of a standard terminal.
pub const WIDTH: usize = 80;
const GAP: usize = 3;

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + GAP;
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A table if it fits [`WIDTH`]. Otherwise each row is a paragraph, with a line for each column.
pub fn fitted<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    let whole = table(header, rows.iter().cloned());
    if whole.lines().all(|line| line.chars().count() <= WIDTH) {
        return whole;
    }
    let width = header.iter().map(|name| name.len() + GAP).max().unwrap_or(0);
    let paragraph = |row: &[String; N]| -> String {
        header.iter().zip(row).map(|(name, cell)| format!("{name:width$}{cell}\n")).collect()
    };
    rows.iter().map(paragraph).collect::<Vec<_>>().join("\n")
}

/// The time left in its largest whole unit, such as `23h`.
pub fn remaining(expiry: Timestamp, now: Timestamp) -> String {
    let seconds = expiry.duration_since(now).as_secs();
    let units = [("y", 365 * 86_400), ("d", 86_400), ("h", 3_600), ("m", 60)];
    match units.into_iter().find(|(_, length)| seconds >= *length) {
        Some((unit, length)) => format!("{}{unit}", seconds / length),
        None if seconds < 0 => "<invalid>".to_owned(),
        None => format!("{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_too_wide_becomes_paragraphs() {
        let text = |name: &str| fitted(["NAME", "ID"], &[[name.to_owned(), "7".to_owned()]]);
        assert_eq!(text("a"), "NAME   ID\na      7\n");
        let long = "a".repeat(76);
        assert_eq!(text(&long), format!("NAME   {long}\nID     7\n"));
    }

    #[test]
    fn time_left_is_rounded_down_to_one_unit() {
        let left =
            |seconds| remaining(Timestamp::from_second(seconds).unwrap(), Timestamp::UNIX_EPOCH);
        assert_eq!([-5, 59, 86_399, 364 * 86_400].map(left), ["<invalid>", "59s", "23h", "364d"]);
    }
}
