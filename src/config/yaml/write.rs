//! Block YAML in kubeadm's layout that means the same in YAML 1.1 and 1.2.

use serde::Serialize;
use serde_json::Value;

use super::resolve;

/// One document, with keys sorted.
pub fn to_string(value: &impl Serialize) -> serde_json::Result<String> {
    let mut out = String::new();
    write(&mut out, &serde_json::to_value(value)?, 0);
    Ok(out)
}

/// Writes `value` from the current position; its further lines are indented by `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            for (index, (key, value)) in fields.into_iter().enumerate() {
                out.extend([if index == 0 { "" } else { &margin }, &inline(key), ":"]);
                let (separator, indent) = match value {
                    Value::Object(fields) if !fields.is_empty() => {
                        (format!("\n{margin}  "), indent + 2)
                    }
                    Value::Array(items) if !items.is_empty() => (format!("\n{margin}"), indent),
                    _ => (" ".to_owned(), indent + 2),
                };
                out.push_str(&separator);
                write(out, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.extend([if index == 0 { "" } else { &margin }, "- "]);
                write(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && suits_literal_block(text) => {
            out.push_str(match text.len() - text.trim_end_matches('\n').len() {
                0 => "|-\n",
                1 => "|\n",
                _ => "|+\n",
            });
            for line in text.lines() {
                out.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        _ => out.extend([&value.to_string(), "\n"]),
    }
}

fn suits_literal_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.chars().any(|c| needs_escape(c) && c != '\n' && c != '\t')
        && !text.lines().any(|line| line.ends_with([' ', '\t']))
}

fn inline(text: &str) -> String {
    if can_go_unquoted(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' | '\r' => quoted.extend(c.escape_default()),
            _ if needs_escape(c) => quoted.push_str(&format!("\\u{:04X}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

fn can_go_unquoted(text: &str) -> bool {
    let harmless_start = match text.as_bytes() {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => false,
        [b'-', next, ..] => *next != b' ',
        [first, ..] => first.is_ascii_alphanumeric() || b"/._$(".contains(first),
        [] => false,
    };
    harmless_start
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.chars().any(needs_escape)
        && resolve(text).is_none()
        && !typed_by_other_readers(text)
}

/// Dates, base-60 numbers, infinities and numbers too large for Go.
fn typed_by_other_readers(text: &str) -> bool {
    let unsigned = text.trim_start_matches('-').to_ascii_lowercase();
    let date = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', b'0'..=b'9', ..]);
    let base_60 = unsigned.contains(':')
        && unsigned.matches('.').count() < 2
        && unsigned.chars().all(|c| c.is_ascii_digit() || ":._".contains(c));
    date || base_60
        || unsigned.starts_with("0x")
        || matches!(&*unsigned, ".inf" | ".nan")
        || text.parse::<f64>().is_ok()
}

/// Control characters, and those that YAML 1.1 takes for line breaks or does not allow.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}
