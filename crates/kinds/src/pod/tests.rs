use pintle_release::Release;

use crate::testing::*;

const BASE: &str = "spec: {serviceAccountName: default, containers: [{name: a, image: 'b:1'}]}";

fn pods() -> Subject {
    subject("pods", BASE)
}

fn container(fields: &str) -> String {
    format!("spec: {{containers: [{{name: a, image: 'b:1', {fields}}}]}}")
}

#[test]
fn defaults() {
    let sent = "spec: {hostNetwork: true, volumes: [{name: v}], containers: [{name: a, image: b, ports: [{containerPort: 80}], resources: {limits: {cpu: 100u, memory: 1Gi}}}]}";
    let expected = "
        metadata: {generation: 1}
        spec:
          restartPolicy: Always
          serviceAccount: default
          containers: [{imagePullPolicy: Always, ports: [{hostPort: 80, protocol: TCP}], resources: {requests: {cpu: 1m, memory: 1Gi}}}]
        status: {phase: Pending, qosClass: Guaranteed}";
    let outcome = pods().create(sent);
    assert_has(&outcome.object, expected);
    assert!(
        outcome.object["spec"]["volumes"][0]
            .get("emptyDir")
            .is_some()
    );
}

#[test]
fn faults_of_containers() {
    for (fields, fault) in [
        (
            "ports: [{containerPort: 70000}]",
            "ports[0].containerPort: Invalid value",
        ),
        (
            "env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.phase}}}]",
            "env[0].valueFrom.fieldRef.fieldPath: Unsupported value",
        ),
        ("envFrom: [{}]", "envFrom: Invalid value"),
        (
            "volumeMounts: [{name: v, mountPath: /v}]",
            "volumeMounts[0].name: Not found",
        ),
        (
            "resources: {requests: {cpu: 2}, limits: {cpu: 1}}",
            "resources.requests: Invalid value",
        ),
        (
            "resources: {requests: {example.com/gpu: 1}}",
            "resources.limits: Required value",
        ),
        ("livenessProbe: {}", "livenessProbe: Required value"),
        (
            "lifecycle: {preStop: {sleep: {seconds: 31}}}",
            "lifecycle.preStop.sleep: Invalid value",
        ),
        (
            "securityContext: {privileged: true}",
            "securityContext.privileged: Forbidden",
        ),
    ] {
        assert_eq!(
            pods().create(&container(fields)).faults,
            format!("spec.containers[0].{fault}")
        );
    }
}

#[test]
fn faults_of_the_spec() {
    pods().check_creates(&[
        ("spec: {containers: []}", "spec.containers: Required value"),
        ("spec: {initContainers: [{name: a, image: b}]}", "spec.initContainers[0].name: Duplicate value"),
        ("spec: {volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]}", "spec.volumes[0].hostPath: Forbidden"),
        ("spec: {dnsPolicy: None}", "spec.dnsConfig: Required value"),
        ("spec: {tolerations: [{value: a}]}", "spec.tolerations[0].operator: Invalid value"),
        ("spec: {os: {name: windows}, securityContext: {runAsUser: 1}}", "spec.securityContext.runAsUser: Forbidden"),
        ("spec: {nodeName: n1, schedulingGates: [{name: g}]}", "spec.nodeName: Forbidden"),
        ("metadata: {name: A, labels: {a: '-'}, finalizers: [hold]}", "metadata.finalizers[0]: Invalid value; metadata.labels: Invalid value; metadata.name: Invalid value"),
    ]);
}

#[test]
fn updates() {
    pods().check_updates("", &[
        ("spec: {activeDeadlineSeconds: 5, tolerations: [{operator: Exists}]}", ""),
        ("spec: {containers: [{name: a, image: 'b:2'}]}", ""),
        ("spec: {nodeSelector: {a: b}}", "spec: Forbidden"),
        ("metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}}", "metadata.annotations[container.apparmor.security.beta.kubernetes.io/a]: Forbidden"),
    ]);
    pods().check_updates(
        "status",
        &[
            ("status: {podIP: 10.0.0.1}", ""),
            (
                "status: {qosClass: Guaranteed}",
                "status.qosClass: Invalid value",
            ),
        ],
    );
    let debugged = (
        "ephemeralcontainers",
        "spec: {ephemeralContainers: [{name: d, image: e}]}",
    );
    assert_eq!(
        pods()
            .update(&[
                debugged,
                ("ephemeralcontainers", "spec: {ephemeralContainers: []}")
            ])
            .faults,
        "spec.ephemeralContainers: Forbidden"
    );
}

#[test]
fn a_resize_changes_only_cpu_and_memory() {
    let pods = subject("pods", &container("resources: {requests: {cpu: 1}}"));
    pods.check_updates(
        "resize",
        &[
            (&container("resources: {requests: {cpu: 2}}"), ""),
            (
                &container("resources: {requests: {cpu: 1, ephemeral-storage: 1Gi}}"),
                "spec: Forbidden",
            ),
            (
                &container("resources: {limits: {cpu: 1, memory: 1Gi}}"),
                "spec: Invalid value",
            ),
        ],
    );
}

#[test]
fn fields_follow_the_release() {
    let sent =
        "spec: {hostnameOverride: h, initContainers: [{name: i, image: b, restartPolicy: Always}]}";
    assert_has(
        &pods().create(sent).object,
        "spec: {hostnameOverride: null, initContainers: [{restartPolicy: Always}]}",
    );
    assert_has(
        &subject_in(Release::OLDEST, "pods", BASE)
            .create(sent)
            .object,
        "{metadata: {generation: null}, spec: {initContainers: [{restartPolicy: null}]}}",
    );
}

#[test]
fn warnings_name_their_field() {
    let warnings = pods().create(&container("env: [{name: A}, {name: A}, {name: A, value: '$(A):b'}], resources: {requests: {memory: 500m}}")).warnings;
    let paths: Vec<&str> = warnings
        .iter()
        .filter_map(|warning| warning.split(':').next())
        .collect();
    assert_eq!(
        paths,
        [
            "spec.containers[0].resources.requests[memory]",
            "spec.containers[0].env[1]"
        ]
    );
}

#[test]
fn totals_count_sidecars_beside_later_init_containers() {
    let sized = |name: &str, cpu: u8, more: &str| {
        format!("{{name: {name}, image: b, resources: {{requests: {{cpu: {cpu}}}}}, {more}}}")
    };
    let spec = parse(&format!(
        "{{overhead: {{cpu: '1'}}, initContainers: [{}, {}], containers: [{}]}}",
        sized("s", 2, "restartPolicy: Always"),
        sized("i", 5, ""),
        sized("a", 3, "")
    ));
    let pod = pods().create(&format!("spec: {spec}")).object;
    assert_eq!(
        super::total_requests(pintle_api::View::new(&pod["spec"]))["cpu"].value(),
        8
    );
}

#[test]
fn table() {
    for (status, expected) in [
        ("{}", ["0/1", "Pending", "0"]),
        (
            "{phase: Running, containerStatuses: [{name: a, ready: true, restartCount: 2, state: {running: {}}}]}",
            ["1/1", "Running", "2"],
        ),
        (
            "{containerStatuses: [{name: a, state: {terminated: {exitCode: 3}}}]}",
            ["0/1", "ExitCode:3", "0"],
        ),
        (
            "{initContainerStatuses: [{name: i, state: {waiting: {reason: ErrImagePull}}}]}",
            ["0/1", "Init:ErrImagePull", "0"],
        ),
    ] {
        assert_eq!(
            pods().cells(
                &pods()
                    .update(&[("status", &format!("status: {status}"))])
                    .object
            )[..3],
            expected
        );
    }
}

#[test]
fn the_parts_that_selectors_read_give_every_field() {
    use pintle_api::{Type, core_v1::Pod};
    use pintle_schema::protobuf::{Excerpts, encode};

    let pod = parse(
        "{spec: {nodeName: a, restartPolicy: b, schedulerName: c, serviceAccountName: d, hostNetwork: true},
          status: {phase: e, podIP: f, nominatedNodeName: g}}",
    );
    let (rules, mut message) = (pods().row.rules.clone(), Vec::new());
    encode(Pod::SCHEMA, &pod, &mut message);
    let parts = Excerpts::new(Pod::SCHEMA, rules.field_parts()).unwrap();
    assert_eq!(
        rules.field_values(&parts.decode(&message).unwrap()),
        ["a", "b", "c", "d", "true", "e", "f", "", "g"]
    );
}

const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/a";

fn annotated(key: &str, value: &str, spec: &str) -> String {
    format!("{{metadata: {{annotations: {{{key}: '{value}'}}}}, spec: {{{spec}}}}}")
}

#[test]
fn an_app_armor_annotation_becomes_a_field_with_a_warning() {
    const OF_POD: &str = "securityContext: {appArmorProfile: {type: RuntimeDefault}}";
    const AT_ODDS: &str = "spec.containers[0].securityContext.appArmorProfile.type: Forbidden";
    for (annotation, spec, faults, warnings, field) in [
        ("unconfined", "", "", 1, "Unconfined"),
        ("unconfined", OF_POD, "", 1, "Unconfined"),
        ("runtime/default", OF_POD, "", 0, ""),
        ("unconfined", "os: {name: windows}", "", 0, ""),
        ("", OF_POD, AT_ODDS, 1, ""),
        (
            "unconfined",
            "hostname: A",
            "spec.hostname: Invalid value",
            1,
            "",
        ),
    ] {
        let outcome = pods().create(&annotated(APP_ARMOR, annotation, spec));
        let context = &outcome.object["spec"]["containers"][0]["securityContext"];
        assert_eq!(
            (
                outcome.faults.as_str(),
                outcome.warnings.len(),
                context["appArmorProfile"]["type"].text()
            ),
            (faults, warnings, field),
            "{annotation} {spec}"
        );
    }
}

#[test]
fn a_templates_profiles_agree_with_its_annotations() {
    let templates = subject("podtemplates", &format!("template: {{{BASE}}}"));
    for (key, field, at) in [
        (APP_ARMOR, "appArmorProfile", "spec.containers[0]"),
        (
            "seccomp.security.alpha.kubernetes.io/pod",
            "seccompProfile",
            "spec",
        ),
    ] {
        let spec = format!("securityContext: {{{field}: {{type: RuntimeDefault}}}}");
        let template = |value| format!("template: {}", annotated(key, value, &spec));
        let fault = format!("template.{at}.securityContext.{field}.type: Forbidden");
        templates.check_creates(&[
            (&template("runtime/default"), ""),
            (&template("unconfined"), &fault),
        ]);
    }
}

#[test]
fn faults_of_annotations_and_windows_users() {
    let claims = "nodeName: n1, resourceClaims: [{name: c, resourceClaimName: c}]";
    let user = |name| {
        format!("spec: {{securityContext: {{windowsOptions: {{runAsUserName: '{name}'}}}}}}")
    };
    pods().check_creates(&[
        (&annotated("a", "b", claims), ""),
        (
            &annotated(super::MIRROR_ANNOTATION, "b", claims),
            "[]: Forbidden",
        ),
        (
            &annotated("scheduler.alpha.kubernetes.io/tolerations", "[1]", ""),
            "metadata.annotations: Invalid value",
        ),
        (&user(r"a\b"), ""),
        (
            &user(r"\b"),
            "spec.securityContext.windowsOptions.runAsUserName: Invalid value",
        ),
    ]);
}

#[test]
fn a_lifecycle_of_only_a_stop_signal_is_dropped_whole() {
    const SIGNAL: &str = "lifecycle: {stopSignal: SIGUSR1}";
    let list = |field| format!("spec: {{{field}: [{{name: i, image: b, {SIGNAL}}}]}}");
    pods().check_creates(&[(&list("initContainers"), "")]);
    pods().check_updates("ephemeralcontainers", &[(&list("ephemeralContainers"), "")]);
    pods().check_updates("", &[(&container(SIGNAL), "")]);
}

#[test]
fn a_claim_template_loses_only_the_fields_that_the_release_lacks() {
    let claim = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, \
        dataSourceRef: {kind: PersistentVolumeClaim, name: c, namespace: o}, \
        volumeAttributesClassName: c}";
    let volumes = |spec| {
        format!(
            "spec: {{volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{spec: {spec}}}}}}}]}}"
        )
    };
    assert_has(
        &subject_in(Release::OLDEST, "pods", BASE)
            .create(&volumes(claim))
            .object,
        &volumes("{dataSourceRef: {namespace: o}, volumeAttributesClassName: null}"),
    );
}

#[test]
fn disks_are_defaulted_checked_and_warned_of() {
    let volume = |source| format!("spec: {{volumes: [{{name: v, {source}}}]}}");
    let outcome = pods().create(&volume("rbd: {monitors: [m], image: i}"));
    assert_has(&outcome.object, &volume("rbd: {pool: rbd}"));
    assert!(outcome.warnings[0].starts_with("spec.volumes[0].rbd: deprecated"));
    pods().check_creates(&[
        (
            &volume("nfs: {server: s, path: p}"),
            "spec.volumes[0].nfs.path: Invalid value",
        ),
        (
            &volume("emptyDir: {}, cinder: {volumeID: i}"),
            "spec.volumes[0].cinder: Forbidden",
        ),
    ]);
}

#[test]
fn long_restart_rules_are_refused_in_each_releases_way() {
    let rules = ["{action: Restart, exitCodes: {operator: In}}"; 21].join(",");
    let patch = format!(
        "spec: {{containers: [{{name: c, image: i, restartPolicy: Never, restartPolicyRules: [{rules}]}}]}}"
    );
    for (minor, fault) in [(35, "Too long"), (36, "Too many")] {
        let release = crate::Release::from_minor(minor).unwrap();
        let faults = crate::testing::subject_in(release, "pods", "{}")
            .create(&patch)
            .faults;
        assert_eq!(
            faults,
            format!("spec.containers[0].restartPolicyRules: {fault}")
        );
    }
}
