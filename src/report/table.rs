//! Tables and durations as Kubernetes' tools print them.

use jiff::Timestamp;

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
    fn time_left_is_rounded_down_to_one_unit() {
        let left =
            |seconds| remaining(Timestamp::from_second(seconds).unwrap(), Timestamp::UNIX_EPOCH);
        assert_eq!([-5, 59, 86_399, 364 * 86_400].map(left), ["<invalid>", "59s", "23h", "364d"]);
    }
}
