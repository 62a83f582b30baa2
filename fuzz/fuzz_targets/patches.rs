//! Any JSON may be sent as any kind of patch, and a merge patch has no more effect the second time.

#![no_main]

use pintle_api::Type;
use pintle_api::core_v1::Pod;
use pintle_patch::{json_patch, merge_patch, strategic_merge_patch};
use pintle_value::{json, value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(patch) = json::parse(bytes) else {
        return;
    };
    let pod = value!({
        "metadata": {"name": "a", "finalizers": ["a", "b"]},
        "spec": {"containers": [{"name": "a", "ports": [{"containerPort": 1}]}, {"name": "b"}]}
    });
    let _ = json_patch(&mut pod.clone(), &patch);
    let _ = strategic_merge_patch(Pod::SCHEMA, &mut pod.clone(), &patch);

    let mut once = pod;
    merge_patch(&mut once, &patch);
    let mut twice = once.clone();
    merge_patch(&mut twice, &patch);
    assert_eq!(once, twice);
});
