//! Medians, ranges and ratios, as Markdown.

use crate::round::Round;

pub fn of(theirs: &[Round], ours: &[Round]) -> String {
    let mut table = "| | kubeadm | kubestrap | Ratio |\n|---|---|---|---|\n".to_owned();
    for (index, (name, _)) in ours[0].figures.iter().enumerate() {
        let [(their_median, theirs), (our_median, ours)] = [theirs, ours]
            .map(|rounds| summary(rounds.iter().map(|it| it.figures[index].1).collect()));
        let ratio = if their_median.min(our_median) > 0.0 {
            format!("{:.2}", our_median / their_median)
        } else {
            String::new()
        };
        table += &format!("| {name} | {theirs} | {ours} | {ratio} |\n");
    }
    table
}

/// The median, and that with the range as text.
pub fn summary(mut values: Vec<f64>) -> (f64, String) {
    values.sort_by(f64::total_cmp);
    let (least, most) = (values[0], values[values.len() - 1]);
    let median = (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0;
    let digits = if median < 3.0 { 2 } else { 1 };
    let range = if least == most {
        String::new()
    } else {
        format!(" ({least:.digits$} to {most:.digits$})")
    };
    (median, format!("{median:.digits$}{range}"))
}
