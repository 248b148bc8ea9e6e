//! Amounts of CPU and memory, which have many spellings: `0.25` is `250m`, `1Gi` is `1024Mi`.

use serde_json::Value;

pub fn equal(a: &Value, b: &Value) -> bool {
    thousandths(a).is_some_and(|amount| Some(amount) == thousandths(b))
}

/// Kubernetes keeps no finer part of a resource.
fn thousandths(quantity: &Value) -> Option<f64> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), String::from);
    let number = text.trim_end_matches(char::is_alphabetic);
    let power =
        |prefix: &str| (1..).zip(["K", "M", "G", "T", "P", "E"]).find(|(_, it)| *it == prefix);
    let unit = match &text[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        "k" => 1e3,
        suffix => match suffix.strip_suffix('i') {
            Some(prefix) => 1024_f64.powi(power(prefix)?.0),
            None => 1000_f64.powi(power(suffix)?.0),
        },
    };
    Some((number.parse::<f64>().ok()? * unit * 1e3).round())
}
