//! A kube-rs controller with a finalizer and an owned object, and its tests.
//!
//! For each `Greeting` it keeps a ConfigMap, which the garbage collector removes with its owner.
//! Before a `Greeting` goes, its finalizer signs the `farewells` ConfigMap.
//!
//! `cargo test -p example-controller` runs the tests, each on a server of its own.
//! `cargo run -p example-controller` runs it on a server that kubectl can reach.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::finalizer::{self, Event, finalizer};
use kube::{Client, CustomResource, CustomResourceExt, Resource, ResourceExt};
use pintle::TestServer;
use serde_json::{Value, json};

#[derive(
    CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced)]
struct GreetingSpec {
    text: String,
}

/// Each greeting is a field manager of its own, so that they can share `farewells`.
async fn apply_map(
    client: &Client,
    greeting: &Greeting,
    metadata: Value,
    data: Value,
) -> kube::Result<Action> {
    let name = metadata["name"].as_str().unwrap_or_default().to_owned();
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    maps.patch(
        &name,
        &PatchParams::apply(&greeting.name_any()).force(),
        &Patch::Apply(map),
    )
    .await?;
    Ok(Action::await_change())
}

async fn reconcile(
    greeting: Arc<Greeting>,
    client: Arc<Client>,
) -> Result<Action, finalizer::Error<kube::Error>> {
    let greetings = Api::default_namespaced(Client::clone(&client));
    let handle = async |event| match event {
        Event::Apply(greeting) => keep_map(&client, &greeting).await,
        Event::Cleanup(greeting) => say_farewell(&client, &greeting).await,
    };
    finalizer(&greetings, "example.com/farewell", greeting, handle).await
}

async fn keep_map(client: &Client, greeting: &Greeting) -> kube::Result<Action> {
    let owner = greeting.controller_owner_ref(&());
    let metadata = json!({"name": greeting.name_any(), "ownerReferences": [owner]});
    let data = json!({"text": greeting.spec.text});
    apply_map(client, greeting, metadata, data).await
}

async fn say_farewell(client: &Client, greeting: &Greeting) -> kube::Result<Action> {
    let data = json!({greeting.name_any(): "gone"});
    apply_map(client, greeting, json!({"name": "farewells"}), data).await
}

async fn run(client: Client) {
    Controller::new(
        Api::<Greeting>::default_namespaced(client.clone()),
        Default::default(),
    )
    .owns(
        Api::<ConfigMap>::default_namespaced(client.clone()),
        Default::default(),
    )
    .run(
        reconcile,
        |_, _, _| Action::requeue(Duration::from_secs(1)),
        Arc::new(client),
    )
    .for_each(|_| async {})
    .await;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = TestServer::builder().crd(&Greeting::crd()).start().await?;
    println!("export KUBECONFIG={}", server.kubeconfig()?.display());
    tokio::select! {
        () = run(server.client()) => Ok(()),
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

#[cfg(test)]
mod tests {
    use kube::runtime::wait::{await_condition, conditions};

    use super::*;

    /// A server with the controller running and one greeting, whose ConfigMap it returns.
    async fn greeted() -> (TestServer, Api<ConfigMap>, ConfigMap) {
        let server = TestServer::builder()
            .crd(&Greeting::crd())
            .start()
            .await
            .unwrap();
        tokio::spawn(run(server.client()));
        let greeting = Greeting::new(
            "hello",
            GreetingSpec {
                text: "Hello".into(),
            },
        );
        Api::default_namespaced(server.client())
            .create(&Default::default(), &greeting)
            .await
            .unwrap();
        let maps = Api::default_namespaced(server.client());
        let map = await_condition(maps.clone(), "hello", |map: Option<&ConfigMap>| {
            map.is_some()
        })
        .await
        .unwrap()
        .unwrap();
        (server, maps, map)
    }

    #[tokio::test]
    async fn a_deleted_map_is_made_again() {
        let (_server, maps, first) = greeted().await;
        maps.delete("hello", &Default::default()).await.unwrap();
        let is_another = |map: Option<&ConfigMap>| map.is_some_and(|map| map.uid() != first.uid());
        let second = await_condition(maps, "hello", is_another)
            .await
            .unwrap()
            .unwrap();
        assert_eq!(second.data.unwrap()["text"], "Hello");
    }

    #[tokio::test]
    async fn a_deleted_greeting_says_farewell_and_takes_its_map() {
        let (server, maps, map) = greeted().await;
        Api::<Greeting>::default_namespaced(server.client())
            .delete("hello", &Default::default())
            .await
            .unwrap();
        await_condition(
            maps.clone(),
            "hello",
            conditions::is_deleted(&map.uid().unwrap()),
        )
        .await
        .unwrap();
        assert_eq!(
            maps.get("farewells").await.unwrap().data.unwrap()["hello"],
            "gone"
        );
    }
}
