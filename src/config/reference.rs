//! Keeps the manual's list of fields equal to the schema.

use serde_json::Value;

use super::{Kind, schema};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
const MARK: &str = "<!-- From here on generated: UPDATE_DOCS=1 cargo test config::reference -->\n";
/// Their defaults in the schema only stand in for what is found on the host.
const FOUND_ON_THE_HOST: [&str; 3] = ["kubernetesVersion", "advertiseAddress", "criSocket"];

/// Writes each section that occurs more than once in full only the first time.
#[derive(Default)]
struct Reference {
    text: String,
    sections: Vec<(&'static Value, String)>,
}

impl Reference {
    fn fields(&mut self, kind: Kind, section: &'static Value, parent: &str) {
        for (name, field) in section["properties"].as_object().into_iter().flatten() {
            let path = format!("{parent}{name}");
            let (inner, step) = field.get("items").map_or((field, "."), |items| (items, "[]."));
            let children = inner.get("properties");
            let earlier = self.sections.iter().find(|(seen, _)| Some(*seen) == children);
            let earlier = earlier.map(|(_, place)| format!(" Fields as in {place}."));
            let mut meaning = field["description"].as_str().unwrap_or("").replace('\n', " ");
            meaning.extend(earlier.as_deref());
            let required =
                section["required"].as_array().into_iter().flatten().any(|it| it == name);
            let default = match &field["default"] {
                _ if required => "required".to_owned(),
                _ if FOUND_ON_THE_HOST.contains(&name.as_str()) => String::new(),
                Value::String(text) if !text.is_empty() => format!("`{text}`"),
                value @ (Value::Bool(_) | Value::Number(_)) => format!("`{value}`"),
                value if value[0].is_string() => format!("`{value}`"),
                _ => String::new(),
            };
            self.text +=
                &format!("| `{path}` | {} | {default} | {} |\n", type_of(field), meaning.trim());
            if let (Some(children), None) = (children, earlier) {
                self.sections.push((children, format!("{kind}'s `{path}`")));
                self.fields(kind, inner, &format!("{path}{step}"));
            }
        }
    }
}

fn type_of(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        let choices = choices.iter().filter_map(Value::as_str).filter(|it| !it.is_empty());
        return choices.map(|choice| format!("`{choice}`")).collect::<Vec<_>>().join(", ");
    }
    match (field["type"].as_str().or(field["type"][0].as_str()), field["format"].as_str()) {
        (_, Some("addon")) => "name or mapping".to_owned(),
        (Some("array"), _) => format!("list of {}", type_of(&field["items"])),
        (Some("object"), _) => "mapping".to_owned(),
        (Some("string"), Some(format)) => format.trim_start_matches("go-").replace('-', " "),
        (other, _) => other.unwrap_or("any").to_owned(),
    }
}

#[test]
fn the_manual_lists_every_field() {
    let mut reference = Reference::default();
    for kind in Kind::ALL.into_iter().filter(|kind| !kind.is_component()) {
        reference.text +=
            &format!("\n### {kind}\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        reference.fields(kind, schema::of(kind), "");
    }
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, listed) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, format!("{prose}{MARK}{}", reference.text)).unwrap();
    } else {
        assert!(listed == reference.text, "{PAGE} is out of date; see {MARK}");
    }
}
