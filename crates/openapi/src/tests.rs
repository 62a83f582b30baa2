use std::io::Read;

use flate2::read::GzDecoder;
use pintle_crd::Definition;
use pintle_value::{Value, json, value};

use super::{Document, DocumentFormat, assemble};

fn document(format: DocumentFormat) -> Vec<u8> {
    let spec = value!({
        "type": "object",
        "required": ["a"],
        "properties": {
            "a": {"type": "string", "nullable": true},
            "b": {"x-kubernetes-int-or-string": true},
        },
    });
    let crd = value!({
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            }],
        },
        "status": {
            "acceptedNames": {"plural": "widgets", "kind": "Widget", "listKind": "WidgetList"},
        },
    });
    let mut document = Document::new(format, Default::default(), vec!["v1".into()]);
    document.add_builtin(&pintle_crd::definitions(Default::default()));
    let base = document.take(None).unwrap();
    document.add_custom(
        &Definition::new(&crd, Box::new(Value::object), Default::default()).stored(),
        &crd,
    );
    let mut bytes = Vec::new();
    let parts = [&base, &document.take(Some(&base)).unwrap()];
    GzDecoder::new(&assemble(format, Default::default(), &parts)[..])
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

fn assert_references_resolve(document: &Value, part: &Value) {
    if let Some(target) = part["$ref"].as_str() {
        assert!(
            !target
                .split('/')
                .skip(1)
                .fold(document, |value, step| &value[step])
                .is_null(),
            "{target}"
        );
    }
    part.items()
        .iter()
        .chain(part.fields().values())
        .for_each(|inner| assert_references_resolve(document, inner));
}

#[test]
fn v3_says_everything_and_v2_what_it_can() {
    let [v2, v3] = [DocumentFormat::V2, DocumentFormat::V3].map(|format| {
        let parsed = json::parse_guided(&document(format), ()).unwrap();
        assert!(parsed.duplicates.is_empty(), "{:?}", parsed.duplicates);
        parsed.value
    });
    assert_references_resolve(&v2, &v2);
    assert_references_resolve(&v3, &v3);
    let spec =
        |definitions: &Value| definitions["com.example.v1.Widget"]["properties"]["spec"].clone();
    assert_eq!(
        spec(&v2["definitions"]),
        value!({
            "type": "object",
            "properties": {"a": {}, "b": {"x-kubernetes-int-or-string": true}},
        })
    );
    assert_eq!(
        spec(&v3["components"]["schemas"])["properties"]["b"]["anyOf"],
        value!([{"type": "integer"}, {"type": "string"}])
    );
    let patch = &v3["paths"]["/apis/example.com/v1/namespaces/{namespace}/widgets/{name}"]["patch"];
    assert_eq!(patch["operationId"], "patchExampleComV1NamespacedWidget");
}

fn read_varint(bytes: &mut &[u8]) -> usize {
    let length = bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    bytes
        .split_off(..length)
        .unwrap()
        .iter()
        .rev()
        .fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f))
}

/// The contents of the length-delimited fields that a path of field numbers leads to.
fn select<'a>(mut message: &'a [u8], path: &[usize]) -> Vec<&'a [u8]> {
    let Some((number, rest)) = path.split_first() else {
        return vec![message];
    };
    let mut found = Vec::new();
    while !message.is_empty() {
        let tag = read_varint(&mut message);
        let length = read_varint(&mut message);
        if tag & 7 == 2 {
            let content = message.split_off(..length).unwrap();
            found.extend(
                (tag >> 3 == *number)
                    .then(|| select(content, rest))
                    .into_iter()
                    .flatten(),
            );
        }
    }
    found
}

/// kubectl 1.28 looks for `fieldValidation` among the query parameters of the PATCH of its kind.
#[test]
fn protobuf_offers_field_validation_on_patches() {
    let bytes = document(DocumentFormat::V2Protobuf);
    let patches = select(&bytes, &[8, 2, 2, 8]);
    let of_widgets = patches.iter().find(|patch| {
        select(patch, &[13, 2, 2])
            .contains(&&br#"{"group":"example.com","kind":"Widget","version":"v1"}"#[..])
    });
    assert!(select(of_widgets.unwrap(), &[8, 1, 2, 3, 4]).contains(&&b"fieldValidation"[..]));
    assert!(select(&bytes, &[9, 1, 1]).contains(&&b"com.example.v1.Widget"[..]));
}
