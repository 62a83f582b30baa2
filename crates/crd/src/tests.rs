use pintle_request::{Notes, User};
use pintle_resource::{Resource, Write};
use pintle_value::{FieldErrors, Value, value, yaml};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::json_path::JsonPath;

fn parse(text: &str) -> Value {
    yaml::parse(text.as_bytes()).unwrap()
}

fn crd(spec_schema: &str) -> Value {
    parse(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.example.com}},
          spec: {{group: example.com, scope: Cluster, names: {{plural: widgets, kind: Widget}}, versions: [{{name: v1, served: true, storage: true,
          schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec_schema}}}}}}}}}]}}}}"
    ))
}

struct Outcome {
    object: Value,
    faults: Vec<String>,
    warnings: Vec<String>,
}

fn write(resource: &Resource, old: Option<&Value>, mut object: Value) -> Outcome {
    let (rules, user, mut errors, notes) = (
        &resource.rules,
        User::default(),
        FieldErrors::new(),
        Notes::new(false),
    );
    let write = Write {
        old,
        subresource: "",
        user: &user,
    };
    rules.coerce(&mut object).unwrap();
    rules.default(&mut object);
    rules.drop_nulls(&mut object);
    rules.prepare(write, &mut object);
    rules.coerce(&mut object).unwrap();
    rules.validate(write, &object, &mut errors);
    rules.warn(write, &object, &notes);
    Outcome {
        object,
        faults: errors.iter().map(ToString::to_string).collect(),
        warnings: notes.take_warnings(),
    }
}

fn widgets(spec_schema: &str) -> Resource {
    let Outcome {
        object: mut crd,
        faults,
        ..
    } = write(&definitions(Default::default()), None, crd(spec_schema));
    assert_eq!(faults, [""; 0]);
    crd.set("status", settled_status(&crd, &[]));
    Definition::new(
        &crd.clone(),
        Box::new(move || crd.clone()),
        Default::default(),
    )
    .stored()
}

fn widget(spec: &str) -> Value {
    parse(&format!(
        "{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: a, resourceVersion: '1', generation: 1}}, spec: {spec}}}"
    ))
}

#[track_caller]
fn assert_mentions(found: &[String], expected: &[&str]) {
    assert!(
        found.len() == expected.len()
            && found
                .iter()
                .zip(expected)
                .all(|(found, expected)| found.contains(expected)),
        "{found:#?}"
    );
}

#[test]
fn faulty_definitions_are_refused() {
    for (schema, expected) in [
        ("{description: x}", "properties[spec].type: Required value"),
        ("{type: array}", "items: Required value"),
        ("{type: string, pattern: '(?!a)'}", "pattern: Invalid value"),
        (
            "{type: string, anyOf: [{description: x}]}",
            "anyOf[0].description: Forbidden",
        ),
        (
            "{type: array, items: {type: object}, x-kubernetes-list-type: set}",
            "must be atomic",
        ),
        (
            "{type: integer, minimum: 2, default: 1}",
            "default: Invalid value: 1",
        ),
        ("{type: object, default: {a: 1}}", "unknown fields: a"),
        (
            "{type: integer, x-kubernetes-validations: [{rule: 'self == \"\"'}]}",
            "line 1, column 6",
        ),
        (
            "{type: array, items: {type: integer}, x-kubernetes-validations: [{rule: 'self.all(a, a > 0 && a < 9 && a != 5)'}]}",
            "estimated rule cost exceeds budget",
        ),
        (
            "{type: array, maxItems: 2, items: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}}",
            "uncorrelatable",
        ),
    ] {
        assert_mentions(
            &write(&definitions(Default::default()), None, crd(schema)).faults,
            &[expected],
        );
    }
}

#[test]
fn a_faulty_pattern_is_reported_wherever_it_is() {
    let schema = "{type: string, pattern: '(', not: {pattern: '('}}";
    assert_mentions(
        &write(&definitions(Default::default()), None, crd(schema)).faults,
        &["[spec].pattern: Invalid", "[spec].not.pattern: Invalid"],
    );
}

#[test]
fn a_new_finalizer_without_a_domain_gets_a_warning() {
    let mut object = widget("a");
    object
        .metadata_mut()
        .set("finalizers", value!(["orphan", "a.b/c", "bare"]));
    let resource = widgets("{type: string}");
    assert_mentions(
        &write(&resource, None, object.clone()).warnings,
        &["\"bare\""],
    );
    assert_mentions(
        &write(&resource, Some(&object), object.clone()).warnings,
        &[],
    );
}

#[test]
fn faulty_objects_are_refused() {
    for (schema, spec, expected) in [
        (
            "{type: integer, maximum: 3}",
            "4",
            &["spec in body should be less than or equal to 3"][..],
        ),
        ("{type: number, multipleOf: 0.1}", "0.3", &[]),
        (
            "{type: string, format: ipv4}",
            "host",
            &["must be of type ipv4"],
        ),
        (
            "{type: object, required: [a], properties: {a: {type: string}}}",
            "{a: null}",
            &["spec.a: Required value"],
        ),
        (
            "{type: array, x-kubernetes-list-type: set, items: {type: string}}",
            "[a, b, a, a]",
            &["spec[2]: Duplicate value"],
        ),
        (
            "{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}",
            "{kind: A}",
            &["spec.apiVersion: Required"],
        ),
        (
            "{type: string, oneOf: [{minLength: 1}, {maxLength: 1}]}",
            "a",
            &["Found 2 valid alternatives"],
        ),
        (
            "{type: integer, x-kubernetes-validations: [{rule: self > 1}]}",
            "1",
            &["spec: Invalid value: 1: failed rule: self > 1"],
        ),
        (
            "{type: number, x-kubernetes-validations: [{rule: self > 1.0}]}",
            "1",
            &["failed rule: self > 1.0"],
        ),
        (
            "{x-kubernetes-int-or-string: true, x-kubernetes-validations: [{rule: 'false'}]}",
            "a",
            &["failed rule: false"],
        ),
        (
            "{type: integer, x-kubernetes-validations: [{rule: self > 1}]}",
            "a",
            &["must be of type integer", "rules were not checked"],
        ),
    ] {
        assert_mentions(
            &write(&widgets(schema), None, widget(spec)).faults,
            expected,
        );
    }
}

#[test]
fn objects_are_pruned_then_defaulted() {
    let resource = widgets(
        "{type: object, properties: {a: {type: string, default: x}, b: {type: object, default: {}, properties: {c: {type: integer, default: 1}}}}}",
    );
    assert_eq!(
        write(&resource, None, widget("{a: null, z: 1}")).object["spec"],
        parse("{a: x, b: {c: 1}}")
    );
}

#[test]
fn unchanged_faults_are_forgiven_but_transitions_are_not() {
    let resource = widgets(
        "{type: object, properties: {s: {type: string, maxLength: 1}, p: {type: integer, x-kubernetes-validations: [{rule: self > 0}]},
          t: {type: integer, x-kubernetes-validations: [{rule: self > oldSelf, message: must grow}]}}}",
    );
    let old = widget("{s: long, p: 0, t: 1}");
    let grown = write(&resource, Some(&old), widget("{s: long, p: 0, t: 2}"));
    assert_mentions(&grown.faults, &[]);
    assert_mentions(&grown.warnings, &["failed rule: self > 0"]);
    assert_mentions(
        &write(&resource, Some(&old), old.clone()).faults,
        &["must grow"],
    );
}

#[test]
fn the_stored_form_shares_what_versions_have_in_common() {
    let (row, mut served) = (definitions(Default::default()), crd("{type: string}"));
    row.rules.default(&mut served);
    let stored = row
        .rules
        .convert(served.clone(), "apiextensions.k8s.io/v1beta1")
        .unwrap();
    assert_eq!(
        stored["spec"]["validation"],
        served["spec"]["versions"][0]["schema"]
    );
    assert_eq!(
        stored["spec"]["versions"],
        value!([{"name": "v1", "served": true, "storage": true}])
    );
    assert_eq!(
        row.rules
            .convert(stored, "apiextensions.k8s.io/v1")
            .unwrap(),
        served
    );
}

#[test]
fn a_taken_name_keeps_a_definition_from_being_established() {
    let mut crd = write(
        &definitions(Default::default()),
        None,
        crd("{type: string}"),
    )
    .object;
    crd.set(
        "status",
        settled_status(&crd, &[value!({"shortNames": ["widget"]})]),
    );
    assert_eq!(
        condition(&crd["status"], "NamesAccepted")["reason"],
        "SingularConflict"
    );
    assert!(!is_established(&crd));
    crd.set("status", settled_status(&crd, &[]));
    assert!(is_established(&crd));
}

#[test]
fn versions_sort_by_priority() {
    let mut versions = [
        "v1-9-0", "v1alpha1", "v1", "v10beta3", "v1-10-0", "v2", "v3beta1",
    ];
    versions.sort_by(|a, b| compare_versions(a, b));
    assert_eq!(
        versions,
        [
            "v2", "v1", "v10beta3", "v3beta1", "v1alpha1", "v1-10-0", "v1-9-0"
        ]
    );
}

const PRINTED: &str = "{a.b: 1, list: [{type: A, count: 1}, {type: B, count: 5}]}";

#[test]
fn json_paths_find_their_first_match() {
    for (path, expected) in [
        (r".a\.b", "1"),
        (".list[-1].type", "B"),
        (".list[*].type", "A"),
        (".list[?(@.type == 'B')].count", "5"),
        (".list[?(@.count>1)]['type']", "B"),
        ("..count", "1"),
        (".list[5]", "null"),
    ] {
        assert_eq!(
            JsonPath::parse(path)
                .unwrap()
                .first(&parse(PRINTED))
                .cloned()
                .unwrap_or_default(),
            parse(expected),
            "{path}"
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_json_path_only_finds_what_is_there(path in r"(\.list|\.\.|\.\*|\[-?[0-9]?:?[0-9]?\]|\[\?\(@\.count[<=>]=?[0-9]\)\]|[\[\]'\\ž.]){0,5}") {
        let object = parse(PRINTED);
        if let Some(found) = JsonPath::parse(&path).and_then(|path| path.first(&object)) {
            prop_assert!(object.to_string().contains(&found.to_string()));
        }
    }
}
