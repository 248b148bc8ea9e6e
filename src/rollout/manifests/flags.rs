//! A container's command line as named flags, however it was spelt.

use serde_json::{Map, Value, json};

/// The fields that stand in for `command` and `args`. No container has fields of these names.
pub const PROGRAM: &str = "program";
pub const FLAGS: &str = "flags";
const OPERANDS: &str = "operands";

/// Replaces `command` and `args` with the program, each flag's values by name, and other words.
pub fn split(container: &mut Map<String, Value>, program_name: &str) {
    let lists = ["command", "args"].map(|field| container.shift_remove(field).unwrap_or_default());
    let text = |word: &Value| word.as_str().map_or_else(|| word.to_string(), String::from);
    let words: Vec<String> = lists.iter().flat_map(items).map(text).collect();

    // A wrapper's own flags belong to the program, where their order is kept.
    let is_program =
        |word: &String| !is_flag(word) && word.rsplit('/').next() == Some(program_name);
    let length = match words.iter().position(is_program) {
        Some(index) if index < 2 || !is_flag(&words[index - 1]) => index + 1,
        _ => words.iter().take_while(|word| !is_flag(word)).count(),
    };
    let (program, rest) = words.split_at(length);

    let (mut flags, mut operands) = (Map::new(), Vec::new());
    let mut rest = rest.iter().map(String::as_str).peekable();
    while let Some(word) = rest.next() {
        if !is_flag(word) {
            operands.push(word);
            continue;
        }
        let flag = word.trim_start_matches('-');
        let (name, value) = (flag.split_once('='))
            .unwrap_or_else(|| (flag, rest.next_if(|next| !is_flag(next)).unwrap_or("true")));
        if let Value::Array(values) = flags.entry(name).or_insert(json!([])) {
            values.push(value.into());
        }
    }
    container.insert(PROGRAM.into(), json!(program));
    container.insert(FLAGS.into(), flags.into());
    container.insert(OPERANDS.into(), json!(operands));
}

/// Undoes [`split`].
pub fn join(container: &mut Map<String, Value>) {
    let [program, flags, operands] =
        [PROGRAM, FLAGS, OPERANDS].map(|field| container.shift_remove(field).unwrap_or_default());
    let flags =
        flags.as_object().into_iter().flatten().flat_map(|(name, values)| words(name, values));
    let all = items(&program).cloned().chain(flags).chain(items(&operands).cloned());
    // With no program named, the image's own entry point takes the flags.
    let field = if items(&program).next().is_some() { "command" } else { "args" };
    container.insert(field.into(), all.collect());
}

/// `--name=value` for each of a flag's values.
pub fn words<'a>(name: &'a str, values: &'a Value) -> impl Iterator<Item = Value> + 'a {
    items(values).filter_map(Value::as_str).map(move |value| format!("--{name}={value}").into())
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// `-` and `-1` are values.
fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
}
