use std::task::{Context, Poll, Waker};

use pintle_api::Type;
use pintle_api::apps_v1::Deployment;
use pintle_api::core_v1::Pod;
use pintle_value::{Map, Status, Value, value, yaml};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

fn parse(text: &str) -> Value {
    yaml::parse(text.as_bytes()).unwrap()
}

fn ready<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("nothing here waits"),
    }
}

fn manager(name: &str) -> FieldManager<'_> {
    FieldManager {
        name,
        schema: Pod::SCHEMA,
        api_version: "v1",
        subresource: "",
        reset_fields: &["status"],
        versions: &OneVersion,
    }
}

fn apply(
    name: &str,
    live: Option<&Value>,
    mut config: Value,
    force: bool,
) -> Result<Value, Status> {
    config.set("apiVersion", "v1");
    let mut object = ready(manager(name).apply(live, &config, force))?;
    pintle_schema::normalize(Pod::SCHEMA, &mut object).unwrap();
    Ok(object)
}

fn fields_of(object: &Value, name: &str) -> String {
    let entry = object.metadata()["managedFields"]
        .items()
        .iter()
        .find(|entry| entry["manager"] == name);
    entry.map_or(String::new(), |entry| entry["fieldsV1"].to_string())
}

fn containers(names: &[u8]) -> Value {
    // The label keeps the object managed when no container is stated.
    value!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": names.iter().map(|name| value!({"name": format!("c{name}")})).collect::<Value>()}})
}

fn container_names(pod: &Value) -> Vec<u8> {
    pod["spec"]["containers"]
        .items()
        .iter()
        .map(|container| container["name"].text()[1..].parse().unwrap())
        .collect()
}

fn any_tree() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::Bool),
        (0..3i64).prop_map(Value::Int)
    ];
    let key = || prop::sample::select(vec!["a", "b", "c/~"]);
    leaf.prop_recursive(3, 16, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key(), inner), 0..3)
                .prop_map(|fields| Map::from_iter(fields).into()),
        ]
    })
}

fn some_names() -> impl Strategy<Value = Vec<u8>> {
    prop::sample::subsequence((0..6).collect::<Vec<u8>>(), 0..6).prop_shuffle()
}

fn merge_difference(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else {
        return to.clone();
    };
    let removed = old
        .keys()
        .filter(|key| !new.contains_key(key))
        .map(|key| (key, Value::Null));
    removed
        .chain(
            new.iter()
                .map(|(key, field)| (key, merge_difference(&from[key], field))),
        )
        .collect::<Map>()
        .into()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_merge_patch_reaches_any_target(mut from in any_tree(), to in any_tree()) {
        let patch = merge_difference(&from, &to);
        merge_patch(&mut from, &patch);
        prop_assert_eq!(from, to);
    }

    #[test]
    fn json_patch_operations_undo_each_other(tree in any_tree(), added in any_tree()) {
        let mut document = value!({"tree": &tree, "list": [1, 2]});
        let before = document.clone();
        let patch = value!([
            {"op": "add", "path": "/list/1", "value": &added},
            {"op": "copy", "from": "/tree", "path": "/a~1b"},
            {"op": "move", "from": "/list/-2", "path": "/tree"},
            {"op": "test", "path": "/tree", "value": &added},
            {"op": "move", "from": "/a~1b", "path": "/tree"},
        ]);
        json_patch(&mut document, &patch).unwrap();
        prop_assert_eq!(document, before);
    }

    #[test]
    fn a_strategic_merge_keeps_both_orders(old in some_names(), named in some_names()) {
        let mut pod = containers(&old);
        strategic_merge_patch(Pod::SCHEMA, &mut pod, &containers(&named)).unwrap();
        let (from_patch, others): (Vec<u8>, Vec<u8>) = container_names(&pod).into_iter().partition(|name| named.contains(name));
        prop_assert_eq!(others, old.into_iter().filter(|name| !named.contains(name)).collect::<Vec<_>>());
        prop_assert_eq!(from_patch, named);
    }

    #[test]
    fn managers_come_out_the_same_whether_or_not_their_fields_are_read(steps in prop::collection::vec((0..2usize, some_names(), 0..3, any_tree()), 1..8)) {
        let mut live: Option<Value> = None;
        for (who, names, generation, tree) in steps {
            let (manager, mut object) = (manager(["one", "two"][who]), containers(&names));
            object.metadata_mut().set("generation", generation);
            object.at("spec").set("untyped", tree);
            // As a tree, a manager's fields are always read.
            let parsed = live.as_ref().map(|live| parse(&live.to_string()));
            let mut expected = object.clone();
            ready(manager.update(parsed.as_ref(), &mut expected));
            ready(manager.update(live.as_ref(), &mut object));
            for name in ["one", "two"] {
                prop_assert_eq!(parse(&fields_of(&object, name)), parse(&fields_of(&expected, name)));
            }
            live = Some(object);
        }
    }

    #[test]
    fn an_object_holds_what_its_appliers_last_stated(steps in prop::collection::vec((0..2usize, some_names()), 1..6)) {
        let (mut live, mut stated) = (None, [Vec::new(), Vec::new()]);
        for (who, names) in steps {
            let name = ["one", "two"][who];
            let pod = apply(name, live.as_ref(), containers(&names), false).unwrap();
            let again = apply(name, Some(&pod), containers(&names), false).unwrap();
            prop_assert_eq!(container_names(&again), container_names(&pod));
            stated[who] = names;
            let (mut found, mut wanted) = (container_names(&pod), stated.concat());
            found.sort();
            wanted.sort();
            wanted.dedup();
            prop_assert_eq!(found, wanted);
            live = Some(pod);
        }
    }
}

#[test]
fn a_json_patch_that_is_given_up_stops() {
    let (patch, mut target) = (
        vec![value!({"op": "add", "path": "/-", "value": 1}); 1000].into(),
        value!([]),
    );
    assert!(pintle_value::effort::until(|| true, || json_patch(&mut target, &patch)).is_none());
    assert!(target.items().len() < 10);
}

#[test]
fn json_patches_are_bounded() {
    let doubling = (0..40)
        .map(|_| value!({"op": "copy", "from": "/a", "path": "/a/-"}))
        .collect();
    assert!(
        json_patch(&mut value!({"a": [1]}), &doubling)
            .unwrap_err()
            .message
            .contains("copies too much")
    );
    let deepening = (1..400)
        .map(|depth| value!({"op": "add", "path": "/a".repeat(depth), "value": {}}))
        .collect();
    assert!(
        json_patch(&mut value!({}), &deepening)
            .unwrap_err()
            .message
            .contains("too deeply")
    );
    assert_eq!(
        json_patch(
            &mut value!({}),
            &vec![value!({}); MAX_OPERATIONS + 1].into()
        )
        .unwrap_err()
        .code,
        413
    );
}

#[test]
fn strategic_directives() {
    let old = "{metadata: {finalizers: [a, b]}, spec: {strategy: {type: R, rollingUpdate: {maxSurge: 1}}, template: {spec: {containers: [{name: a, args: [x]}, {name: b}]}}}}";
    let containers = |patch: &str| format!("spec: {{template: {{spec: {{{patch}}}}}}}");
    let pod_spec = ["spec", "template", "spec", "containers"].as_slice();
    for (patch, path, expected) in [
        (
            "metadata: {$deleteFromPrimitiveList/finalizers: [a], finalizers: [c]}".into(),
            ["metadata", "finalizers"].as_slice(),
            "[c, b]",
        ),
        (
            "spec: {strategy: {$retainKeys: [type], type: X}}".into(),
            &["spec", "strategy"],
            "{type: X}",
        ),
        (
            "spec: {strategy: {$patch: delete}}".into(),
            &["spec", "strategy"],
            "{}",
        ),
        (
            containers("containers: [{name: a, $patch: delete}]"),
            pod_spec,
            "[{name: b}]",
        ),
        (
            containers("containers: [{$patch: replace}, {name: c}]"),
            pod_spec,
            "[{name: c}]",
        ),
        (
            containers("containers: [{name: a, args: [z]}]"),
            pod_spec,
            "[{name: a, args: [z]}, {name: b}]",
        ),
        (
            containers("$setElementOrder/containers: [{name: b}, {name: a}]"),
            pod_spec,
            "[{name: b}, {name: a, args: [x]}]",
        ),
    ] {
        let mut object = parse(old);
        strategic_merge_patch(Deployment::SCHEMA, &mut object, &parse(&patch)).unwrap();
        assert_eq!(
            path.iter().fold(&object, |inner, key| &inner[*key]),
            &parse(expected),
            "{patch}"
        );
    }
}

#[test]
fn apply_conflicts_until_forced() {
    let image = |name: &str| value!({"spec": {"containers": [{"name": "a", "image": name}]}});
    let pod = apply("one", None, image("x"), false).unwrap();
    let refusal = apply("two", Some(&pod), image("y"), false).unwrap_err();
    assert_eq!(
        refusal.message,
        r#"Apply failed with 1 conflict: conflict with "one": .spec.containers[name="a"].image"#
    );
    let pod = apply("two", Some(&pod), image("y"), true).unwrap();
    assert_eq!(
        fields_of(&pod, "one"),
        r#"{"f:spec":{"f:containers":{"k:{\"name\":\"a\"}":{".":{},"f:name":{}}}}}"#
    );
}

#[test]
fn apply_names_undeclared_fields() {
    let refusal = apply(
        "one",
        None,
        parse("spec: {containers: [{name: a, imag: b}]}"),
        false,
    )
    .unwrap_err();
    assert!(
        refusal
            .message
            .ends_with(r#".spec.containers[name="a"].imag: field not declared in schema"#),
        "{refusal}"
    );
}

#[test]
fn an_update_takes_what_it_changes() {
    let live = apply(
        "one",
        None,
        parse("metadata: {labels: {a: x, b: x}}"),
        false,
    )
    .unwrap();
    let mut object = live.clone();
    merge_patch(
        &mut object,
        &parse("{metadata: {labels: {a: z}}, status: {phase: Failed}}"),
    );
    ready(manager("two").update(Some(&live), &mut object));
    assert_eq!(
        fields_of(&object, "one"),
        r#"{"f:metadata":{"f:labels":{"f:b":{}}}}"#
    );
    assert_eq!(
        fields_of(&object, "two"),
        r#"{"f:metadata":{"f:labels":{"f:a":{}}}}"#
    );
}

#[test]
fn a_stored_manager_loses_a_field_however_it_is_spelt_and_keeps_the_rest() {
    let labelled = r#"{"f:metadata":{"f:labels":{"f:a":{}}}}"#;
    for spelling in [labelled, &labelled.replace("f:m", "f:\\u006d")] {
        let mut live = apply("one", None, parse("metadata: {labels: {a: x}}"), false).unwrap();
        let mut entry = live.metadata()["managedFields"][0].clone();
        entry.set("fieldsV1", Value::Raw(spelling.into()));
        live.metadata_mut().set("managedFields", vec![entry]);
        for (patch, is_kept) in [
            ("spec: {nodeName: x}", true),
            ("metadata: {labels: {a: z}}", false),
        ] {
            let mut object = live.clone();
            merge_patch(&mut object, &parse(patch));
            ready(manager("two").update(Some(&live), &mut object));
            assert_eq!(
                fields_of(&object, "one").contains("f:a"),
                is_kept,
                "{spelling} {patch}"
            );
            assert_eq!(
                apply("two", Some(&live), parse(patch), false).is_ok(),
                is_kept
            );
        }
    }
}

#[test]
fn a_claim_to_an_unmanaged_field_ends_when_its_manager_changes_it() {
    let mut live = parse("metadata: {generation: 1, labels: {a: x}}");
    ready(manager("one").update(None, &mut live));
    let claim = r#"{"f:metadata":{"f:generation":{},"f:labels":{}}}"#;
    live.metadata_mut().at("managedFields").items_mut()[0]
        .set("fieldsV1", Value::Raw(claim.into()));
    let mut object = live.clone();
    object.metadata_mut().set("generation", 2);
    ready(manager("one").update(Some(&live), &mut object));
    assert_eq!(
        fields_of(&object, "one"),
        r#"{"f:metadata":{"f:labels":{}}}"#
    );
}

#[test]
fn old_updaters_are_lumped_together() {
    let mut object = apply("first", None, parse("metadata: {labels: {a: x}}"), false).unwrap();
    for name in (10..25).map(|number| format!("m{number}")) {
        let live = object.clone();
        object.metadata_mut().at("labels").set(&name, "x");
        ready(manager(&name).update(Some(&live), &mut object));
    }
    assert_eq!(object.metadata()["managedFields"].items().len(), 11);
    assert_eq!(
        fields_of(&object, "ancient-changes").matches("f:m").count() - 1,
        6
    );
}
