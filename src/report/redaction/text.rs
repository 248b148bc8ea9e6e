//! The last filter before anything is printed, for text that may quote anything, such as a log.

use std::collections::BTreeSet;

use serde_json::Value;

use super::rules::{self, Secrecy};
use super::{HIDDEN, Redaction};

/// A shorter one would be found in words that have nothing to do with it.
const SHORTEST: usize = 6;
/// For a text that is known to quote such values.
const SHORTEST_VALUE: usize = 4;
/// Up to this length a password may also be an everyday word, so it counts only standing alone.
const LONGEST_WORD: usize = 11;

/// The credentials that a run has come across.
#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl FromIterator<String> for Secrets {
    fn from_iter<Texts: IntoIterator<Item = String>>(texts: Texts) -> Self {
        Self(texts.into_iter().filter(|it| it.len() >= SHORTEST_VALUE).collect())
    }
}

impl Secrets {
    pub fn learn_from(&mut self, document: &Value) {
        let mut redaction = Redaction::default();
        redaction.apply(&mut document.clone());
        for (secret, secrecy) in redaction.0 {
            if secrecy == Secrecy::Certain && secret.len() >= SHORTEST {
                self.0.insert(secret);
            }
        }
    }

    /// A chart names its values as it likes, so more names count than in Kubernetes' own documents.
    pub fn learn_from_values(&mut self, name: &str, value: &Value) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| self.learn_from_values(name, it))
            }
            Value::Array(items) => items.iter().for_each(|it| self.learn_from_values(name, it)),
            Value::String(text) if rules::is_secret_value(name) && text.len() >= SHORTEST => {
                self.0.insert(text.clone());
            }
            _ => {}
        }
    }

    pub fn hide_in(&self, text: &mut String) {
        let placeholder = format!("{HIDDEN})");
        for place in rules::logins(text).into_iter().rev() {
            text.replace_range(place, &placeholder);
        }
        // In reverse order, one that starts with another comes before it.
        for secret in self.0.iter().rev() {
            let places: Vec<_> =
                text.match_indices(secret).map(|(at, _)| at..at + secret.len()).collect();
            for place in places.into_iter().rev() {
                let is_in_a_word = text[..place.start].ends_with(continues_a_word)
                    || text[place.end..].starts_with(continues_a_word);
                if secret.len() > LONGEST_WORD || !is_in_a_word {
                    text.replace_range(place, &placeholder);
                }
            }
        }
    }

    pub fn hide_in_all(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|it| self.hide_in_all(it)),
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_in_all(it)),
            Value::String(text) => self.hide_in(text),
            _ => {}
        }
    }
}

fn continues_a_word(letter: char) -> bool {
    letter.is_alphanumeric() || "/.-_".contains(letter)
}

/// The API server answers a patch that it cannot decode with all of the live object, a Secret's data included.
pub fn without_quoted_objects(text: &str) -> String {
    let Some(start) = ["value: \"{", "value: \"map["].iter().filter_map(|it| text.find(it)).min()
    else {
        return text.to_owned();
    };
    let (before, quoted) = text.split_at(start + "value: ".len());
    let mut is_escaped = true;
    let end = quoted.find(|letter| {
        let is_end = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_end
    });
    format!(
        "{before}{HIDDEN}){}",
        end.map_or(String::new(), |end| without_quoted_objects(&quoted[end + 1..]))
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_object_in_an_error_is_left_out_and_the_cause_stays() {
        let text = r#"Invalid value: "{\"data\":{\"a\":\"b\\\\\"}}": no string && Invalid value: "map[a:b]": x; value: "kept""#;
        let expected =
            r#"Invalid value: (hidden): no string && Invalid value: (hidden): x; value: "kept""#;
        assert_eq!(super::without_quoted_objects(text), expected);
    }
}
