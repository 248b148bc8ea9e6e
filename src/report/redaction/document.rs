//! Hiding the credentials of a manifest, an object or a configuration.

use serde_json::{Map, Value};

use super::HIDDEN;
use super::rules::{self, Secrecy};

/// Hidden values are numbered, so that one can still tell whether two are the same.
#[derive(Default)]
pub struct Redaction(pub(super) Vec<(String, Secrecy)>);

impl Redaction {
    pub fn apply(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) => self.apply_to_fields(fields),
            Value::Array(items) => self.apply_to_words(items),
            Value::String(text) => self.apply_to_text(text),
            _ => {}
        }
    }

    /// `text` may be a flag, a URL, or a whole document, as the entries of a ConfigMap are.
    pub fn apply_to_text(&mut self, text: &mut String) {
        if let Some(mut document) = embedded_document(text) {
            let before = document.clone();
            self.apply(&mut document);
            if document != before {
                *text = serde_yaml::to_string(&document).unwrap_or_default();
            }
        } else if text.contains("PRIVATE KEY-----") {
            *text = self.hide(text, Secrecy::Possible);
        } else if let Some((flag, value)) = text.split_once('=').filter(|_| text.starts_with('-')) {
            *text = format!("{flag}={}", self.setting(flag.trim_start_matches('-'), value));
        } else {
            *text = self.without_logins(text);
        }
    }

    fn apply_to_fields(&mut self, fields: &mut Map<String, Value>) {
        let name = fields.get("name").and_then(Value::as_str).map(String::from);
        let is_secret_object = fields.get("kind").is_some_and(|kind| kind == "Secret");
        for (field, value) in fields {
            match (field.as_str(), &name, value) {
                ("value", Some(name), Value::String(text)) => *text = self.setting(name, text),
                ("env" | "extraEnvs", _, Value::Array(variables)) => {
                    variables.iter_mut().for_each(|it| self.apply_to_variable(it));
                }
                ("data" | "stringData", _, Value::Object(entries)) if is_secret_object => {
                    entries.values_mut().for_each(|entry| *entry = "<withheld>".into());
                }
                // A volume's `secret` only names one.
                ("secret", _, value) if !value.is_string() => self.apply(value),
                (field, _, value) if rules::is_secret_key(field) => self.hide_all(value),
                (.., value) => self.apply(value),
            }
        }
    }

    fn apply_to_variable(&mut self, variable: &mut Value) {
        if let (Some(name), Some(value)) = (variable["name"].as_str(), variable["value"].as_str()) {
            variable["value"] = self.shown(name, value, rules::of_variable(name, value)).into();
        }
    }

    /// A flag's value may be the word after it.
    fn apply_to_words(&mut self, items: &mut [Value]) {
        let mut flag = None::<String>;
        for item in items {
            let word = item.as_str().filter(|word| word.starts_with('-') && !word.contains('='));
            let next_flag = word.map(|word| word.trim_start_matches('-').to_owned());
            match (flag, item) {
                (Some(flag), Value::String(word)) if !word.starts_with('-') => {
                    *word = self.setting(&flag, word);
                }
                (_, item) => self.apply(item),
            }
            flag = next_flag;
        }
    }

    fn setting(&mut self, name: &str, value: &str) -> String {
        self.shown(name, value, rules::of_setting(name, value))
    }

    fn shown(&mut self, name: &str, value: &str, secrecy: Secrecy) -> String {
        // A proxy's URL has no path, and may lack its scheme.
        if let Some((start, host)) = value.rsplit_once('@').filter(|_| rules::is_proxy(name)) {
            let login = start.split_once("://").map_or(start, |(_, login)| login);
            let scheme = &start[..start.len() - login.len()];
            return format!("{scheme}{}@{host}", self.hide_login(login));
        }
        match secrecy {
            Secrecy::Public => self.without_logins(value),
            secrecy => {
                self.without_logins(value);
                self.hide(value, secrecy)
            }
        }
    }

    fn without_logins(&mut self, text: &str) -> String {
        let mut shown = text.to_owned();
        for place in rules::logins(text).into_iter().rev() {
            shown.replace_range(place.clone(), &self.hide_login(&text[place]));
        }
        shown
    }

    fn hide_login(&mut self, login: &str) -> String {
        self.hide(login.split_once(':').map_or(login, |(_, password)| password), Secrecy::Certain)
    }

    fn hide_all(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|it| self.hide_all(it)),
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_all(it)),
            Value::String(text) => *text = self.hide(text, Secrecy::Possible),
            _ => {}
        }
    }

    fn hide(&mut self, secret: &str, secrecy: Secrecy) -> String {
        let index = self.0.iter().position(|(known, _)| known == secret).unwrap_or_else(|| {
            self.0.push((secret.to_owned(), secrecy));
            self.0.len() - 1
        });
        format!("{HIDDEN} {})", index + 1)
    }
}

pub(super) fn embedded_document(text: &str) -> Option<Value> {
    let may_be_one = text.contains('\n') || text.starts_with('{');
    may_be_one.then(|| serde_yaml::from_str(text).ok()).flatten().filter(Value::is_object)
}
