//! The plugins that are off by default, and the flags and settings of all.

use super::Cluster;

#[tokio::test]
async fn each_refuses_what_it_is_for() {
    let spread = |key| {
        format!(
            "spec: {{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: {key}}}]}}}}}}"
        )
    };
    let owner = |blocks| {
        format!(
            "metadata: {{ownerReferences: [{{apiVersion: v1, kind: Secret, name: s, blockOwnerDeletion: {blocks}}}]}}"
        )
    };
    let allowed = "whitelist: [{operator: Exists, effect: NoExecute}]";
    for (plugin, settings, resource, admitted, refused, words) in [
        (
            "LimitPodHardAntiAffinityTopology",
            "",
            "pods",
            &*spread("kubernetes.io/hostname"),
            &*spread("zone"),
            "topology key",
        ),
        (
            "DenyServiceExternalIPs",
            "",
            "services",
            "",
            "spec: {externalIPs: [192.0.2.1]}",
            "external IPs",
        ),
        (
            "OwnerReferencesPermissionEnforcement",
            "",
            "configmaps",
            &owner(false),
            &owner(true),
            "blockOwnerDeletion",
        ),
        (
            "PodNodeSelector",
            "podNodeSelectorPluginConfig: {clusterDefaultNodeSelector: tier=low}",
            "pods",
            "",
            "spec: {nodeSelector: {tier: high}}",
            "tier=high",
        ),
        (
            "PodTolerationRestriction",
            allowed,
            "pods",
            "",
            "spec: {tolerations: [{key: gpu, effect: NoSchedule}]}",
            "not allowed",
        ),
    ] {
        Cluster::with(plugin, settings)
            .await
            .unwrap()
            .check(resource, &[(admitted, ""), (refused, words)])
            .await;
    }
}

#[tokio::test]
async fn some_change_pods() {
    let pod = "spec: {containers: [{image: 'app:1', resources: {limits: {example.com/gpu: 1}}}]}";
    let admitted = async |plugin| {
        Cluster::with(plugin, "")
            .await
            .unwrap()
            .admit("pods", pod)
            .await
            .unwrap()["spec"]
            .clone()
    };
    assert_eq!(
        admitted("AlwaysPullImages").await["containers"][0]["imagePullPolicy"],
        "Always"
    );
    assert_eq!(
        admitted("ExtendedResourceToleration").await["tolerations"][2]["key"],
        "example.com/gpu"
    );
}

#[tokio::test]
async fn a_flood_of_events_is_cut_off() {
    let cluster = Cluster::with(
        "EventRateLimit",
        "limits: [{type: Namespace, qps: 1, burst: 2}]",
    )
    .await
    .unwrap();
    let verdicts =
        futures_util::future::join_all((0..100).map(|_| cluster.admit("events", ""))).await;
    assert!(
        verdicts[1].is_ok()
            && verdicts.iter().any(|verdict| verdict
                .as_ref()
                .is_err_and(|refusal| refusal.starts_with("429")))
    );
}

#[tokio::test]
async fn events_about_one_object_share_a_limit_as_it_changes() {
    let cluster = Cluster::with(
        "EventRateLimit",
        "limits: [{type: SourceAndObject, qps: 1, burst: 1}]",
    )
    .await
    .unwrap();
    let about =
        |name, version| format!("involvedObject: {{name: {name}, resourceVersion: '{version}'}}");
    let mut refusals = 0;
    for version in 0..100 {
        refusals += usize::from(
            cluster
                .admit("events", &about("busy", version))
                .await
                .is_err(),
        );
    }
    assert!(refusals > 0);
    cluster.check("events", &[(&about("quiet", 0), "")]).await;
}

#[tokio::test]
async fn mistakes_stop_the_start() {
    for (plugin, settings, expected) in [
        ("Nonsense", "", "unknown admission plugin \"Nonsense\""),
        (
            "PodSecurity",
            "defaults: {enforce: strict}",
            "PodSecurity: defaults.enforce",
        ),
        (
            "PodSecurity",
            "exemptions: {users: [ann]}",
            "unknown field \"exemptions.users\"",
        ),
        ("ImagePolicyWebhook", "", "kubeConfigFile is required"),
    ] {
        let error = Cluster::with(plugin, settings).await.err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}
