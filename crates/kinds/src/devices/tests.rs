use crate::testing::*;

#[test]
fn claims() {
    let claims = subject(
        "resource.k8s.io/v1/resourceclaims",
        "spec: {devices: {requests: [{name: r, exactly: {deviceClassName: c}}]}}",
    );
    assert_has(
        &claims.create("{}").object,
        "spec: {devices: {requests: [{exactly: {allocationMode: ExactCount, count: 1}}]}}",
    );
    claims.check_creates(&[(
        "spec: {devices: {constraints: [{requests: [other], matchAttribute: a.b/c}]}}",
        "spec.devices.constraints[0].requests[0]: Invalid value",
    )]);
    claims.check_updates("status", &[
        ("status: {allocation: {devices: {results: [{request: r, driver: d, pool: p, device: a}]}}}", ""),
        ("status: {reservedFor: [{resource: pods, name: a, uid: u}]}", "status.reservedFor: Forbidden"),
    ]);
}

#[test]
fn classes_and_slices() {
    subject(
        "resource.k8s.io/v1/deviceclasses",
        "spec: {selectors: [{cel: {expression: \"device.driver == 'a'\"}}]}",
    )
    .check_creates(&[(
        "spec: {selectors: [{cel: {expression: device.colour}}]}",
        "spec.selectors[0].cel.expression: Invalid value",
    )]);
    subject("resource.k8s.io/v1/resourceslices", "spec: {driver: d, allNodes: true, pool: {name: p, resourceSliceCount: 1}}").check_creates(&[
        ("spec: {nodeName: a}", "spec: Invalid value"),
        ("spec: {devices: [{name: a, attributes: {v: {version: 1.02.3}, w: {version: 1.2.3-rc.1+b}}}]}", "spec.devices[0].attributes[v].version: Invalid value"),
    ]);
}

#[test]
fn later_releases_warn_of_capitals_and_skip_the_items_of_an_overfull_list() {
    let base =
        "spec: {driver: GPU.example.com, allNodes: true, pool: {name: p, resourceSliceCount: 1}}";
    let slices = crate::testing::subject_in(
        crate::Release::NEWEST,
        "resource.k8s.io/v1/resourceslices",
        base,
    );
    assert_eq!(slices.create("{}").warnings.len(), 1);
    let devices = ["{name: Same}"; 129].join(",");
    let faults = slices
        .create(&format!("spec: {{devices: [{devices}]}}"))
        .faults;
    assert_eq!(faults, "spec.devices: Too many");
}

#[test]
fn a_capacitys_steps_are_counted_exactly() {
    let base = "spec: {driver: d, allNodes: true, pool: {name: p, resourceSliceCount: 1}}";
    let path = "resource.k8s.io/v1/resourceslices";
    let slices = crate::testing::subject_in(crate::Release::NEWEST, path, base);
    let faults = |min: &str, default: &str| {
        let policy = format!("{{default: '{default}', validRange: {{min: '{min}', step: 2}}}}");
        let capacity = format!("{{c: {{value: '1e999', requestPolicy: {policy}}}}}");
        let device = format!("{{name: a, allowMultipleAllocations: true, capacity: {capacity}}}");
        slices
            .create(&format!("spec: {{devices: [{device}]}}"))
            .faults
    };
    assert_eq!(faults("1", "9007199254740993"), "");
    assert!(faults("0", "9007199254740993").ends_with("validRange.step: Invalid value"));
    assert!(faults("-1e999", "1e999").ends_with("validRange.step: Invalid value"));
}
