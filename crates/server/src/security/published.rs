//! The two ConfigMaps in kube-system that tell others how this server authenticates.

use std::sync::Arc;
use std::time::Duration;

use pintle_registry::{Selection, Table};
use pintle_value::time::Time;
use pintle_value::{NULL, Status, Value, value};

use crate::core::Core;
use crate::pipeline::{Change, Operation};
use crate::setup::Setup;
use crate::upkeep::until_done;

const NAMESPACE: &str = "kube-system";
/// How soon a changed authority file reaches aggregated servers.
const FILE_CHECK: Duration = Duration::from_secs(60);

/// A ConfigMap's name, and what its data should be, given what it is.
#[derive(Clone, Copy)]
struct Published(&'static str, fn(&Core, &Value) -> Value);

const PUBLISHED: [Published; 2] = [
    Published("extension-apiserver-authentication", |core, data| {
        core.security.auth.authenticator.published_settings(data)
    }),
    // The controller manager removes unused legacy tokens only once their use has been recorded for long enough.
    Published(
        "kube-apiserver-legacy-service-account-token-tracking",
        |_, data| {
            let is_date = Time::parse(&format!("{}T00:00:00Z", data["since"].text())).is_ok();
            if is_date {
                data.clone()
            } else {
                value!({"since": &Time::now().to_rfc3339()[..10]})
            }
        },
    ),
];

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    let table = setup.core.registry.table("", "configmaps")?;
    for published in PUBLISHED {
        setup.seed(&table, published.new_object(&core)).await?;
        setup.run(published.keep(core.clone(), table.clone()));
    }
    Ok(())
}

impl Published {
    fn new_object(self, core: &Core) -> Value {
        value!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": NAMESPACE, "name": self.0},
            "data": self.1(core, &NULL),
        })
    }

    async fn keep(self, core: Arc<Core>, table: Table) {
        let selection = Selection {
            name: Some(self.0.into()),
            ..Selection::namespace(NAMESPACE)
        };
        loop {
            let mut watch = table.watch(selection.clone(), table.collection().revision());
            until_done(self.0, || self.update(&core, &table)).await;
            if let Ok(Err(pintle_store::Error::Closed)) =
                tokio::time::timeout(FILE_CHECK, watch.next()).await
            {
                return;
            }
        }
    }

    async fn update(self, core: &Arc<Core>, table: &Table) -> Result<(), Status> {
        let served = core.serving(table);
        let operation = Operation::internal(core, &served, NAMESPACE);
        let Some(mut object) = table.get(NAMESPACE, self.0)? else {
            return operation.create(self.new_object(core)).await.map(drop);
        };
        let data = self.1(core, &object["data"]);
        if data.fields() != object["data"].fields() {
            object.set("data", data);
            operation.update(self.0, &Change::Replace(object)).await?;
        }
        Ok(())
    }
}
