//! Keeps what looks like a credential out of what is shown of a manifest or a configuration.

use serde_json::Value;

const SECRET_VARIABLES: [&str; 7] =
    ["proxy", "secret", "pass", "token", "key", "credential", "auth"];
const SECRET_FLAG_ENDINGS: [&str; 3] = ["secret", "password", "token"];

/// Hidden values are numbered, so that one can still tell whether two are the same.
#[derive(Default)]
pub struct Redaction(Vec<String>);

impl Redaction {
    pub fn apply(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                let name = fields.get("name").and_then(Value::as_str).unwrap_or_default();
                let is_secret = is_secret_variable(name);
                for (field, value) in fields {
                    match value {
                        Value::String(text) if is_secret && field == "value" => {
                            *text = self.hide(text)
                        }
                        _ => self.apply(value),
                    }
                }
            }
            Value::Array(items) => {
                let mut follows_secret_flag = false;
                for item in items {
                    match item {
                        Value::String(word) if follows_secret_flag => *word = self.hide(word),
                        _ => self.apply(item),
                    }
                    follows_secret_flag = item.as_str().is_some_and(is_secret_flag);
                }
            }
            Value::String(text) => match text.split_once('=').filter(|_| text.starts_with('-')) {
                Some((flag, given)) if is_secret_flag(flag) || has_login(given) => {
                    *text = format!("{flag}={}", self.hide(given));
                }
                _ if has_login(text) => *text = self.hide(text),
                _ => {}
            },
            _ => {}
        }
    }

    fn hide(&mut self, secret: &str) -> String {
        let index = self.0.iter().position(|known| known == secret).unwrap_or_else(|| {
            self.0.push(secret.to_owned());
            self.0.len() - 1
        });
        format!("(hidden {})", index + 1)
    }
}

fn is_secret_variable(name: &str) -> bool {
    let name = name.to_lowercase();
    name != "no_proxy" && SECRET_VARIABLES.iter().any(|part| name.contains(part))
}

/// For a field of a configuration, given as its path. A flag's name ends its path.
pub fn is_secret_field(path: &str) -> bool {
    let path = path.to_lowercase();
    ["extraenvs", "header", "password", "secret"].iter().any(|word| path.contains(word))
        || is_secret_flag(&format!("-{path}"))
}

fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-')
        && !word.contains('=')
        && SECRET_FLAG_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn has_login(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
}
