//! The codecs, apply and CEL, each alone.

use std::hint::black_box;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use pintle_api::Type;
use pintle_api::core_v1::Pod;
use pintle_cel::{AdmissionInputs, Env, Evaluation, Expect, RUNTIME_BUDGET};
use pintle_patch::{FieldManager, OneVersion};
use pintle_schema::protobuf::{self, Stamp, WrittenBy};
use pintle_schema::{json, normalize};
use pintle_value::yaml;

use crate::{Outcome, pods};

const BATCH: u32 = 100;
const TIME_FOR_EACH: Duration = Duration::from_millis(500);

/// Prints the quickest batch's time for one call, which other programs disturb least.
fn time<T>(name: &str, mut call: impl FnMut() -> T) {
    let (began, mut best) = (Instant::now(), Duration::MAX);
    while began.elapsed() < TIME_FOR_EACH {
        let batch = Instant::now();
        (0..BATCH).for_each(|_| drop(black_box(call())));
        best = best.min(batch.elapsed() / BATCH);
    }
    println!("| {name} | {:.1} |", best.as_secs_f64() * 1e6);
}

pub(crate) fn run() -> Outcome {
    let schema = Pod::SCHEMA;
    let manager = FieldManager {
        name: "bench",
        schema,
        api_version: "v1",
        subresource: "",
        reset_fields: &[],
        versions: &OneVersion,
    };
    let apply = |live, config| {
        manager
            .apply(live, config, false)
            .now_or_never()
            .ok_or("apply waited")
    };
    let (first, second) = (pods::pod(1, 1), pods::pod(1, 2));
    let mut pod = apply(None, &first)??;
    pintle_patch::merge_patch(&mut pod, &pods::running(1, 0));
    normalize(schema, &mut pod)?;
    let (as_json, as_yaml, mut message) = (
        json::to_vec(schema, &pod),
        yaml::to_string(&pod),
        Vec::new(),
    );
    protobuf::encode(schema, &pod, &mut message);

    println!(
        "| A pod of {} bytes of JSON | µs |\n|---|--:|",
        as_json.len()
    );
    time("JSON to tree", || json::decode(schema, &as_json));
    time("tree to JSON", || json::to_vec(schema, &pod));
    time("YAML to tree", || yaml::parse(as_yaml.as_bytes()));
    time("protobuf to tree", || {
        protobuf::decode(schema, &message, WrittenBy::Store)
    });
    time("tree to protobuf", || protobuf::encode_object(schema, &pod));
    time("protobuf to JSON", || {
        protobuf::Transcoder::default().write(schema, &message, Stamp::default(), &mut Vec::new())
    });
    let report = pods::running(1, 1);
    time("strategic merge patch", || {
        pintle_patch::strategic_merge_patch(schema, &mut pod.clone(), &report)
    });
    time("server-side apply", || apply(Some(&pod), &second));

    let rule = "object.spec.containers.all(c, c.image.startsWith('images.example.com/') && has(c.resources.limits))";
    let compile = || Env::admission(AdmissionInputs::default()).compile(rule, Expect::Bool);
    let program = compile().map_err(|error| error.to_string())?;
    time("CEL compile", compile);
    time("CEL evaluate", || {
        Evaluation::new(RUNTIME_BUDGET)
            .with("object", &pod)
            .test(&program)
    });
    Ok(())
}
