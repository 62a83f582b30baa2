//! Tables over a store in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pintle_kinds::Catalog;
use pintle_value::selector::{FieldSelector, LabelSelector};
use pintle_value::{Value, value};

use crate::{Derived, Object, Registry, Table, Track, Tracked};

async fn pods() -> (Registry, Table) {
    let registry =
        Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources()).await;
    let pods = registry.table("", "pods").unwrap();
    (registry, pods)
}

fn pod(namespace: &str, name: &str, node: &str) -> Value {
    let metadata = value!({"namespace": namespace, "name": name, "labels": {"app": name}});
    value!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}})
}

#[tokio::test]
async fn selectors_choose_by_labels_and_fields() {
    let (_, pods) = pods().await;
    for (namespace, name, node) in [("a", "x", "one"), ("a", "y", "two"), ("b", "x", "")] {
        pods.set(pod(namespace, name, node)).await.unwrap();
    }
    let select = |namespace, labels, fields| {
        let (labels, fields) = (
            LabelSelector::parse(labels).unwrap(),
            FieldSelector::parse(fields).unwrap(),
        );
        let selection = pods
            .selection(pods.resource(), namespace, &labels, &fields)
            .map_err(|status| status.code)?;
        Ok(pods
            .snapshot()
            .select(&selection, "")
            .map(|object| object.key())
            .collect::<Vec<_>>()
            .join(" "))
    };
    for (namespace, labels, fields, expected) in [
        ("", "app=x", "", Ok("a/x b/x")),
        ("a", "app!=x", "", Ok("a/y")),
        ("", "", "spec.nodeName=", Ok("b/x")),
        ("", "", "spec.nodeName!=one,metadata.namespace=a", Ok("a/y")),
        ("a", "", "metadata.namespace=b", Ok("")),
        ("", "", "metadata.name=x,metadata.name=y", Ok("")),
        ("", "", "spec.colour=red", Err(400)),
    ] {
        assert_eq!(
            select(namespace, labels, fields),
            expected.map(String::from),
            "{labels} {fields}"
        );
    }
}

#[tokio::test]
async fn what_another_release_wrote_gets_defaults() {
    let (registry, pods) = pods().await;
    let stored = pods
        .create(pods.encode(&pod("a", "x", "one")))
        .await
        .unwrap();
    assert!(pods.raw(&stored, &stored.data()).is_some());
    let later = Registry::new(registry.store().clone(), "later", Duration::ZERO)
        .await
        .open(pods.resource().clone())
        .unwrap();
    assert!(later.raw(&stored, &stored.data()).is_none());
    let decoded = later.decode(&stored).unwrap();
    assert_eq!(
        (
            decoded["spec"]["dnsPolicy"].text(),
            decoded.resource_version()
        ),
        ("ClusterFirst", &*stored.revision().to_string())
    );
}

#[tokio::test]
async fn an_unreadable_object_is_reported_by_key() {
    let (_, pods) = pods().await;
    let collection = pods.collection();
    for (name, data) in [("garbled", "k8s\0\x7f"), ("sealed", "k8s:enc:aescbc:v1:a:")] {
        collection
            .commit(collection.put(&format!("{name}/x"), None, data.into(), None))
            .await
            .unwrap();
        let status = pods.list(name).unwrap_err();
        assert!(
            status.code == 500 && status.message.contains(&format!("pods/{name}/x")),
            "{status}"
        );
    }
}

#[tokio::test]
async fn derived_values_follow_writes_and_only_writes() {
    #[derive(Default)]
    struct Count(isize);

    impl Track for Count {
        fn apply(&mut self, _: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
            self.0 += isize::from(new.is_some()) - isize::from(old.is_some());
        }
    }

    let ((_, pods), builds) = (pods().await, Arc::new(AtomicUsize::new(0)));
    let (table, counted) = (pods.clone(), builds.clone());
    let derived = Derived::new([pods.clone()], move |_| {
        counted.fetch_add(1, Ordering::Relaxed);
        table.snapshot().len()
    });
    let tracked = Tracked::<Count>::new([pods.clone()]);
    let both = || (*derived.get(), tracked.read().0);
    pods.set(pod("a", "x", "one")).await.unwrap();
    assert_eq!([both(), both()], [(1, 1); 2]);
    pods.set(pod("a", "y", "one")).await.unwrap();
    pods.set(pod("a", "z", "one")).await.unwrap();
    pods.delete(&pods.stored("a", "x").unwrap(), None)
        .await
        .unwrap();
    assert_eq!((both(), builds.load(Ordering::Relaxed)), ((2, 2), 2));
}
