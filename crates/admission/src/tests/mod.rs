//! An object, the objects around it, and what the chain makes of it.

mod defaults;
mod image_policy;
mod optional;
mod quota;
mod restrictions;

use pintle_auth::{Auth, AuthOptions, Generated, Setting};
use pintle_kinds::Catalog;
use pintle_metrics::Metrics;
use pintle_registry::{Registry, Table};
use pintle_release::Features;
use pintle_request::{Notes, User};
use pintle_value::{NULL, Value, yaml};

use crate::{AdmissionOptions, Attributes, Chain, Context, Operation};

/// A cluster with the namespace `a` and its default account.
struct Cluster {
    registry: Registry,
    chain: Chain,
    user: User,
    notes: Notes,
}

impl Cluster {
    async fn new() -> Cluster {
        Cluster::with("", "").await.unwrap()
    }

    /// With one more plugin and its settings.
    async fn with(plugin: &str, settings: &str) -> Result<Cluster, String> {
        let registry =
            Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources()).await;
        let mut auth = AuthOptions::default();
        auth.authorization.authorization_mode = vec!["RBAC".into()];
        let setting = Setting {
            registry: &registry,
            features: Features::default(),
            egress: &Default::default(),
        };
        let authorization = Auth::new(&auth, Generated::default(), setting)
            .await
            .unwrap()
            .authorization;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{{kind: AdmissionConfiguration, plugins: [{{name: '{plugin}', configuration: {{{settings}}}}}]}}")).unwrap();
        let options = AdmissionOptions {
            enable_admission_plugins: plugin.split_whitespace().map(String::from).collect(),
            admission_control_config_file: Some(file.path().into()),
            ..AdmissionOptions::default()
        };
        let context = Context {
            registry: registry.clone(),
            authorization,
            features: Features::default(),
            rows: std::sync::Arc::new(Catalog::new(&Default::default()).unwrap()),
        };
        let chain = Chain::new(&options, context, &Metrics::default(), |_, _| Ok(None))
            .map_err(|error| error.0)?;
        let cluster = Cluster {
            registry,
            chain,
            user: User::new("ann", &[]),
            notes: Notes::default(),
        };
        cluster.set("namespaces", "metadata: {name: a}").await;
        cluster
            .set("serviceaccounts", "metadata: {name: default}")
            .await;
        Ok(cluster)
    }

    /// `resource` is `plural` or `plural.group`.
    fn table(&self, resource: &str) -> Table {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        self.registry.table(group, plural).unwrap()
    }

    /// Unless it says otherwise, an object is `x` in `a`.
    fn object(&self, resource: &str, text: &str) -> Value {
        let row = self.table(resource).resource().clone();
        let mut object = yaml::parse(format!("{{{text}}}").as_bytes()).unwrap();
        for (field, default) in [
            ("name", "x"),
            ("namespace", if row.is_namespaced { "a" } else { "" }),
        ] {
            if object.metadata()[field].is_null() {
                object.metadata_mut().set_or_remove(field, default);
            }
        }
        row.rules.coerce(&mut object).unwrap();
        row.rules.default(&mut object);
        object
    }

    async fn set(&self, resource: &str, text: &str) {
        self.table(resource)
            .set(self.object(resource, text))
            .await
            .unwrap();
    }

    /// A create or, if the object is stored, an update. A refusal is its code and message.
    async fn admit(&self, resource: &str, text: &str) -> Result<Value, String> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let (table, sent) = (self.table(resource), self.object(resource, text));
        let mut object = sent.clone();
        let old = table.get(sent.namespace(), sent.name()).unwrap();
        let request = Attributes {
            operation: if old.is_some() {
                Operation::Update
            } else {
                Operation::Create
            },
            resource: table.resource(),
            subresource,
            exchanged: table.resource(),
            namespace: sent.namespace(),
            name: sent.name(),
            is_patch: false,
            names_object: old.is_some(),
            old: old.as_ref(),
            options: &NULL,
            dry_run: false,
            user: &self.user,
            notes: &self.notes,
        };
        let mutated = self.chain.mutate(&request, &mut object).await;
        let verdict = if mutated.is_ok() {
            self.chain.validate(&request, &object).await
        } else {
            mutated
        };
        verdict
            .map(|()| object)
            .map_err(|status| format!("{} {status}", status.code))
    }

    /// Each object is admitted if its expectation is empty, and otherwise refused with those words.
    async fn check(&self, resource: &str, cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            let refusal = self.admit(resource, text).await.err().unwrap_or_default();
            assert!(
                refusal.contains(expected) && refusal.is_empty() == expected.is_empty(),
                "{text}: {refusal:?}"
            );
        }
    }
}
