//! The default plugins that fill in and bound objects.

use pintle_value::value;

use super::Cluster;

const POD: &str = "spec: {containers: [{name: c}]}";

#[tokio::test]
async fn a_pod_gets_an_account_a_token_a_priority_and_tolerations() {
    let cluster = Cluster::new().await;
    cluster
        .set(
            "priorityclasses.scheduling.k8s.io",
            "value: 7, globalDefault: true",
        )
        .await;
    let pod = cluster.admit("pods", POD).await.unwrap();
    let spec = &pod["spec"];
    assert_eq!(
        (
            spec["serviceAccountName"].text(),
            spec["priority"].as_i64(),
            spec["tolerations"].items().len()
        ),
        ("default", Some(7), 2)
    );
    assert_eq!(
        spec["containers"][0]["volumeMounts"][0]["name"],
        spec["volumes"][0]["name"]
    );
    let again = pod.to_string();
    assert_eq!(
        cluster
            .admit("pods", &again[1..again.len() - 1])
            .await
            .unwrap(),
        pod,
        "a second round changes nothing"
    );
    cluster
        .check(
            "priorityclasses.scheduling.k8s.io",
            &[(
                "metadata: {name: second}, globalDefault: true",
                "already the default",
            )],
        )
        .await;
}

#[tokio::test]
async fn what_a_pod_names_must_exist() {
    let cluster = Cluster::new().await;
    cluster
        .set(
            "namespaces",
            "metadata: {name: leaving}, status: {phase: Terminating}",
        )
        .await;
    let cases = [
        (
            "metadata: {namespace: missing}",
            "404 namespaces \"missing\" not found",
        ),
        (
            "metadata: {namespace: leaving}",
            "unable to create new content in namespace leaving because it is being terminated",
        ),
        (
            "spec: {serviceAccountName: robot}",
            "serviceaccount \"robot\" not found",
        ),
        ("spec: {priorityClassName: high}", "no PriorityClass"),
        ("spec: {priority: 5}", "come from the PriorityClass"),
        (
            "spec: {runtimeClassName: vm}",
            "RuntimeClass \"vm\" not found",
        ),
        ("spec: {overhead: {cpu: 1}}", "overhead"),
    ];
    cluster.check("pods", &cases).await;
}

#[tokio::test]
async fn a_limit_range_fills_in_and_bounds_resources() {
    let cluster = Cluster::new().await;
    let limits = "{type: Container, min: {cpu: 100m}, max: {cpu: 1}, defaultRequest: {cpu: 500m}, maxLimitRequestRatio: {cpu: 3}}, {type: Pod, max: {cpu: 1500m}}";
    cluster
        .set("limitranges", &format!("spec: {{limits: [{limits}]}}"))
        .await;
    let pod = cluster.admit("pods", POD).await.unwrap();
    assert_eq!(
        pod["spec"]["containers"][0]["resources"],
        value!({"limits": {"cpu": "1"}, "requests": {"cpu": "500m"}})
    );
    let cases = [
        (
            "spec: {containers: [{resources: {requests: {cpu: 100m}, limits: {cpu: 300m}}}]}",
            "",
        ),
        (
            "spec: {containers: [{resources: {requests: {cpu: 100m}, limits: {cpu: 301m}}}]}",
            "ratio",
        ),
        (
            "spec: {containers: [{resources: {limits: {cpu: 99m}}}]}",
            "minimum cpu usage per Container is 100m",
        ),
        (
            "spec: {containers: [{name: a}, {name: b}]}",
            "maximum cpu usage per Pod is 1500m, but limit is 2",
        ),
    ];
    cluster.check("pods", &cases).await;
}

#[tokio::test]
async fn a_claim_gets_the_newest_default_class_and_grows_only_if_that_allows() {
    let cluster = Cluster::new().await;
    for (name, year) in [("a-old", 2001), ("b-new", 2002)] {
        let annotations = "annotations: {storageclass.kubernetes.io/is-default-class: 'true'}";
        let metadata = format!(
            "metadata: {{name: {name}, creationTimestamp: '{year}-01-01T00:00:00Z', {annotations}}}"
        );
        cluster
            .set(
                "storageclasses.storage.k8s.io",
                &format!("{metadata}, allowVolumeExpansion: {}", year == 2002),
            )
            .await;
    }
    let claim = cluster.admit("persistentvolumeclaims", "").await.unwrap();
    assert_eq!(
        (
            claim["spec"]["storageClassName"].text(),
            claim.finalizers().next()
        ),
        ("b-new", Some("kubernetes.io/pvc-protection"))
    );
    for (class, phase, expected) in [
        ("b-new", "Bound", ""),
        ("a-old", "Bound", "must support resize"),
        ("b-new", "Pending", "bound"),
    ] {
        let sized = |size| {
            format!(
                "spec: {{storageClassName: {class}, resources: {{requests: {{storage: {size}}}}}}}, status: {{phase: {phase}}}"
            )
        };
        cluster.set("persistentvolumeclaims", &sized("1Gi")).await;
        cluster
            .check("persistentvolumeclaims", &[(&sized("2Gi"), expected)])
            .await;
    }
}
