//! Go's text/template over a JSON document.

use anyhow::{Context, Result};
use gotmpl::{MissingKey, Template, ToValue};
use serde_json::Value;
use std::collections::BTreeMap;

pub struct GoTemplate(Template);

impl GoTemplate {
    /// With `strict`, a field that is not there is an error.
    pub fn parse(text: &str, strict: bool) -> Result<Self> {
        let missing = if strict { MissingKey::Error } else { MissingKey::Invalid };
        Ok(Self(Template::new("output").missing_key(missing).parse(text)?))
    }

    pub fn render(&self, document: &Value) -> Result<String> {
        self.0.execute_to_string(&convert(document)).context("cannot fill in the template")
    }
}

fn convert(value: &Value) -> gotmpl::Value {
    match value {
        Value::Null => gotmpl::Value::Nil,
        Value::Bool(state) => state.to_value(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().to_value(), gotmpl::Value::Int)
        }
        Value::String(text) => text.to_value(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().to_value(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name.clone(), convert(value)));
            fields.collect::<BTreeMap<_, _>>().to_value()
        }
    }
}
