//! kubectl's JSONPath templates: text with `{paths}`, `{"literals"}` and `{range}`...`{end}`.
//! The paths themselves are RFC 9535's.

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonpath_rust::JsonPath;
use jsonpath_rust::parser::parse_json_path;
use serde_json::Value;

const DEEPEST_RANGE: usize = 32;

pub struct JsonPathTemplate {
    parts: Vec<Part>,
    /// Whether a field that is not there is an error.
    strict: bool,
}

enum Part {
    Text(String),
    Path(String),
    Range(String, Vec<Part>),
}

impl JsonPathTemplate {
    pub fn parse(mut text: &str, strict: bool) -> Result<Self> {
        Ok(Self { parts: parse_parts(&mut text, 0)?, strict })
    }

    pub fn to_text(&self, document: &Value) -> Result<String> {
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let results = self.results(&self.parts, document)?;
        Ok(results.iter().map(|all| all.iter().map(word).collect::<Vec<_>>().join(" ")).collect())
    }

    pub fn to_json(&self, document: &Value) -> Result<String> {
        let results = self.results(&self.parts, document)?;
        results.into_iter().map(|values| super::indented_json(&values.into())).collect()
    }

    /// One list of values for each part that prints.
    fn results(&self, parts: &[Part], current: &Value) -> Result<Vec<Vec<Value>>> {
        let mut results = Vec::new();
        for part in parts {
            match part {
                Part::Text(text) => results.push(vec![text.as_str().into()]),
                Part::Path(path) => results.push(self.select(path, current)?),
                Part::Range(path, body) => {
                    for item in self.select(path, current)? {
                        results.extend(self.results(body, &item)?);
                    }
                }
            }
        }
        Ok(results)
    }

    fn select(&self, path: &str, current: &Value) -> Result<Vec<Value>> {
        let query = |path: &str| current.query(path).map_err(|error| anyhow!("{path}: {error}"));
        let mut found: Vec<Value> = query(path)?.into_iter().cloned().collect();
        if found.is_empty() {
            let last_step = path.strip_suffix(']').and_then(|path| path.rsplit_once('['));
            if let Some((list, index)) = last_step.filter(|(_, it)| it.parse::<i64>().is_ok()) {
                ensure!(query(list).is_ok_and(|it| it.is_empty()), "{list} has no item {index}");
            }
            // A filter that matches nothing is no missing field.
            ensure!(!self.strict || path.contains('?'), "{path} is not found");
        }
        found.iter_mut().for_each(Value::sort_all_objects);
        Ok(found)
    }
}

/// Consumes `rest` up to the `{end}` of the range that it is in, or to its end.
fn parse_parts(rest: &mut &str, depth: usize) -> Result<Vec<Part>> {
    ensure!(depth <= DEEPEST_RANGE, "ranges are nested more than {DEEPEST_RANGE} deep");
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let Some(inside) = rest.strip_prefix('{') else {
            let (text, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            parts.push(Part::Text(text.to_owned()));
            *rest = after;
            continue;
        };
        let end = closing_brace(inside).context("a { is never closed")?;
        let action = inside[..end].trim();
        *rest = &inside[end + 1..];
        parts.push(if action == "end" {
            ensure!(depth > 0, "{{end}} has no {{range}}");
            break;
        } else if let Some(path) = action.strip_prefix("range ") {
            Part::Range(standard_path(path.trim())?, parse_parts(rest, depth + 1)?)
        } else if action.starts_with(['"', '\'']) {
            Part::Text(literal(action)?)
        } else {
            Part::Path(standard_path(action)?)
        });
    }
    Ok(parts)
}

fn closing_brace(text: &str) -> Option<usize> {
    let (mut quote, mut characters) = (None, text.char_indices());
    while let Some((index, character)) = characters.next() {
        match (character, quote) {
            ('}', None) => return Some(index),
            ('\\', _) => drop(characters.next()),
            ('"' | '\'', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => {}
        }
    }
    None
}

fn literal(quoted: &str) -> Result<String> {
    let json = match quoted.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')) {
        Some(text) => format!("\"{}\"", text.replace("\\'", "'").replace('"', "\\\"")),
        None => quoted.to_owned(),
    };
    let json = json.replace('\n', "\\n").replace('\t', "\\t");
    serde_json::from_str(&json).ok().with_context(|| format!("{quoted} is not a quoted string"))
}

/// kubectl lets the `$` be left out, and takes it, like `@`, for the current item.
fn standard_path(written: &str) -> Result<String> {
    let path = match written.strip_prefix(['$', '@']).unwrap_or(written) {
        "" | "." => "$".to_owned(),
        steps if steps.starts_with(['.', '[']) => format!("${steps}"),
        steps => format!("$.{steps}"),
    };
    if parse_json_path(&path).is_err() {
        bail!("{{{written}}} is not a supported path");
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(template: &str) -> Result<String> {
        let document = serde_json::json!({"items": [{"n": "a", "v": 1}, {"n": "b}", "v": 2}]});
        JsonPathTemplate::parse(template, false)?.to_text(&document)
    }

    #[test]
    fn kubectls_dialect_is_understood() {
        for (template, expected) in [
            ("{.items[*].n}{.absent}", "a b}"),
            (r#"{range .items[*]}{.n}={.v}{"\n"}{end}."#, "a=1\nb}=2\n."),
            (r#"{.items[?(@.n=="b}")].v}{'\t'}{.items[?(@.v<2)].n}"#, "2\ta"),
            ("{range ..v}<{@}>{end}", "<1><2>"),
            ("{$.items[-1:]}", r#"{"n":"b}","v":2}"#),
        ] {
            assert_eq!(render(template).unwrap(), expected, "{template}");
        }
    }

    #[test]
    fn malformed_templates_are_refused() {
        for template in ["{.a", "{end}", "{.a[}", "{.items[2]}", &"{range .a}".repeat(99)] {
            assert!(render(template).is_err(), "{template}");
        }
    }
}
