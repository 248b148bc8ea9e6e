//! `-o`: printing kubeadm's output documents as text, JSON or YAML, or through a template.

mod json_path;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use gotmpl::{MissingKey, Template, ToValue};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::Invocation;
use super::flag::Flag;
use crate::config::yaml;
use crate::io::input;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use json_path::JsonPathTemplate;

const OUTPUT: Flag = Flag::one(
    "output",
    "FORMAT",
    "text, json, yaml, jsonpath=TEMPLATE, jsonpath-as-json=TEMPLATE, jsonpath-file=FILE, \
     go-template=TEMPLATE (or template=), go-template-file=FILE (or templatefile=) [default: text]",
)
.short('o');
const ALLOW_MISSING_KEYS: Flag = Flag::switch(
    "allow-missing-template-keys",
    "Let a template name a field that is not there [default: true]",
);
/// These documents have no managed fields.
const SHOW_MANAGED_FIELDS: Flag = Flag::switch("show-managed-fields", "").without_effect();
pub const FLAGS: [Flag; 3] = [OUTPUT, ALLOW_MISSING_KEYS, SHOW_MANAGED_FIELDS];

pub enum Format {
    Text,
    Json,
    Yaml,
    JsonPath(JsonPathTemplate),
    JsonPathAsJson(JsonPathTemplate),
    Go(Box<Template>),
}

impl Invocation {
    /// Asked for before the work, so that a mistake in it is reported first.
    pub(super) fn format(&self) -> Result<Format> {
        let given = self.arguments.text(OUTPUT).unwrap_or("text");
        let (name, argument) = given.split_once('=').unwrap_or((given, ""));
        let strict = self.arguments.switch(ALLOW_MISSING_KEYS) == Some(false);
        let refuse = |reason: String| Failure::new(Code::Usage, format!("-o {name}: {reason}"));
        let malformed = |error: anyhow::Error| refuse(format!("{error:#}"));
        let template = || match argument {
            "" => Err(refuse(format!("the template is missing; write -o {name}=...")).into()),
            _ if name.ends_with("file") => Ok(String::from_utf8(input::read(argument)?)?),
            _ => anyhow::Ok(argument.to_owned()),
        };
        let json_path =
            || anyhow::Ok(JsonPathTemplate::parse(&template()?, strict).map_err(malformed)?);
        Ok(match (name.to_lowercase().as_str(), argument) {
            ("text", "") => Format::Text,
            ("json", "") => Format::Json,
            ("yaml", "") => Format::Yaml,
            ("jsonpath" | "jsonpath-file", _) => Format::JsonPath(json_path()?),
            ("jsonpath-as-json", _) => Format::JsonPathAsJson(json_path()?),
            ("go-template" | "template" | "go-template-file" | "templatefile", _) => {
                let missing = if strict { MissingKey::Error } else { MissingKey::Invalid };
                let parsed = Template::new("output").missing_key(missing).parse(&template()?);
                Format::Go(parsed.map_err(|error| malformed(error.into()))?.into())
            }
            _ => {
                let failure = refuse("there is no such format".to_owned());
                return Err(failure.next_step("see --help for the formats").into());
            }
        })
    }

    /// A result that is a list is printed as its documents, one after another.
    pub(super) fn print(&self, format: &Format, result: &impl CommandResult) -> Result<()> {
        let documents = match serde_json::to_value(result)? {
            Value::Array(documents) => documents,
            document => vec![document],
        };
        let each = |separator: &str, render: &dyn Fn(&Value) -> Result<String>| {
            anyhow::Ok(documents.iter().map(render).collect::<Result<Vec<_>>>()?.join(separator))
        };
        let printed = match format {
            Format::Text => result.text().unwrap_or_default(),
            Format::Json => each("", &indented_json)?,
            Format::Yaml => each("---\n", &|value| Ok(yaml::to_string(value)?))?,
            Format::JsonPath(template) => each("", &|value| template.to_text(value))?,
            Format::JsonPathAsJson(template) => each("", &|value| template.to_json(value))?,
            Format::Go(template) => each("", &|value| {
                template
                    .execute_to_string(&to_go_value(value))
                    .context("cannot fill in the template")
            })?,
        };
        if !printed.is_empty() {
            self.events.output(printed);
        }
        Ok(())
    }
}

fn indented_json(value: &Value) -> Result<String> {
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(b"    ");
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    Ok(String::from_utf8(bytes)? + "\n")
}

fn to_go_value(value: &Value) -> gotmpl::Value {
    match value {
        Value::Null => gotmpl::Value::Nil,
        Value::Bool(state) => state.to_value(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().to_value(), gotmpl::Value::Int)
        }
        Value::String(text) => text.to_value(),
        Value::Array(items) => items.iter().map(to_go_value).collect::<Vec<_>>().to_value(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name.clone(), to_go_value(value)));
            fields.collect::<BTreeMap<_, _>>().to_value()
        }
    }
}
