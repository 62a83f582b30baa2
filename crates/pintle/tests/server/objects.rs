use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_stale_update_conflicts_and_an_empty_one_writes_nothing() {
    let (_server, maps) = config_maps().await;
    let first = create(
        &maps,
        json!({"metadata": {"name": "a"}, "data": {"k": "1"}}),
    )
    .await;
    assert_eq!(
        maps.replace("a", &Default::default(), &first)
            .await
            .unwrap(),
        first
    );
    let second = maps
        .patch(
            "a",
            &Default::default(),
            &Patch::Merge(json!({"data": {"k": "2"}})),
        )
        .await
        .unwrap();
    assert_ne!(second.resource_version(), first.resource_version());
    assert_eq!(
        code_of(maps.replace("a", &Default::default(), &first).await),
        409
    );
    assert_eq!(
        code_of(maps.create(&Default::default(), &object(named("a"))).await),
        409
    );
}

#[tokio::test]
async fn reads_that_are_repeated_stay_the_same_and_follow_writes() {
    let (server, maps) = config_maps().await;
    let own = ListParams::default().fields("metadata.name!=kube-root-ca.crt");
    let (text, mut expected) = (format!("{:?}", Vec::from_iter(0..1000)), Vec::new());
    for name in ["a", "b", "c"] {
        expected.push(
            create(
                &maps,
                json!({"metadata": {"name": name}, "data": {"k": text, "own": name}}),
            )
            .await,
        );
    }
    for round in 0..3 {
        for _ in 0..4 {
            assert_eq!(maps.list(&own).await.unwrap().items, expected);
        }
        let path = "/api/v1/namespaces/default/configmaps/a";
        let got = get(&server.client(), path).await.json();
        assert_eq!(got, serde_json::to_value(&expected[0]).unwrap());
        let names = maps.list_metadata(&own).await.unwrap();
        assert_eq!(names.items[round].metadata, expected[round].metadata);
        let patch = Patch::Merge(json!({"data": {"own": "changed"}}));
        expected[round] = maps
            .patch(&expected[round].name_any(), &Default::default(), &patch)
            .await
            .unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_patches_all_land() {
    let (_server, maps) = config_maps().await;
    create(&maps, named("a")).await;
    let patches = (0..30).map(async |number| {
        maps.patch(
            "a",
            &Default::default(),
            &Patch::Merge(json!({"data": {format!("k{number}"): ""}})),
        )
        .await
    });
    futures_util::future::try_join_all(patches).await.unwrap();
    assert_eq!(maps.get("a").await.unwrap().data.unwrap().len(), 30);
}

#[tokio::test]
async fn a_dry_run_stores_nothing() {
    let (_server, maps) = config_maps().await;
    let dry = PostParams {
        dry_run: true,
        ..Default::default()
    };
    let made = maps
        .create(&dry, &object(json!({"metadata": {"generateName": "a-"}})))
        .await
        .unwrap();
    assert_eq!(made.name_any().len(), 7);
    assert_eq!(code_of(maps.get(&made.name_any()).await), 404);
}

#[tokio::test]
async fn a_finalizer_keeps_a_deleted_object() {
    let (_server, maps) = config_maps().await;
    create(
        &maps,
        json!({"metadata": {"name": "a", "finalizers": ["example.com/hold"]}}),
    )
    .await;
    let kept = maps
        .delete("a", &DeleteParams::default())
        .await
        .unwrap()
        .left()
        .unwrap();
    assert!(kept.metadata.deletion_timestamp.is_some());
    maps.patch(
        "a",
        &Default::default(),
        &Patch::Merge(json!({"metadata": {"finalizers": null}})),
    )
    .await
    .unwrap();
    assert_eq!(code_of(maps.get("a").await), 404);
}

#[tokio::test]
async fn apply_defaults_and_conflicts() {
    let (server, _) = config_maps().await;
    let deployments = Api::<Deployment>::default_namespaced(server.client());
    let with_replicas = |replicas: i32| {
        let template = json!({
            "metadata": {"labels": {"a": "b"}},
            "spec": {"containers": [{"name": "c", "image": "i"}]},
        });
        let spec = json!({
            "replicas": replicas,
            "selector": {"matchLabels": {"a": "b"}},
            "template": template,
        });
        Patch::Apply(json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web"},
            "spec": spec,
        }))
    };
    let applied = deployments
        .patch("web", &PatchParams::apply("one"), &with_replicas(2))
        .await
        .unwrap();
    assert_eq!(applied.spec.unwrap().revision_history_limit, Some(10));
    assert_eq!(
        code_of(
            deployments
                .patch("web", &PatchParams::apply("two"), &with_replicas(3))
                .await
        ),
        409
    );
    let forced = deployments
        .patch("web", &PatchParams::apply("two").force(), &with_replicas(3))
        .await
        .unwrap();
    assert_eq!(forced.metadata.generation, Some(2));
}

#[tokio::test]
async fn pages_show_one_moment() {
    let (_server, maps) = config_maps().await;
    for name in ["a", "b", "c"] {
        create(&maps, named(name)).await;
    }
    let first = maps.list(&ListParams::default().limit(1)).await.unwrap();
    maps.delete("b", &Default::default()).await.unwrap();
    let second = maps
        .list(
            &ListParams::default()
                .limit(2)
                .continue_token(&first.metadata.continue_.unwrap()),
        )
        .await
        .unwrap();
    assert_eq!(
        second
            .items
            .iter()
            .map(ResourceExt::name_any)
            .collect::<Vec<_>>(),
        ["b", "c"]
    );
    assert_eq!(
        (
            first.metadata.remaining_item_count,
            second.metadata.remaining_item_count
        ),
        (Some(3), Some(1))
    );
}

#[tokio::test]
async fn a_long_list_is_the_same_in_every_format() {
    let (server, maps) = config_maps().await;
    for number in 0..12 {
        create(
            &maps,
            json!({
                "metadata": {"name": format!("m{number}")},
                "data": {"k": "<é>".repeat(10_000)},
            }),
        )
        .await;
    }
    let client = server.client();
    let line = format!("GET {MAPS}");
    let as_json = pintle_value::json::parse(&send(&client, &line, &[], "").await.body).unwrap();
    let as_yaml = pintle_value::yaml::parse(
        &send(&client, &line, &[("accept", "application/yaml")], "")
            .await
            .body,
    )
    .unwrap();
    let as_protobuf = send(
        &client,
        &line,
        &[("accept", "application/vnd.kubernetes.protobuf")],
        "",
    )
    .await
    .body;
    let schema = pintle_api::schema_of("v1", "ConfigMapList").unwrap();
    assert_eq!(as_json["items"].items().len(), 13);
    assert!(as_yaml == as_json);
    assert!(
        pintle_schema::protobuf::decode_object(
            schema,
            &as_protobuf,
            pintle_schema::protobuf::WrittenBy::Client
        )
        .unwrap()
            == as_json
    );

    let compressed = send(&client, &line, &[("accept-encoding", "gzip")], "").await;
    assert_eq!(compressed.headers["content-encoding"], "gzip");
    let inflated =
        std::io::read_to_string(flate2::read::GzDecoder::new(&compressed.body[..])).unwrap();
    assert!(pintle_value::json::parse(inflated.as_bytes()).unwrap() == as_json);

    let table = send(
        &client,
        &line,
        &[("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")],
        "",
    )
    .await
    .json();
    assert_eq!(
        (
            &table["columnDefinitions"][0]["name"],
            &table["rows"][1]["cells"][0]
        ),
        (&json!("Name"), &json!("m0"))
    );
}

#[tokio::test]
async fn a_role_takes_effect_with_its_reply() {
    let (server, _) = config_maps().await;
    let admin = server.client();
    let alice = server.client_as("alice", &[]).unwrap();
    let her_maps = Api::<ConfigMap>::default_namespaced(alice.clone());
    assert_eq!(code_of(her_maps.list(&Default::default()).await), 403);

    let role = json!({
        "metadata": {"name": "r"},
        "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}],
    });
    create(&Api::<Role>::default_namespaced(admin.clone()), role).await;
    let role_ref = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "r"});
    create(
        &Api::<RoleBinding>::default_namespaced(admin),
        json!({
            "metadata": {"name": "b"},
            "roleRef": role_ref,
            "subjects": [{"kind": "User", "name": "alice"}],
        }),
    )
    .await;
    assert!(her_maps.list(&Default::default()).await.is_ok());
    assert_eq!(
        code_of(
            Api::<Secret>::default_namespaced(alice)
                .list(&Default::default())
                .await
        ),
        403
    );
}

#[tokio::test]
async fn kubectl_gets_openapi_v2_as_protobuf() {
    use pintle_schema::protobuf::wire::Reader;
    let (server, _) = config_maps().await;
    let reply = send(
        &server.client(),
        "GET /openapi/v2",
        &[(
            "accept",
            "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
        )],
        "",
    )
    .await;
    let mut definitions = Reader(Reader(&reply.body).find(9).unwrap().unwrap().bytes);
    let mut names = std::iter::from_fn(|| definitions.find(1).unwrap())
        .map(|named| Reader(named.bytes).first_fields::<1>().unwrap()[0]);
    assert!(names.any(|name| name == b"io.k8s.api.apps.v1.Deployment"));
}

#[tokio::test]
async fn only_the_older_release_writes_a_templates_zero_time() {
    let template = json!({
        "metadata": {"name": "a"},
        "template": {"spec": {"containers": [{"name": "c", "image": "i"}]}},
    });
    for (release, expected) in [
        ("1.28", json!({"creationTimestamp": null})),
        ("1.34", json!({})),
    ] {
        let server = pintle::TestServer::builder()
            .flag(format!("--emulated-version={release}"))
            .start()
            .await
            .unwrap();
        let created = send(
            &server.client(),
            "POST /api/v1/namespaces/default/podtemplates",
            &[],
            template.to_string(),
        )
        .await;
        assert_eq!(created.json()["template"]["metadata"], expected);
    }
}
