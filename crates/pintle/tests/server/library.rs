use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Api;
use pintle::TestServer;

use crate::support::*;

#[tokio::test(flavor = "current_thread")]
async fn servers_on_one_thread_share_nothing() {
    let servers = futures_util::future::try_join_all((0..20).map(|_| TestServer::start()))
        .await
        .unwrap();
    for server in &servers {
        create(
            &Api::<ConfigMap>::default_namespaced(server.client()),
            named("same-name"),
        )
        .await;
    }
}

#[tokio::test]
async fn a_dropped_server_stops_and_frees_everything() {
    let (server, maps) = config_maps().await;
    let watch = maps.watch(&Default::default(), "0").await.unwrap();
    drop(server);
    tokio::time::timeout(
        PATIENCE,
        futures_util::StreamExt::count(futures_util::StreamExt::take(watch, 2)),
    )
    .await
    .unwrap();
    assert!(maps.list(&Default::default()).await.is_err());
    drop(maps);
    let runtime = tokio::runtime::Handle::current().metrics();
    let all_end = async {
        while runtime.num_alive_tasks() > 0 {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(PATIENCE, all_end).await.unwrap();
}

#[tokio::test]
async fn definitions_load_from_files_as_people_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!(
        "\u{feff}# Widgets\n\n---\nkind: Kustomization\n---\n{:#}\n",
        widget_definition()
    )
    .replace('\n', "\r\n");
    std::fs::write(folder.path().join("widgets.yaml"), text).unwrap();
    std::fs::write(folder.path().join("README.md"), "[").unwrap();
    let server = TestServer::builder()
        .crd_path(folder.path())
        .start()
        .await
        .unwrap();
    assert_eq!(
        send(
            &server.client(),
            "GET /apis/example.com/v1/widgets",
            &[],
            ""
        )
        .await
        .json()["kind"],
        "WidgetList"
    );
}

#[tokio::test]
async fn a_refused_definition_is_named() {
    let mut definition = widget_definition();
    definition["spec"]["scope"] = "Everywhere".into();
    let error = TestServer::builder()
        .crd(&definition)
        .start()
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("widgets.example.com") && error.contains("spec.scope"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kind_works_at_once_even_on_a_disk() {
    let folder = tempfile::tempdir().unwrap();
    let server = TestServer::builder()
        .flag(format!("--data-dir={}", folder.path().display()))
        .crd(&widget_definition())
        .start()
        .await
        .unwrap();
    assert_eq!(get(&server.client(), WIDGETS).await.code, 200);
}

#[tokio::test]
async fn a_definition_whose_names_are_taken_fails_the_start() {
    let mut rival = widget_definition();
    rival["metadata"]["name"] = "gadgets.example.com".into();
    rival["spec"]["names"]["plural"] = "gadgets".into();
    let builder = TestServer::builder().crd(&widget_definition()).crd(&rival);
    let error = builder.start().await.unwrap_err().to_string();
    assert!(
        error.contains("gadgets.example.com") && error.contains("already in use"),
        "{error}"
    );
}

#[tokio::test]
async fn a_root_ca_for_pods_leaves_the_administrator_a_way_in() {
    let other = rcgen::generate_simple_self_signed(["other".into()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, other.cert.pem()).unwrap();
    let server = TestServer::builder()
        .flag(format!("--root-ca-file={}", file.path().display()))
        .start()
        .await
        .unwrap();
    let published = get(&server.client(), &format!("{MAPS}/kube-root-ca.crt")).await;
    assert_eq!(published.json()["data"]["ca.crt"], other.cert.pem());
}
