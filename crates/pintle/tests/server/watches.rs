use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, Patch, WatchEvent, WatchParams};
use serde_json::json;

use crate::support::*;

async fn first(
    maps: &Api<ConfigMap>,
    params: &WatchParams,
    version: &str,
    count: usize,
) -> Vec<String> {
    let events = maps
        .watch(params, version)
        .await
        .unwrap()
        .take(count)
        .map_ok(|event| match event {
            WatchEvent::Added(map) => format!("added {}", map.name_any()),
            WatchEvent::Modified(map) => format!("modified {}", map.name_any()),
            WatchEvent::Deleted(map) => format!("deleted {}", map.name_any()),
            WatchEvent::Bookmark(mark) => format!("bookmark {:?}", mark.metadata.annotations),
            WatchEvent::Error(status) => format!("error {}", status.code),
        });
    tokio::time::timeout(PATIENCE, events.try_collect())
        .await
        .unwrap()
        .unwrap()
}

#[tokio::test]
async fn a_watch_resumes_and_follows_its_selector() {
    let (_server, maps) = config_maps().await;
    let since = create(&maps, named("a")).await.resource_version().unwrap();
    for labels in [
        json!({"app": "web"}),
        json!({"more": "x"}),
        json!({"app": "db"}),
    ] {
        maps.patch(
            "a",
            &Default::default(),
            &Patch::Merge(json!({"metadata": {"labels": labels}})),
        )
        .await
        .unwrap();
    }
    assert_eq!(
        first(&maps, &WatchParams::default().labels("app=web"), &since, 3).await,
        ["added a", "modified a", "deleted a"]
    );
}

#[tokio::test]
async fn the_initial_state_ends_with_a_bookmark() {
    let (_server, maps) = config_maps().await;
    create(&maps, named("a")).await;
    let expected = [
        "added a",
        "added kube-root-ca.crt",
        r#"bookmark {"k8s.io/initial-events-end": "true"}"#,
    ];
    assert_eq!(
        first(&maps, &WatchParams::streaming_lists(), "0", 3).await,
        expected
    );
}
