use super::*;
use crate::Value;

#[test]
fn documents_mean_what_they_mean_to_kubernetes() {
    for (text, expected) in [
        (
            "[yes, Off, ~, 0644, 0x1F, 1_000, 089, 1e3, 1.5, yEs, 1.2.3, 12:30, 2001-02-03]",
            r#"[true,false,null,420,31,1000,89,1000,1.5,"yEs","1.2.3","12:30","2001-02-03"]"#,
        ),
        (
            "{010: a, 1.50: b, on: c}",
            r#"{"1.5":"b","8":"a","true":"c"}"#,
        ),
        (
            "[!!str 1, !!binary aGk=, !custom 2, !!int '3']",
            r#"["1","hi","2",3]"#,
        ),
        (
            "[&a {a: 1, b: 1}, &b {b: 2, c: 2}, {<<: [*a, *b], a: 0}]",
            r#"[{"a":1,"b":1},{"b":2,"c":2},{"a":0,"b":1,"c":2}]"#,
        ),
        ("\u{feff}a: |\r\n  b\r\n---\r\nc: d", r#"{"a":"b\n"}"#),
        ("# nothing", "null"),
        ("a: |\n  secret", r#"{"a":"secret"}"#),
        (
            "a: >+\n  b\n  c\n\n   d\n\nb: |2-\n    e\n",
            r#"{"a":"b c\n\n d\n\n","b":"  e"}"#,
        ),
        ("a: {\nb: 1,\n\t\"c\":d\n}", r#"{"a":{"b":1,"c":"d"}}"#),
        ("a:\n  b: \"one\n  two\\'\"# c", r#"{"a":{"b":"one two'"}}"#),
        (
            "a:\n- b\n  c\n-   d: 'e''\n\n   f'\n? g\n: [h: i, j:k]",
            r#"{"a":["b c",{"d":"e'\nf"}],"g":[{"h":"i"},"j:k"]}"#,
        ),
        (
            "%YAML 1.1\n--- &a\n&b k: !!str\nl: *b\n...",
            r#"{"k":"","l":"k"}"#,
        ),
    ] {
        assert_eq!(
            parse(text.as_bytes()).unwrap().to_string(),
            expected,
            "{text}"
        );
    }
    assert_eq!(parse_all(b"---\n---\na\n---\nb\n").unwrap().len(), 2);
}

#[test]
fn mistakes_name_their_line() {
    for text in [
        "a: 1\nb: .inf",
        "a: 1\nb: *c",
        "a: 1\nb: c: d",
        "a: 1\n\tb: 2",
        "a:\nb",
        "a: 1\nb: [c",
        "a: 1\nb: - c",
        "a: 1\nb: {{ c }}",
        "a: 1\na: 2",
        "a: 1\nb: \0",
        "a: 1\nb: &b [*b]",
    ] {
        assert_eq!(parse_strict(text.as_bytes()).unwrap_err().line, 2, "{text}");
    }
}

#[test]
fn expansion_and_depth_are_bounded() {
    let doubling: String = (1..60)
        .map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let deepening: String = (1..300)
        .map(|n| format!("- &a{n} [*a{}]\n", n - 1))
        .collect();
    for text in [
        format!("- &a0 x\n{doubling}"),
        format!("- &a0 x\n{deepening}"),
        "- ".repeat(5000),
    ] {
        assert!(parse(text.as_bytes()).is_err());
    }
}

#[test]
fn layout() {
    let long = "word ".repeat(16);
    let text = format!(
        "a2: \"1\"\na10:\n- b: '*'\n  c: []\n- - \"2001-02-03T04:05:06Z\"\nb: |-\n  one\n\n  two\nc:\n  d: {}\n    end\ne: \"\\t\\U0001F6A2\"\n",
        long.trim_end()
    );
    assert_eq!(to_string(&parse(text.as_bytes()).unwrap()), text);
}

#[test]
fn strings_survive_a_round_trip() {
    let pieces = [
        "a",
        " ",
        "\n",
        ":",
        "#",
        "'",
        "\"",
        "-",
        "1",
        "no",
        "\t",
        "é",
        "\\",
        "some longer words to reach the margin",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut text = || {
            (0..random.usize(0..9))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<String>()
        };
        let value = Value::Object([(text(), Value::from_iter([text()]))].into_iter().collect());
        let written = to_string(&value);
        assert_eq!(parse(written.as_bytes()), Ok(value), "{written}");
    }
}

#[test]
fn a_key_that_looks_like_a_merge_reads_back() {
    let object = crate::value!({"<<": null});
    assert_eq!(
        super::parse(super::to_string(&object).as_bytes()).unwrap(),
        object
    );
}

#[test]
fn no_text_makes_the_reader_panic() {
    let pieces = [
        "a", "é", ": ", ":", "- ", "? ", "\n", "\n  ", "\t", "[", "]", "{", "}", ",", "\"", "'",
        "\\", "\\x", "|", ">+2", "&a ", "*a", "!", "!<", "#", "---", "%", "<<", "\u{2028}",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(1..12))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        if let Ok(documents) = parse_all(text.as_bytes()) {
            for document in documents {
                assert_eq!(
                    parse(to_string(&document).as_bytes()).ok(),
                    Some(document),
                    "{text:?}"
                );
            }
        }
    }
}
