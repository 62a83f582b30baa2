//! Tokens, reviews and the audit log.

use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::*;

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const ROBOT: &str = "system:serviceaccount:default:robot";

async fn status_of(client: &kube::Client, path: &str, spec: Value) -> Value {
    let reply = call(client, "POST", path, json!({"spec": spec})).await;
    assert_eq!(reply.code, 201, "{}", reply.json());
    reply.json()["status"].clone()
}

#[tokio::test]
async fn a_token_is_good_for_its_audience_while_its_objects_last() {
    let server = TestServer::start().await.unwrap();
    let (client, secrets) = (server.client(), "/api/v1/namespaces/default/secrets");
    call(&client, "POST", ACCOUNTS, named("robot")).await;
    call(&client, "POST", secrets, named("leash")).await;
    let bound = json!({"audiences": ["vault"], "boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "leash"}});
    let token =
        status_of(&client, &format!("{ACCOUNTS}/robot/token"), bound).await["token"].clone();
    let holder = async |audiences: &[&str]| {
        let spec = json!({"token": token, "audiences": audiences});
        status_of(&client, "/apis/authentication.k8s.io/v1/tokenreviews", spec).await["user"]["username"].clone()
    };
    assert_eq!(holder(&["vault"]).await, ROBOT);
    assert_eq!(holder(&[]).await, Value::Null);
    call(&client, "DELETE", &format!("{secrets}/leash"), Value::Null).await;
    assert_eq!(holder(&["vault"]).await, Value::Null);

    for (account, spec, code) in [
        ("absent", json!({}), 404),
        ("robot", json!({"expirationSeconds": 1}), 422),
    ] {
        let path = format!("{ACCOUNTS}/{account}/token");
        assert_eq!(
            call(&client, "POST", &path, json!({"spec": spec}))
                .await
                .code,
            code
        );
    }
    assert_eq!(
        get(&client, "/openid/v1/jwks").await.json()["keys"][0]["alg"],
        "ES256"
    );
}

#[tokio::test]
async fn reviews_follow_a_binding_at_once() {
    let server = TestServer::start().await.unwrap();
    let (admin, ann) = (server.client(), server.client_as("ann", &["red"]).unwrap());
    let (rbac, reviews) = (
        "/apis/rbac.authorization.k8s.io/v1/namespaces/default",
        "/apis/authorization.k8s.io/v1",
    );
    let listing = json!({"namespace": "default", "verb": "list", "resource": "configmaps"});
    let verdicts = async || {
        let [own, others] = ["selfsubjectaccessreviews", "subjectaccessreviews"]
            .map(|plural| format!("{reviews}/{plural}"));
        let rules = status_of(
            &ann,
            &format!("{reviews}/selfsubjectrulesreviews"),
            json!({"namespace": "default"}),
        )
        .await;
        [
            status_of(&ann, &own, json!({"resourceAttributes": listing})).await["allowed"] == true,
            status_of(
                &admin,
                &others,
                json!({"groups": ["red"], "resourceAttributes": listing}),
            )
            .await["allowed"]
                == true,
            rules["resourceRules"].to_string().contains("configmaps"),
            get(&ann, MAPS).await.code == 200,
        ]
    };
    assert_eq!(verdicts().await, [false; 4]);
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]});
    call(
        &admin,
        "POST",
        &format!("{rbac}/roles"),
        json!({"metadata": {"name": "a"}, "rules": [rule]}),
    )
    .await;
    let binding = json!({"metadata": {"name": "a"}, "roleRef": {"kind": "Role", "name": "a"}, "subjects": [{"kind": "Group", "name": "red"}]});
    call(&admin, "POST", &format!("{rbac}/rolebindings"), binding).await;
    assert_eq!(verdicts().await, [true; 4]);

    let me = call(
        &ann,
        "POST",
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        json!({}),
    )
    .await
    .json();
    assert_eq!(
        me["status"]["userInfo"]["groups"],
        json!(["red", "system:authenticated"])
    );
    assert_eq!(
        call(
            &ann,
            "POST",
            &format!("{reviews}/subjectaccessreviews"),
            json!({})
        )
        .await
        .code,
        403
    );
}

#[tokio::test]
async fn the_audit_log_has_each_request_at_its_level() {
    let folder = tempfile::tempdir().unwrap();
    let [policy, log] = ["policy", "log"].map(|name| folder.path().join(name));
    let rules = json!([
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "Metadata", "resources": [{"group": "", "resources": ["secrets"]}]},
        {"level": "RequestResponse", "resources": [{"group": "*", "resources": ["configmaps"]}], "verbs": ["create"]},
    ]);
    let config = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    std::fs::write(&policy, config.to_string()).unwrap();
    let builder = TestServer::builder()
        .housekeeping(false)
        .flag("--emulated-version=1.36")
        .flag(format!("--audit-policy-file={}", policy.display()))
        .flag(format!("--audit-log-path={}", log.display()));
    let server = builder.start().await.unwrap();
    let (admin, ann) = (server.client(), server.client_as("ann", &[]).unwrap());
    get(&admin, MAPS).await;
    let secret = json!({"metadata": {"name": "s"}, "stringData": {"word": "swordfish"}});
    call(&admin, "POST", "/api/v1/namespaces/default/secrets", secret).await;
    call(&admin, "POST", MAPS, named("m")).await;
    call(&ann, "POST", MAPS, named("n")).await;
    let read = || std::fs::read_to_string(&log).unwrap_or_default();
    // An event is written once its reply has been sent.
    let written = async {
        while read().matches("}\n").count() < 3 {
            get(&admin, MAPS).await;
        }
    };
    tokio::time::timeout(PATIENCE, written).await.unwrap();

    let text = read();
    let summary = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        let parts = [
            "/objectRef/resource",
            "/impersonatedUser/username",
            "/responseStatus/code",
            "/requestObject/kind",
            "/annotations/authorization.k8s.io~1decision",
        ];
        parts
            .map(|part| event.pointer(part).map_or("-".into(), Value::to_string))
            .join(" ")
            .replace('"', "")
    };
    let mut events = Vec::from_iter(text.lines().map(summary));
    events.sort();
    assert_eq!(
        events,
        [
            "configmaps - 201 ConfigMap allow",
            "configmaps ann 403 - forbid",
            "secrets - 201 - allow"
        ]
    );
    assert!(!text.contains("swordfish") && !text.contains("c3dvcmRmaXNo"));
}
