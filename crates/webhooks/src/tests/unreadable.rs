//! Configurations that are stored under an encryption key that this server lacks.

use std::sync::Arc;

use pintle_admission::{Attributes, Operation, Round};
use pintle_kinds::Catalog;
use pintle_metrics::Metrics;
use pintle_registry::{Registry, Table};
use pintle_request::{Access, Authorizer, BoxFuture, Decision, Notes, User};
use pintle_resource::Resource;
use pintle_value::{NULL, Status, Value};

use crate::matching::REGISTRATION;
use crate::{Plugins, ServedKinds, Services};

/// A server with no other versions, no parameters and no permissions.
struct Bare;

impl ServedKinds for Bare {
    fn equivalents(&self, _: &Resource) -> Vec<Arc<Resource>> {
        Vec::new()
    }

    fn find_kind(&self, _: &str, _: &str) -> Option<(Arc<Resource>, Table)> {
        None
    }

    fn convert<'a>(
        &'a self,
        object: Value,
        _: &'a Resource,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        Box::pin(async { Ok(object) })
    }
}

impl Authorizer for Bare {
    fn authorize<'a>(&'a self, _: &'a User, _: Access<'a>) -> BoxFuture<'a, Decision> {
        Box::pin(async { Decision::default() })
    }
}

#[tokio::test]
async fn writes_are_refused_rather_than_left_unchecked() {
    for (name, plural) in [
        ("MutatingAdmissionWebhook", "mutatingwebhookconfigurations"),
        (
            "ValidatingAdmissionWebhook",
            "validatingwebhookconfigurations",
        ),
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
        (
            "ValidatingAdmissionPolicy",
            "validatingadmissionpolicybindings",
        ),
    ] {
        let registry =
            Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources()).await;
        let services = Services::new(&registry, false).unwrap();
        let plugins = Plugins::new(
            &registry,
            Arc::new(Bare),
            Arc::new(Bare),
            services,
            &Metrics::default(),
        )
        .unwrap();
        let plugin = plugins.plugin(name, &NULL).unwrap().unwrap();
        let nodes = registry.table("", "nodes").unwrap();
        let request = Attributes {
            operation: Operation::Create,
            resource: nodes.resource(),
            subresource: "",
            exchanged: nodes.resource(),
            namespace: "",
            name: "a",
            is_patch: false,
            names_object: false,
            old: None,
            options: &NULL,
            dry_run: false,
            user: &User::anonymous(),
            notes: &Notes::default(),
        };
        assert!(!plugin.handles(&request));

        let table = registry.table(REGISTRATION, plural).unwrap();
        let sealed = table
            .collection()
            .put("sealed", None, "k8s:enc:aescbc:v1:a:".into(), None);
        table.collection().commit(sealed).await.unwrap();
        assert!(plugin.handles(&request));
        let mut node = Value::object();
        let mutated = plugin
            .mutate(&request, &mut node, &mut Round::default())
            .await;
        let refusal = mutated
            .and(plugin.validate(&request, &node).await)
            .unwrap_err();
        assert!(
            refusal.code == 500 && refusal.message.contains("sealed"),
            "{refusal}"
        );
    }
}
