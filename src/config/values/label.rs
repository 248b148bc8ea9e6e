//! The syntax of labels, which taints share.

use super::is_dns_name;

const LONGEST: usize = 63;

/// Why the API server would refuse this pair, if it would.
pub fn label_problem(key: &str, value: &str) -> Option<String> {
    let is_word = |text: &str| {
        text.len() <= LONGEST
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.ends_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_key = match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_word(name),
        None => is_word(key),
    };
    let wrong = if !is_key {
        key
    } else if value.is_empty() || is_word(value) {
        return None;
    } else {
        value
    };
    Some(format!(
        "{wrong:?} must be up to {LONGEST} letters, digits, `-`, `_` and `.`, with a letter or digit at each end"
    ))
}
