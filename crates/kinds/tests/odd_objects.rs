//! Every kind's rules, on random objects that fit its schema and little else.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use pintle_kinds::{Catalog, KindOptions, Release, Resource, Write};
use pintle_request::{Notes, User};
use pintle_schema::protobuf::{self, Excerpt, Excerpts};
use pintle_schema::{Schema, Shape};
use pintle_value::{FieldErrors, Map, Value, value};

/// For each resource. Raise it to search further.
const SEEDS: u64 = 50;
const TEXTS: &str = "|a|b|é|aé€😀|*|*.a|/|a/b|/a/../b|.|..|-|:|a:b|=|,| |0|-1|1-3,2|99999999999999999999|\
    100%|None|True|Ready|cpu|memory|storage|hugepages-2Mi|hugepages-0|hugepages-|example.com/a|\
    kubernetes.io/a|192.0.2.1|192.0.2.01|::1|192.0.2.0/24|192.0.2.0/0|2001:db8::/129|https://a/é|\
    * * * * *|*/0 é * * *|@every|TZ=|true|{}|[]|[{}]|metadata.labels['|$(";

fn text(random: &mut Rng) -> &'static str {
    random.choice(Vec::from_iter(TEXTS.split('|'))).unwrap()
}

fn odd(schema: &Schema, depth: usize, random: &mut Rng) -> Value {
    let mut pick = |choices: Value| random.choice(choices.items()).unwrap().clone();
    match &schema.shape {
        Shape::Bool => pick(value!([true, false])),
        Shape::Int32 => pick(value!([0, 1, 2, -1, 65536, i32::MIN, i32::MAX])),
        Shape::Int64 | Shape::Number => pick(value!([0, 1, -1, 600, i64::MIN, i64::MAX])),
        Shape::String => text(random).into(),
        Shape::Bytes => pick(value!(["", "/w==", "e30="])),
        Shape::Time => pick(value!(["0001-01-01T00:00:01Z", "9999-12-31T23:59:59Z"])),
        Shape::MicroTime => "0001-01-01T00:00:00.000001Z".into(),
        Shape::Quantity => pick(value!([
            0, 1, -1, "1n", "2Mi", "8Ei", "9e36", "-9e36", "1e999"
        ])),
        Shape::IntOrString => pick(value!([
            0,
            -1,
            i32::MAX,
            "",
            "%",
            "-1%",
            "9999999999999999999%"
        ])),
        Shape::Raw(_) | Shape::Any => pick(value!([{}, {"a": [1]}, 7, "a"])),
        _ if depth == 0 => Value::Null,
        Shape::List(list) => (0..random.usize(..4))
            .map(|_| odd(&list.items, depth - 1, random))
            .collect(),
        Shape::Dict(dict) => (0..random.usize(..4))
            .map(|_| (text(random), odd(&dict.values, depth - 1, random)))
            .collect::<Map>()
            .into(),
        Shape::Struct(declared) => {
            let mut object = Value::object();
            for field in declared.fields.iter() {
                if random.usize(..declared.fields.len() + 2) > 5 || random.u8(..5) == 0 {
                    continue;
                }
                let mut value = odd(&field.schema, depth - 1, random);
                if let (Value::String(_), Some(known)) = (&value, random.choice(field.enumeration))
                {
                    value = known.split('@').next().into();
                }
                object.set(&field.name, value);
            }
            object
        }
    }
}

/// `old`, with parts of `other` in it.
fn cross(old: &Value, other: &Value, random: &mut Rng) -> Value {
    let mut new = old.clone();
    match (&mut new, other) {
        (Value::Object(fields), Value::Object(others)) => {
            for (key, other) in others.iter() {
                fields.insert(key, cross(&old[key], other, random));
            }
        }
        _ if random.u8(..4) == 0 => return other.clone(),
        _ => {}
    }
    new
}

fn settle(row: &Resource, object: &mut Value) {
    assert_eq!(row.rules.coerce(object).unwrap(), [""; 0]);
}

fn write(row: &Resource, old: Option<&Value>, subresource: &str, mut object: Value) -> Value {
    let (rules, user, notes) = (&row.rules, &User::api_server(), Notes::default());
    let write = Write {
        old,
        subresource,
        user,
    };
    settle(row, &mut object);
    rules.default(&mut object);
    settle(row, &mut object);
    rules.prepare(write, &mut object);
    settle(row, &mut object);
    rules.validate(write, &object, &mut FieldErrors::new());
    // What is invalid today may have been stored by another release.
    rules.warn(write, &object, &notes);
    rules.canonicalize(&mut object);
    // Reading it back shows whether this left any default out.
    rules.default_over(&mut object, old.unwrap_or(&Value::Null));
    settle(row, &mut object);
    object
}

fn excerpt(schema: &Schema, parts: &[Excerpt], object: &Value) -> Value {
    if parts.is_empty() {
        return object.clone();
    }
    let mut message = Vec::new();
    protobuf::encode(schema, object, &mut message);
    let excerpts = Excerpts::new(schema, parts).unwrap();
    excerpts.decode(&message).unwrap()
}

fn read(row: &Resource, object: &Value) {
    let (rules, schema) = (&row.rules, row.schema());
    let mut defaulted = object.clone();
    rules.default(&mut defaulted);
    settle(row, &mut defaulted);
    assert_eq!(&defaulted, object, "reads copy the stored bytes");

    let cells = rules.row(object);
    assert_eq!(cells["cells"].items().len(), rules.columns().len());
    assert_eq!(
        rules.row(&excerpt(schema, rules.row_parts(), object)),
        cells
    );
    assert_eq!(
        rules.field_values(&excerpt(schema, rules.field_parts(), object)),
        rules.field_values(object)
    );
    rules.grace_period(object, None);
}

fn live_through(catalog: &Catalog, row: &Resource, random: &mut Rng) {
    let [first, second] = [(); 2].map(|()| {
        let mut object = odd(row.schema(), 12, random);
        object.set("apiVersion", &row.api_version);
        object.set("kind", &row.kind);
        object
    });
    let mut stored = write(row, None, "", first);
    let own = row.subresources.iter().filter(|it| it.exchanges.is_none());
    for subresource in own.map(|it| it.name).chain([""]) {
        stored = write(
            row,
            Some(&stored),
            subresource,
            cross(&stored, &second, random),
        );
        read(row, &stored);
    }
    for other in catalog.resources() {
        if (other.stored_group(), &other.plural) == (row.stored_group(), &row.plural)
            && other.api_version != row.api_version
        {
            let _may_refuse = row.rules.convert(stored.clone(), &other.api_version);
        }
    }
}

#[test]
fn rules_keep_to_the_schema_and_never_panic() {
    let mut failures = Vec::new();
    for release in [Release::OLDEST, Release::NEWEST] {
        let catalog = Catalog::new(&KindOptions {
            emulated_version: Some(release),
            runtime_config: vec!["api/beta=true".into()],
            ..KindOptions::default()
        });
        let catalog = catalog.unwrap();
        for row in catalog.resources() {
            let fails = |seed: &u64| {
                let run = || live_through(&catalog, row, &mut Rng::with_seed(*seed));
                catch_unwind(AssertUnwindSafe(run)).is_err()
            };
            let seed = (0..SEEDS).find(fails);
            let (version, kind) = (&row.api_version, &row.kind);
            failures.extend(seed.map(|seed| format!("{release} {version} {kind}, seed {seed}")));
        }
    }
    assert_eq!(failures, [""; 0]);
}
