//! RBAC, escalation, the Node authorizer and ABAC.

use pintle_request::{Access, User};

use super::{World, parse};
use crate::{Auth, RBAC_GROUP};

const ROLES: &str = "roles.rbac.authorization.k8s.io";
const BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";

/// A question is `VERB RESOURCE[/SUBRESOURCE] [NAMESPACE/NAME]`, about the core group.
async fn check(auth: &Auth, user: &User, answers: &[(&str, bool)]) {
    for (question, expected) in answers {
        let words: Vec<_> = question.split(' ').chain(["/"]).collect();
        let (resource, subresource) = words[1].split_once('/').unwrap_or((words[1], ""));
        let (namespace, name) = words[2].split_once('/').unwrap();
        let access = Access {
            verb: words[0],
            resource,
            subresource,
            namespace,
            name,
            ..Access::default()
        };
        assert_eq!(
            auth.authorization.decide(user, access).await.allowed,
            *expected,
            "{question}"
        );
    }
}

async fn grant(world: &World, rules: &str) {
    world
        .set(
            ROLES,
            &format!("metadata: {{namespace: a, name: r}}, rules: [{rules}]"),
        )
        .await;
    world.set(BINDINGS, "metadata: {namespace: a, name: b}, roleRef: {kind: Role, name: r}, subjects: [{kind: Group, name: dev}]").await;
}

#[tokio::test]
async fn a_role_gives_what_it_says_for_as_long_as_it_is_bound() {
    let (world, ann) = (World::new().await, User::new("ann", &["dev"]));
    let auth = world.auth("").await;
    check(&auth, &ann, &[("get pods a/x", false)]).await;
    grant(
        &world,
        "{verbs: [get, list], apiGroups: [''], resources: [pods, '*/status'], resourceNames: [x]}",
    )
    .await;
    let answers = [
        ("get pods a/x", true),
        ("get services/status a/x", true),
        ("get pods a/y", false),
        ("get pods b/x", false),
        ("list pods a/", false),
        ("get pods/log a/x", false),
        ("delete pods a/x", false),
    ];
    check(&auth, &ann, &answers).await;
    check(&auth, &User::new("dev", &[]), &[("get pods a/x", false)]).await;
    world.delete(BINDINGS, "a", "b").await;
    check(&auth, &ann, &[("get pods a/x", false)]).await;
}

#[tokio::test]
async fn nobody_grants_more_than_they_hold() {
    let (world, ann) = (World::new().await, User::new("ann", &["dev"]));
    grant(&world, "{verbs: [get], apiGroups: [''], resources: [pods]}, {verbs: [get, list], apiGroups: [''], resources: [secrets], resourceNames: [x]}").await;
    world
        .set(
            "clusterroles.rbac.authorization.k8s.io",
            "metadata: {name: all}, rules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*']}]",
        )
        .await;
    let auth = world.auth("").await;
    for (resource, object, expected) in [
        (
            "roles",
            "rules: [{verbs: [get], apiGroups: [''], resources: [pods, secrets], resourceNames: [x]}]",
            200,
        ),
        (
            "roles",
            "rules: [{verbs: [get], apiGroups: [''], resources: [secrets]}]",
            403,
        ),
        (
            "roles",
            "rules: [{verbs: [get, list], apiGroups: [''], resources: [pods, secrets], resourceNames: [x]}]",
            403,
        ),
        (
            "roles",
            "rules: [{verbs: ['*'], apiGroups: [''], resources: [pods]}]",
            403,
        ),
        (
            "roles",
            "aggregationRule: {clusterRoleSelectors: [{}]}",
            403,
        ),
        ("rolebindings", "roleRef: {kind: Role, name: r}", 200),
        (
            "rolebindings",
            "roleRef: {kind: ClusterRole, name: all}",
            403,
        ),
        ("rolebindings", "roleRef: {kind: Role, name: later}", 404),
    ] {
        let request = Access {
            group: RBAC_GROUP,
            resource,
            namespace: "a",
            ..Access::default()
        };
        let verdict = auth
            .authorization
            .check_escalation(&ann, request, &parse(object), None)
            .await;
        assert_eq!(
            verdict.map_or_else(|status| status.code, |()| 200),
            expected,
            "{object}"
        );
    }
}

#[tokio::test]
async fn a_node_reads_what_its_pods_use() {
    let world = World::new().await;
    let node = User::new("system:node:one", &["system:nodes"]);
    let auth = world.auth("").await;
    let volumes = "volumes: [{name: s, secret: {secretName: s}}, {name: c, persistentVolumeClaim: {claimName: c}}]";
    world
        .set(
            "pods",
            &format!("metadata: {{namespace: a, name: own}}, spec: {{nodeName: one, {volumes}}}"),
        )
        .await;
    world.set("pods", "metadata: {namespace: a, name: other}, spec: {nodeName: two, imagePullSecrets: [{name: t}]}").await;
    let mirror =
        "metadata: {namespace: a, name: mirror, annotations: {kubernetes.io/config.mirror: x}}";
    world
        .set(
            "pods",
            &format!("{mirror}, spec: {{nodeName: one, imagePullSecrets: [{{name: t}}]}}"),
        )
        .await;
    let csi = "csi: {nodeStageSecretRef: {namespace: b, name: stage}, controllerPublishSecretRef: {namespace: b, name: control}}";
    world
        .set(
            "persistentvolumes",
            &format!("metadata: {{name: v}}, spec: {{claimRef: {{namespace: a, name: c}}, {csi}}}"),
        )
        .await;
    let own = [
        "get secrets a/s",
        "get secrets b/stage",
        "get persistentvolumes /v",
        "patch persistentvolumeclaims/status a/c",
        "get pods a/own",
    ];
    let foreign = [
        "get secrets a/t",
        "get secrets b/s",
        "get secrets b/control",
        "list secrets a/",
        "update secrets a/s",
        "get pods a/other",
        "list pods",
        "get nodes /two",
    ];
    check(&auth, &node, &own.map(|question| (question, true))).await;
    check(&auth, &node, &foreign.map(|question| (question, false))).await;
    world.delete("pods", "a", "own").await;
    check(&auth, &node, &own.map(|question| (question, false))).await;
    check(
        &auth,
        &node,
        &[("list services", true), ("get nodes /one", true)],
    )
    .await;
}

#[tokio::test]
async fn an_abac_policy_is_read_line_by_line() {
    let world = World::new().await;
    let spec = r#"{"user": "*", "namespace": "a", "resource": "pods", "readonly": true}"#;
    world.file("policy", format!("# Readers\n\n{{\"apiVersion\": \"abac.authorization.kubernetes.io/v1beta1\", \"spec\": {spec}}}\n"));
    let auth = world
        .try_auth("--authorization-mode=ABAC --authorization-policy-file=@policy")
        .await
        .unwrap();
    check(
        &auth,
        &User::new("ann", &[User::AUTHENTICATED]),
        &[
            ("get pods a/x", true),
            ("get pods b/x", false),
            ("delete pods a/x", false),
        ],
    )
    .await;
    check(&auth, &User::anonymous(), &[("get pods a/x", false)]).await;
}
