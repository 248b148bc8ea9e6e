//! Sets serde-saphyr up to write kubeadm's layout, with the same meaning in YAML 1.1 and 1.2.
//!
//! The crate's own mode for 1.1 takes `127.0.0.1` for a number and quotes it. kubeadm does not, and
//! scripts edit these files as text. So it runs in its mode for 1.2, and is told what else to quote.

use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use super::scalar::resolve;

/// One document, with keys sorted.
pub fn to_string(value: &impl Serialize) -> serde_json::Result<String> {
    let mut value = serde_json::to_value(value)?;
    value.sort_all_objects();
    let options = serde_saphyr::ser_options! {
        // Only the mode for 1.1 quotes a key such as `on`.
        yaml_12: !has_typed_key(&value),
        no_lang_directive: true,
        folded_wrap_chars: usize::MAX,
    };
    serde_saphyr::to_string_with_options(&Quoted(&value), options).map_err(Error::custom)
}

struct Quoted<'a>(&'a Value);

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                out.collect_map(fields.iter().map(|(key, value)| (key, Quoted(value))))
            }
            Value::Array(items) => out.collect_seq(items.iter().map(Quoted)),
            Value::String(text) if needs_quotes(text) => DoubleQuoted(text).serialize(out),
            other => other.serialize(out),
        }
    }
}

fn has_typed_key(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(key, it)| is_typed(key) || has_typed_key(it)),
        Value::Array(items) => items.iter().any(has_typed_key),
        _ => false,
    }
}

fn needs_quotes(text: &str) -> bool {
    if !text.contains('\n') {
        let has_usual_start =
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || "/._$(-".contains(c));
        return !has_usual_start || is_typed(text);
    }
    // In a block, some readers refuse a leading tab, and editors drop spaces at the end of a line.
    text.starts_with(char::is_whitespace) || text.lines().any(|line| line.ends_with([' ', '\t']))
}

/// Whether a reader of YAML 1.1 might take this for something other than text.
fn is_typed(text: &str) -> bool {
    let is_date = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', b'0'..=b'9', ..]);
    let unsigned = text.trim_start_matches(['+', '-']);
    let is_base_60 = unsigned.contains(':')
        && unsigned.matches('.').count() < 2
        && unsigned.chars().all(|c| c.is_ascii_digit() || ":._".contains(c));
    resolve(text).is_some() || is_date || is_base_60 || unsigned.starts_with("0x") || text == "="
}
