use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Map, Value, value};

fn any_value() -> impl Strategy<Value = Value> {
    let text = prop::collection::vec(
        prop_oneof![any::<char>(), prop::char::range(' ', '~')],
        0..24,
    )
    .prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        any::<f64>()
            .prop_filter("finite", |number| number.is_finite())
            .prop_map(Value::Float),
        text.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text.clone(), inner), 0..5)
                .prop_map(|fields| Map::from_iter(fields).into()),
        ]
    })
}

#[derive(Clone, Copy)]
struct KeepAll;

impl Guide for KeepAll {
    fn field(self, _: &str) -> Self {
        self
    }
    fn item(self) -> Self {
        self
    }
    fn keeps_text(self) -> bool {
        true
    }
    fn merges_repeats(self) -> bool {
        false
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_reads_back(value in any_value()) {
        let compact = to_vec(&value);
        prop_assert_eq!(&parse(&compact).unwrap(), &value);
        prop_assert_eq!(&parse(&indent(&compact)).unwrap(), &value);
        prop_assert_eq!(to_vec(&parse_guided(&indent(&compact), KeepAll).unwrap().value), compact);
    }

    #[test]
    fn keeping_text_accepts_the_same_documents(value in any_value(), at: prop::sample::Index, byte: u8) {
        let mut damaged = to_vec(&value);
        *at.get_mut(&mut damaged) = byte;
        prop_assert_eq!(parse(&damaged), parse_guided(&damaged, KeepAll).map(|parsed| parsed.value));
    }
}

#[test]
fn writes_as_go_does() {
    let value = value!({"b": [1e21, 1e-7, 2.0, 0.5], "a": "<é>&\u{2028}\n\u{1}"});
    assert_eq!(
        to_string(&value),
        r#"{"a":"\u003cé\u003e\u0026\u2028\n\u0001","b":[1e+21,1e-7,2,0.5]}"#
    );
}

#[test]
fn reads_surrogates_and_bad_bytes() {
    assert_eq!(parse(br#""\ud83d\ude00 \ud83d!""#).unwrap(), "😀 \u{fffd}!");
    assert_eq!(parse(b"\"a\xffb\"").unwrap(), "a\u{fffd}b");
}

#[test]
fn reports_repeated_keys() {
    let parsed = parse_guided(br#"{"a":[{},{"b":1,"b":2}],"c":1,"c":3}"#, ()).unwrap();
    assert_eq!(parsed.value, value!({"a": [{}, {"b": 2}], "c": 3}));
    assert_eq!(parsed.duplicates, ["a[1].b", "c"]);
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let error = |text: &str| parse(text.as_bytes()).unwrap_err().to_string();
    assert_eq!(
        error("{\n \"a\" 1}"),
        "expected a colon, found '1' at line 2, column 6"
    );
    assert!(error(&"[".repeat(100_000)).starts_with("exceeded max depth"));
    assert!(error("1e999").starts_with("a number is out of range"));
    assert!(error("01").starts_with("expected the end"));
}
