//! Pod security, what a kubelet may write, and who may approve certificates.

use pintle_request::User;

use super::Cluster;

async fn enforcing(level: &str, version: &str) -> Cluster {
    let (cluster, label) = (Cluster::new().await, "pod-security.kubernetes.io/enforce");
    cluster
        .set(
            "namespaces",
            &format!(
                "metadata: {{name: a, labels: {{{label}: {level}, {label}-version: {version}}}}}"
            ),
        )
        .await;
    cluster
}

#[tokio::test]
async fn baseline_refuses_known_escalations() {
    let sysctl = "spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}}";
    let cases = [
        (
            "spec: {containers: [{securityContext: {capabilities: {add: [CHOWN]}}}]}",
            "",
        ),
        (
            "spec: {containers: [{securityContext: {capabilities: {add: [SYS_ADMIN]}}}]}",
            "non-default capabilities",
        ),
        (
            "spec: {initContainers: [{name: i, securityContext: {privileged: true}}]}",
            "privileged (container \"i\"",
        ),
        (
            "spec: {hostPID: true}",
            "403 pods \"x\" is forbidden: violates PodSecurity \"baseline:latest\": host namespaces",
        ),
        (
            "spec: {volumes: [{name: v, hostPath: {path: /}}]}",
            "hostPath volumes",
        ),
        (
            "spec: {securityContext: {seccompProfile: {type: Unconfined}}}",
            "seccompProfile",
        ),
        (
            "spec: {containers: [{livenessProbe: {tcpSocket: {host: other, port: 1}}}]}",
            "probe or lifecycle host",
        ),
        (sysctl, ""),
    ];
    enforcing("baseline", "latest")
        .await
        .check("pods", &cases)
        .await;
    enforcing("baseline", "v1.31")
        .await
        .check("pods", &[(sysctl, "forbidden sysctls")])
        .await;
}

#[tokio::test]
async fn restricted_needs_hardening_and_only_warns_about_templates() {
    let cluster = enforcing("restricted", "latest").await;
    let pod = |own: &str| {
        let context =
            "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}";
        format!(
            "spec: {{{context}, containers: [{{securityContext: {{capabilities: {{drop: [ALL]}}, {own}}}}}]}}"
        )
    };
    let safe = pod("allowPrivilegeEscalation: false");
    let as_root = pod("allowPrivilegeEscalation: false, runAsUser: 0");
    cluster
        .check(
            "pods",
            &[
                (&safe, ""),
                (&as_root, "runAsUser=0"),
                (&pod(""), "allowPrivilegeEscalation != false"),
            ],
        )
        .await;
    assert!(cluster.notes.take_warnings().is_empty());
    cluster
        .check(
            "deployments.apps",
            &[(&format!("spec: {{template: {{{as_root}}}}}"), "")],
        )
        .await;
    assert!(
        cluster.notes.take_warnings()[0]
            .starts_with("would violate PodSecurity \"restricted:latest\"")
    );
    cluster
        .check(
            "namespaces",
            &[(
                "metadata: {labels: {pod-security.kubernetes.io/warn: strict}}",
                "422",
            )],
        )
        .await;
    enforcing("misspelt", "latest")
        .await
        .check("pods", &[(&as_root, "restricted:latest")])
        .await;
}

#[tokio::test]
async fn a_kubelet_changes_only_what_is_its_own() {
    let mut cluster = Cluster::with("NodeRestriction", "").await.unwrap();
    cluster.user = User::new("system:node:x", &["system:nodes"]);
    cluster.set("nodes", "metadata: {uid: one}").await;
    let nodes = [
        (
            "metadata: {labels: {kubernetes.io/os: linux, example.com/rack: r}}",
            "",
        ),
        (
            "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}",
            "not set the label",
        ),
        ("metadata: {name: other}", "its own Node"),
        ("spec: {taints: [{key: k, effect: NoSchedule}]}", "taints"),
    ];
    cluster.check("nodes", &nodes).await;
    let owner =
        "ownerReferences: [{apiVersion: v1, kind: Node, name: x, uid: one, controller: true}]";
    let mirror = |spec| {
        format!(
            "metadata: {{annotations: {{kubernetes.io/config.mirror: m}}, {owner}}}, spec: {{{spec}}}"
        )
    };
    let own = mirror("nodeName: x");
    let foreign = mirror("nodeName: other");
    let reading = mirror("nodeName: x, volumes: [{configMap: {name: c}}]");
    cluster
        .check(
            "pods",
            &[
                (&own, ""),
                (&foreign, "bound to it"),
                (&reading, "other API objects"),
                ("spec: {nodeName: x}", "mirror pods"),
            ],
        )
        .await;
    for (node, status, expected) in [
        ("x", "", ""),
        ("other", "", "bound to it"),
        ("x", "metadata: {labels: {a: b}}", "labels"),
    ] {
        cluster
            .set("pods", &format!("spec: {{nodeName: {node}}}"))
            .await;
        cluster.check("pods/status", &[(status, expected)]).await;
    }
}

#[tokio::test]
async fn approving_needs_the_signer_and_roles_cannot_escalate() {
    let cluster = Cluster::new().await;
    let requests = "certificatesigningrequests.certificates.k8s.io";
    let rule = "{verbs: [approve], apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [example.com/*]}";
    cluster
        .set(
            "clusterroles.rbac.authorization.k8s.io",
            &format!("rules: [{rule}]"),
        )
        .await;
    cluster
        .set(
            "clusterrolebindings.rbac.authorization.k8s.io",
            "roleRef: {kind: ClusterRole, name: x}, subjects: [{kind: User, name: ann}]",
        )
        .await;
    for (signer, expected) in [
        ("example.com/a", ""),
        ("example.org/a", "not permitted to approve"),
    ] {
        cluster
            .set(requests, &format!("spec: {{signerName: {signer}}}"))
            .await;
        cluster
            .check(
                &format!("{requests}/approval"),
                &[("spec: {signerName: example.com/a}", expected)],
            )
            .await;
    }
    cluster
        .check(
            "roles.rbac.authorization.k8s.io",
            &[(
                "rules: [{verbs: [get], apiGroups: [''], resources: [secrets]}]",
                "not currently held",
            )],
        )
        .await;
}
