use serde_json::{Value, json};

use super::{Limits, documents, to_string};
use crate::config::seeded::Random;

fn read(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    documents("f", bytes.as_ref(), Limits::CONFIGURATION).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    documents("f", bytes.as_ref(), Limits::CONFIGURATION).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_a_file_reads_the_same() {
    let clean = "a: é\nb: |\n  x\n  y\n---\nc: [1]\n";
    let windows = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.replace("---\n", "---\n# nothing\n---\n\u{FEFF}").into_bytes(),
        "{\n\t\"a\":\"\\u00e9\",\n\t\"b\": \"x\\ny\\n\"\n}\n---\n{\"c\":[1]}".into(),
    ] {
        assert_eq!(read(bytes), [json!({"a": "é", "b": "x\ny\n"}), json!({"c": [1]})]);
    }
    let unmarked: Vec<_> = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut cut_short: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    cut_short.pop();
    for (bytes, line) in
        [(&b"a: 1\nb: \xE9\n"[..], 2), (b"a: 1\n\0b: 2\n", 2), (&unmarked, 1), (&cut_short, 6)]
    {
        let expected = format!("f:{line}: is neither UTF-8 nor UTF-16 with a byte-order mark");
        assert!(refusal(bytes).starts_with(&expected), "{}", refusal(bytes));
    }
}

#[test]
fn scalars_are_typed_as_in_go() {
    assert_eq!(
        read(
            "[on, No, 0644, 0x1F, 1_000, 1e3, -1.5, ~, '1', !!str 2, 1:30, 2024-01-01, 1.2.3, -inf]"
        ),
        [json!([
            true,
            false,
            420,
            31,
            1000,
            1000,
            -1.5,
            null,
            "1",
            "2",
            "1:30",
            "2024-01-01",
            "1.2.3",
            "-inf"
        ])]
    );
}

#[test]
fn own_keys_win_over_merged_ones() {
    let merged = read("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], p: 3}");
    assert_eq!(merged[0]["c"], json!({"p": 3, "q": 1, "r": 2}));
}

#[test]
fn malformed_files_are_refused_with_their_line() {
    for text in ["a: 1\nb: 2\na: 3", "a: {x: 1}\nb: 2\na: {y: 1}", "a: [1]\nb: 2\na:"] {
        assert!(refusal(text).starts_with("f:3: a: this key is given twice, first on line 1"));
    }
    assert_eq!(
        read("a: {x: 1, y: [b]}\na: {y: ['b'], x: 1}"),
        [json!({"a": {"x": 1, "y": ["b"]}})]
    );
    assert!(refusal("kind: A\nkind: B").contains("`---`"));
    assert!(refusal("a: 1\nb: {{ name }}").starts_with("f:2: a key must be text"));
    assert!(refusal("a:\n  b: 1\n c: 2").starts_with("f:3: is not valid YAML"));
    assert!(refusal("```yaml\na: 1\n```").contains("code fence on line 1"));
    assert!(refusal("a: &a [*a]").contains("contains it"));
}

#[test]
fn inputs_beyond_the_limits_are_refused() {
    let levels: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert!(refusal(format!("a0: &a0 []\n{levels}")).contains("200000 values"));
    let chain: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert!(refusal(format!("a0: &a0 x\n{chain}")).contains("64 levels"));
    assert!(
        refusal(format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(50)))
            .contains("bytes")
    );
    assert!(refusal(format!("{}{}", "[".repeat(65), "]".repeat(65))).contains("64 levels"));
    assert!(refusal("#".repeat((4 << 20) + 1)).contains("larger"));
}

#[test]
fn writing_follows_kubeadms_layout_and_quotes_for_yaml_1_1() {
    let value = json!({"b": [{"k": "on", "l": ["0644", "1e3", "1:30", "--a=b"]}], "a": {"e": {}, "t": "x\n\n y\n"}});
    let expected = "a:\n  e: {}\n  t: |\n    x\n\n     y\nb:\n- k: \"on\"\n  l:\n  - \"0644\"\n  - \"1e3\"\n  - \"1:30\"\n  - --a=b\n";
    assert_eq!(to_string(&value).unwrap(), expected);
}

#[test]
fn addresses_and_long_lines_are_written_as_they_are() {
    let long = "word ".repeat(40) + "end";
    let value = json!({"host": "127.0.0.1", "long": long, "v6": "fd00::1"});
    assert_eq!(to_string(&value).unwrap(), format!("host: 127.0.0.1\nlong: {long}\nv6: fd00::1\n"));
}

#[test]
fn what_yaml_1_1_would_type_is_quoted_as_key_and_as_value() {
    for text in ["on", "yes", "n", "1_000", "0644", "1:30", "~", "2024-01-31", "=", "<<", ""] {
        let written = to_string(&json!({text: text})).unwrap();
        assert_eq!(written, format!("{text:?}: {text:?}\n"));
        assert_eq!(to_string(&json!([text])).unwrap(), format!("- {text:?}\n"));
    }
}

#[test]
fn any_text_reads_back_as_written() {
    let pieces = [
        "a", "n", "on", "0", "1", "e", "_", ".", "-", "---", ":", " ", "#", "\n", "\n", "\r", "\t",
        "\"", "'", "\\", "<<", "~", "[", "{", "*", "&", "|", "%", "é", "\u{85}", "\u{A0}",
        "\u{2028}", "\u{FEFF}", "\0", "😀",
    ];
    let mut random = Random::default();
    for _ in 0..5_000 {
        let text = random.text(&pieces, 6);
        let value = json!({&text: [&text, [&text]], "z z z z z": {"k": &text}});
        let written = to_string(&value).unwrap();
        assert_eq!(serde_yaml::from_str::<Value>(&written).unwrap(), value, "{written}");
        assert_eq!(read(&written), [value], "{written}");
    }
}
