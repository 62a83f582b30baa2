use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, PersistentVolumeClaim, Pod, ServiceAccount,
};
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch};
use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::*;

fn reference(owner: &ConfigMap) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": owner.name_any(),
        "uid": owner.uid(),
        "blockOwnerDeletion": true,
    })
}

fn owned(name: &str, owners: &[Value]) -> Value {
    json!({"metadata": {"name": name, "ownerReferences": owners}})
}

async fn set_metadata(maps: &Api<ConfigMap>, name: &str, metadata: Value) {
    maps.patch(
        name,
        &Default::default(),
        &Patch::Merge(json!({"metadata": metadata})),
    )
    .await
    .unwrap();
}

/// Returns once the collector has dealt with everything written so far.
async fn let_collector_pass(maps: &Api<ConfigMap>) {
    for _ in 0..2 {
        create(
            maps,
            owned(
                "marker",
                &[json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "0"})],
            ),
        )
        .await;
        until_gone(maps, "marker").await;
    }
}

#[tokio::test]
async fn dependents_go_with_their_last_owner() {
    let (_server, maps) = config_maps().await;
    let one = create(&maps, named("one")).await;
    let two = create(&maps, named("two")).await;
    let child = create(&maps, owned("child", &[reference(&one), reference(&two)])).await;
    create(&maps, owned("grandchild", &[reference(&child)])).await;
    maps.delete("one", &DeleteParams::default()).await.unwrap();
    until(&maps, "child", |child| {
        child.unwrap().owner_references().len() == 1
    })
    .await;
    maps.delete("two", &DeleteParams::default()).await.unwrap();
    until_gone(&maps, "grandchild").await;
}

#[tokio::test]
async fn an_owner_that_cannot_be_looked_up_is_taken_to_exist() {
    let (_server, maps) = config_maps().await;
    create(
        &maps,
        owned(
            "child",
            &[json!({"apiVersion": "example.com/v1", "kind": "Unheard", "name": "a", "uid": "1"})],
        ),
    )
    .await;
    let_collector_pass(&maps).await;
    assert_eq!(maps.get("child").await.unwrap().owner_references().len(), 1);
}

#[tokio::test]
async fn orphans_stay() {
    let (_server, maps) = config_maps().await;
    let owner = create(&maps, named("owner")).await;
    create(&maps, owned("child", &[reference(&owner)])).await;
    maps.delete("owner", &DeleteParams::orphan()).await.unwrap();
    until_gone(&maps, "owner").await;
    let_collector_pass(&maps).await;
    assert!(
        maps.get("child")
            .await
            .unwrap()
            .owner_references()
            .is_empty()
    );
}

#[tokio::test]
async fn a_foreground_delete_waits_for_blocking_dependents() {
    let (_server, maps) = config_maps().await;
    let owner = create(&maps, named("owner")).await;
    create(
        &maps,
        json!({
            "metadata": {
                "name": "child",
                "ownerReferences": [reference(&owner)],
                "finalizers": ["example.com/hold"],
            },
        }),
    )
    .await;
    maps.delete("owner", &DeleteParams::foreground())
        .await
        .unwrap();
    until(&maps, "child", |child| {
        child.unwrap().metadata.deletion_timestamp.is_some()
    })
    .await;
    let_collector_pass(&maps).await;
    assert_eq!(
        maps.get("owner").await.unwrap().finalizers(),
        ["foregroundDeletion"]
    );
    set_metadata(&maps, "child", json!({"finalizers": null})).await;
    until_gone(&maps, "owner").await;
}

#[tokio::test]
async fn a_circle_of_owners_can_be_deleted_in_the_foreground() {
    let (_server, maps) = config_maps().await;
    let one = create(&maps, named("one")).await;
    let two = create(&maps, owned("two", &[reference(&one)])).await;
    set_metadata(&maps, "one", json!({"ownerReferences": [reference(&two)]})).await;
    maps.delete("one", &DeleteParams::foreground())
        .await
        .unwrap();
    until_gone(&maps, "one").await;
    until_gone(&maps, "two").await;
}

#[tokio::test]
async fn what_custom_objects_own_goes_with_their_definition() {
    let server = TestServer::builder()
        .crd(&widget_definition())
        .start()
        .await
        .unwrap();
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
    let widgets = Api::<DynamicObject>::default_namespaced_with(server.client(), &resource);
    let widget = create(
        &widgets,
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}),
    )
    .await;
    let maps = Api::<ConfigMap>::default_namespaced(server.client());
    create(
        &maps,
        owned(
            "child",
            &[json!({
                "apiVersion": "example.com/v1",
                "kind": "Widget",
                "name": "w",
                "uid": widget.uid(),
            })],
        ),
    )
    .await;
    let_collector_pass(&maps).await;
    maps.get("child").await.unwrap();
    Api::<CustomResourceDefinition>::all(server.client())
        .delete("widgets.example.com", &DeleteParams::default())
        .await
        .unwrap();
    until_gone(&maps, "child").await;
}

#[tokio::test]
async fn a_namespace_takes_pods_at_once_and_goes_when_it_is_empty() {
    let server = TestServer::start().await.unwrap();
    let namespaces = Api::<Namespace>::all(server.client());
    create(&namespaces, named("shop")).await;
    let pod =
        json!({"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    create(&Api::<Pod>::namespaced(server.client(), "shop"), pod).await;
    let claim = json!({
        "metadata": {"name": "c"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    create(
        &Api::<PersistentVolumeClaim>::namespaced(server.client(), "shop"),
        claim,
    )
    .await;
    let maps = Api::<ConfigMap>::namespaced(server.client(), "shop");
    assert!(
        maps.get("kube-root-ca.crt").await.unwrap().data.unwrap()["ca.crt"]
            .starts_with("-----BEGIN CERTIFICATE")
    );
    create(
        &maps,
        json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}),
    )
    .await;

    namespaces
        .delete("shop", &DeleteParams::default())
        .await
        .unwrap();
    until(&namespaces, "shop", |namespace| {
        format!("{:?}", namespace.unwrap().status).contains("example.com/hold")
    })
    .await;
    set_metadata(&maps, "held", json!({"finalizers": null})).await;
    until_gone(&namespaces, "shop").await;
}

#[tokio::test]
async fn the_default_account_comes_back() {
    let server = TestServer::start().await.unwrap();
    let accounts = Api::<ServiceAccount>::default_namespaced(server.client());
    let deleted = accounts
        .delete("default", &DeleteParams::default())
        .await
        .unwrap()
        .left()
        .unwrap();
    until(&accounts, "default", |account| {
        account.is_some_and(|account| account.uid() != deleted.uid())
    })
    .await;
}

#[tokio::test]
async fn labelled_roles_flow_up_to_admin() {
    let server = TestServer::start().await.unwrap();
    let roles = Api::<ClusterRole>::all(server.client());
    let mentions =
        |role: &ClusterRole, resource: &str| format!("{:?}", role.rules).contains(resource);
    assert!(mentions(&roles.get("admin").await.unwrap(), "pods/log"));
    let rules = json!([{"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get"]}]);
    create(
        &roles,
        json!({
            "metadata": {
                "name": "w",
                "labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"},
            },
            "rules": rules,
        }),
    )
    .await;
    until(&roles, "admin", |admin| mentions(admin.unwrap(), "widgets")).await;
}

#[tokio::test]
async fn without_housekeeping_a_namespace_is_bare() {
    let server = TestServer::builder()
        .housekeeping(false)
        .start()
        .await
        .unwrap();
    assert_eq!(
        code_of(
            Api::<ServiceAccount>::default_namespaced(server.client())
                .get("default")
                .await
        ),
        404
    );
}

/// Makes a Widget, and returns a reference to it.
async fn widget_owner(server: &TestServer, name: &str) -> Value {
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}});
    let made = call(&server.client(), "POST", WIDGETS, widget).await.json();
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "name": name,
        "uid": made["metadata"]["uid"],
    })
}

#[tokio::test]
async fn a_kind_that_is_defined_again_keeps_what_it_owns() {
    let (server, maps) = config_maps().await;
    let definitions = Api::<CustomResourceDefinition>::all(server.client());
    for _ in 0..3 {
        create(&definitions, widget_definition()).await;
        until(&definitions, "widgets.example.com", |crd| {
            format!("{:?}", crd.unwrap().status).contains("Established")
        })
        .await;
        create(&maps, owned("child", &[widget_owner(&server, "w").await])).await;
        let_collector_pass(&maps).await;
        maps.get("child").await.unwrap();
        definitions
            .delete("widgets.example.com", &DeleteParams::default())
            .await
            .unwrap();
        until_gone(&maps, "child").await;
        until_gone(&definitions, "widgets.example.com").await;
    }
}

#[tokio::test]
async fn an_extension_servers_object_is_not_sought_among_custom_ones() {
    let server = TestServer::builder()
        .crd(&widget_definition())
        .start()
        .await
        .unwrap();
    let spec = json!({
        "group": "example.com",
        "version": "v2",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": "default", "name": "missing"},
        "insecureSkipTLSVerify": true,
    });
    let registration = json!({"metadata": {"name": "v2.example.com"}, "spec": spec});
    let path = "/apis/apiregistration.k8s.io/v1/apiservices";
    assert_eq!(
        call(&server.client(), "POST", path, registration)
            .await
            .code,
        201
    );
    let maps = Api::<ConfigMap>::default_namespaced(server.client());
    let owner = json!({"apiVersion": "example.com/v2", "kind": "Widget", "name": "w", "uid": "1"});
    create(&maps, owned("child", &[owner])).await;
    let_collector_pass(&maps).await;
    maps.get("child").await.unwrap();
}

#[tokio::test]
async fn a_definition_cannot_hide_a_built_in_owner() {
    let mut definition = widget_definition();
    definition["metadata"] = json!({
        "name": "others.coordination.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved"},
    });
    definition["spec"]["group"] = "coordination.k8s.io".into();
    definition["spec"]["names"] = json!({"plural": "others", "kind": "Lease"});
    definition["spec"]["versions"][0]["name"] = "v9".into();
    let server = TestServer::builder()
        .crd(&definition)
        .start()
        .await
        .unwrap();
    let maps = Api::<ConfigMap>::default_namespaced(server.client());
    for (version, plural) in [("v1", "leases"), ("v9", "others")] {
        let api_version = format!("coordination.k8s.io/{version}");
        let path = format!("/apis/{api_version}/namespaces/default/{plural}");
        let lease =
            json!({"apiVersion": api_version, "kind": "Lease", "metadata": {"name": plural}});
        let made = call(&server.client(), "POST", &path, lease).await.json();
        let owner = json!({
            "apiVersion": api_version,
            "kind": "Lease",
            "name": plural,
            "uid": made["metadata"]["uid"],
        });
        create(&maps, owned(plural, &[owner])).await;
        let_collector_pass(&maps).await;
        maps.get(plural).await.unwrap();
    }
}

#[tokio::test]
async fn a_namespace_that_another_holds_stops_blaming_its_content() {
    let server = TestServer::start().await.unwrap();
    let namespaces = Api::<Namespace>::all(server.client());
    let maps = Api::<ConfigMap>::namespaced(server.client(), "shop");
    let held = |name| json!({"metadata": {"name": name, "finalizers": ["example.com/hold"]}});
    create(&namespaces, held("shop")).await;
    create(&maps, held("map")).await;
    namespaces
        .delete("shop", &DeleteParams::default())
        .await
        .unwrap();
    let says = |reason| {
        move |namespace: Option<&Namespace>| {
            format!("{:?}", namespace.unwrap().status).contains(reason)
        }
    };
    until(&namespaces, "shop", says("SomeResourcesRemain")).await;
    set_metadata(&maps, "map", json!({"finalizers": null})).await;
    until(&namespaces, "shop", says("ContentRemoved")).await;
}

#[tokio::test]
async fn a_services_endpoints_go_with_it() {
    let server = TestServer::start().await.unwrap();
    let [services, endpoints] =
        ["services", "endpoints"].map(|plural| MAPS.replace("configmaps", plural));
    let service = json!({"metadata": {"name": "a"}, "spec": {"clusterIP": "None"}});
    assert_eq!(
        call(&server.client(), "POST", &services, service)
            .await
            .code,
        201
    );
    assert_eq!(
        call(&server.client(), "POST", &endpoints, named("a"))
            .await
            .code,
        201
    );
    assert_eq!(
        call(
            &server.client(),
            "DELETE",
            &format!("{services}/a"),
            Value::Null
        )
        .await
        .code,
        200
    );
    assert_eq!(
        get(&server.client(), &format!("{endpoints}/a")).await.code,
        404
    );
}
