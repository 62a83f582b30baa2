//! The codecs, on random objects of every built-in kind and on upstream's fixtures where those are at hand.

use std::path::Path;

use pintle_api::core_v1::{Pod, PodMut};
use pintle_api::{Declaration, Type, View};
use pintle_schema::protobuf::{self, Envelope, Stamp, Transcoder, WrittenBy};
use pintle_schema::{Schema, Shape, json, normalize};
use pintle_value::{Map, Value, value, yaml};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn kinds() -> Vec<&'static Declaration> {
    let is_stored = |schema: &Schema| {
        schema
            .child("metadata")
            .and_then(|metadata| metadata.child("uid"))
            .is_some()
    };
    pintle_api::types()
        .iter()
        .filter(|declared| is_stored(declared.schema) && declared.schema.child("kind").is_some())
        .collect()
}

/// A value that fits the schema, but is seldom in normal form.
fn arbitrary(schema: &Schema, depth: usize, random: &mut fastrand::Rng) -> Value {
    let mut pick = |choices: Value| choices[random.usize(..choices.items().len())].clone();
    match &schema.shape {
        Shape::Bool => pick(value!([true, false])),
        Shape::Int32 => pick(value!([0, 1, -1, i32::MAX])),
        Shape::Int64 => pick(value!([0, 300, i64::MIN])),
        Shape::Number => pick(value!([0, 1.5, 1e30])),
        Shape::String => pick(value!(["", "a", "<é>\n\"", "long ".repeat(40)])),
        Shape::Bytes => pick(value!(["AA==", "aGVs\nbG8="])),
        Shape::Time => pick(value!([
            null,
            "2001-02-03T04:05:06.7+01:00",
            "1970-01-01T00:00:00Z"
        ])),
        Shape::MicroTime => pick(value!([null, "2001-02-03T04:05:06.000007Z"])),
        Shape::Quantity => pick(value!([0, "0.5", "1024Mi", 2000])),
        Shape::IntOrString => pick(value!([0, 80, "", "http"])),
        Shape::Raw(_) | Shape::Any => pick(value!([{"b": [1, null], "a": "<"}, 7])),
        _ if depth == 0 => Value::Null,
        Shape::List(list) => (0..random.usize(1..3))
            .map(|_| arbitrary(&list.items, depth.max(2) - 1, random))
            .collect(),
        Shape::Dict(dict) => Map::from_iter(
            ["", "key"].map(|key| (key, arbitrary(&dict.values, depth.max(2) - 1, random))),
        )
        .into(),
        Shape::Struct(declared) if declared.is_choice => {
            arbitrary(&declared.fields[random.usize(..2)].schema, depth, random)
        }
        Shape::Struct(declared) => {
            let chosen: Vec<_> = declared
                .fields
                .iter()
                .filter(|field| field.number > 0 && random.usize(..declared.fields.len()) < 4)
                .collect();
            let carried = chosen.into_iter().filter(|field| {
                !(declared.is_resource && matches!(field.name.as_str(), "kind" | "apiVersion"))
            });
            carried
                .map(|field| {
                    (
                        field.name.clone(),
                        arbitrary(&field.schema, depth - 1, random),
                    )
                })
                .collect::<Map>()
                .into()
        }
    }
}

fn encoded(schema: &Schema, object: &Value) -> Vec<u8> {
    let mut message = Vec::new();
    protobuf::encode(schema, object, &mut message);
    message
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_encoding_reads_back(kind in prop::sample::select(kinds()), seed: u64) {
        let schema = kind.schema;
        let mut object = arbitrary(schema, 7, &mut fastrand::Rng::with_seed(seed));
        normalize(schema, &mut object).unwrap();
        let normal = object.clone();
        normalize(schema, &mut object).unwrap();
        prop_assert!(object.is_same(&normal));
        prop_assert_eq!(&json::decode(schema, &json::to_vec(schema, &object)).unwrap(), &object);
        let message = encoded(schema, &object);
        prop_assert_eq!(&protobuf::decode(schema, &message, WrittenBy::Client).unwrap(), &object);

        let mut stored = protobuf::decode(schema, &message, WrittenBy::Store).unwrap();
        // What comes from the store is taken to be in normal form, unseen.
        prop_assert_eq!(&json::decode(schema, &json::to_vec(schema, &stored)).unwrap(), &stored);
        stored.metadata_mut().set("resourceVersion", "42");
        let (mut transcoded, mut spliced) = (Vec::new(), Vec::new());
        Transcoder::default().write(schema, &message, Stamp { resource_version: "42", ..Stamp::default() }, &mut transcoded).unwrap();
        prop_assert_eq!(text(transcoded), text(json::to_vec(schema, &stored)));
        let whole = protobuf::encode_object(schema, &object);
        let seams = protobuf::Seams::find(&whole).unwrap();
        seams.write("42", |part, out| out.extend_from_slice(&whole[part]), &mut spliced);
        prop_assert_eq!(seams.size("42"), spliced.len());
        prop_assert_eq!(spliced, encoded(schema, &stored));
    }

    #[test]
    fn a_list_transcodes_as_its_members_do_alone(kind in prop::sample::select(kinds()), seed: u64, minor in 28u8..=36) {
        let (schema, style, mut rng) = (kind.schema, json::Style { minor: Some(minor) }, fastrand::Rng::with_seed(seed));
        let [first, mut second] = [(); 2].map(|()| arbitrary(schema, 5, &mut rng));
        let shared = first.fields().keys().filter(|_| rng.bool());
        shared.for_each(|key| second.copy_field(key, &first));
        let messages = [&first, &second, &second, &first, &second, &first].map(|object| {
            let mut object = object.clone();
            normalize(schema, &mut object).unwrap();
            encoded(schema, &object)
        });
        let (mut transcoder, mut listed, mut written) = (Transcoder::for_list(style, 8), Vec::new(), Vec::new());
        for message in &messages {
            transcoder.write(schema, message, Stamp::default(), &mut listed).unwrap();
            style.write(schema, &protobuf::decode(schema, message, WrittenBy::Store).unwrap(), &mut written);
        }
        prop_assert_eq!(text(listed), text(written));
    }

    #[test]
    fn damaged_protobuf_is_refused_or_stored_readably(kind in prop::sample::select(kinds()), seed: u64, at: prop::sample::Index, byte: u8) {
        let mut message = encoded(kind.schema, &arbitrary(kind.schema, 5, &mut fastrand::Rng::with_seed(seed)));
        *at.get_mut(&mut message) = byte;
        if let Ok(object) = protobuf::decode(kind.schema, &message, WrittenBy::Client) {
            let mut transcoded = Vec::new();
            Transcoder::default().write(kind.schema, &encoded(kind.schema, &object), Stamp::default(), &mut transcoded).unwrap();
            prop_assert!(pintle_value::json::parse(&transcoded).is_ok());
        }
    }
}

#[test]
fn normal_form_is_what_go_writes() {
    let sent = "{spec: {hostPID: false, priority: 0, colour: red, containers: [{name: a, args: [], resources: {limits: {cpu: 0.5}}, x: 1}, null]}}";
    let mut pod = yaml::parse(sent.as_bytes()).unwrap();
    assert_eq!(
        normalize(Pod::SCHEMA, &mut pod).unwrap(),
        ["spec.colour", "spec.containers[0].x"]
    );
    let containers =
        r#"[{"name":"a","resources":{"limits":{"cpu":"500m"}}},{"name":"","resources":{}}]"#;
    assert_eq!(
        text(json::to_vec(Pod::SCHEMA, &pod)),
        format!(
            r#"{{"metadata":{{}},"spec":{{"containers":{containers},"priority":0}},"status":{{}}}}"#
        )
    );
    let error = normalize(
        Pod::SCHEMA,
        &mut value!({"spec": {"containers": [{"name": 5}]}}),
    )
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "spec.containers[0].name: cannot unmarshal number: expected a string"
    );
}

#[test]
fn views_know_their_paths_and_slots_make_theirs() {
    let mut pod = value!({"spec": {"containers": [{"name": "a"}]}});
    for mut container in PodMut::new(&mut pod).spec().containers().each() {
        container.resources().limits().at("cpu").default_to("1");
        assert!(container.liveness_probe().existing().is_none());
    }
    let limit = Pod::new(&pod)
        .spec()
        .containers()
        .at(0)
        .resources()
        .limits()
        .at("cpu");
    assert_eq!(
        (limit.field_path().as_str(), limit.get().value()),
        ("spec.containers[0].resources.limits[cpu]", 1)
    );
}

/// Set `PINTLE_ROUNDTRIP_FIXTURES` to a copy of `testdata/HEAD` from the kubernetes/api repository at 1.34.
#[test]
#[ignore = "needs PINTLE_ROUNDTRIP_FIXTURES"]
fn upstream_fixtures_convert_byte_for_byte() {
    let folder = std::env::var_os("PINTLE_ROUNDTRIP_FIXTURES").expect("PINTLE_ROUNDTRIP_FIXTURES");
    let mut checked = 0;
    for path in Path::new(&folder)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path
            .extension()
            .is_some_and(|extension| extension == "json")
        {
            check_fixture(&path);
            checked += 1;
        }
    }
    assert!(checked > 0, "no fixtures in {folder:?}");
}

fn check_fixture(path: &Path) {
    let [as_json, as_protobuf, as_yaml] =
        ["json", "pb", "yaml"].map(|ending| std::fs::read(path.with_extension(ending)).unwrap());
    let envelope = Envelope::open(&as_protobuf).unwrap();
    let kind = path
        .file_stem()
        .unwrap()
        .to_str()
        .unwrap()
        .rsplit('.')
        .next()
        .unwrap();
    let schema = pintle_api::schema_of(envelope.api_version, kind)
        .or(pintle_api::schema_of("meta.k8s.io/v1", kind))
        .unwrap();

    let from_json = json::decode(schema, &as_json).unwrap();
    let encoded = protobuf::encode_object(schema, &from_json);
    // Some fields of releases after the fixtures' are written even when they are empty, in two bytes each.
    let later_fields = match kind {
        "ListOptions" => 1,
        "CustomResourceDefinition" => 2,
        _ => 0,
    };
    assert_eq!(
        encoded.len(),
        as_protobuf.len() + 2 * later_fields,
        "{path:?}"
    );
    assert!(
        later_fields > 0 || encoded == as_protobuf,
        "{path:?} to protobuf"
    );
    let read_back = protobuf::decode_object(schema, &encoded, WrittenBy::Client).unwrap();
    let from_protobuf = protobuf::decode_object(schema, &as_protobuf, WrittenBy::Client).unwrap();
    assert_eq!(read_back, from_protobuf, "{path:?}");
    assert_eq!(
        text(pintle_value::json::indent(&json::to_vec(
            schema,
            &from_protobuf
        ))),
        text(as_json).trim_end(),
        "{path:?}"
    );
    let mut from_yaml = yaml::parse(&as_yaml).unwrap();
    normalize(schema, &mut from_yaml).unwrap();
    assert_eq!(from_yaml, from_json, "{path:?} as YAML");
}
