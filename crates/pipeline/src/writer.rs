//! The server's own writes. They take the path of a client's: admission, managed fields and audit.

use std::net::Ipv6Addr;
use std::sync::Arc;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue, Method, Uri};
use pintle_audit::{Arrival, Auditor, Level, Stage, Trail};
use pintle_directory::{Directory, Item, Served};
use pintle_patch::{FieldManager, OneVersion};
use pintle_registry::{Edit, Editor, Object, Registry, Table};
use pintle_request::{BoxFuture, Notes, RequestInfo, User};
use pintle_resource::{Resource, Write};
use pintle_value::{GroupResource, Status, Value, random};

use crate::change::Alteration;
use crate::create::stamp_identity;
use crate::draft::Draft;
use crate::options::WriteOptions;
use crate::stages::encode;
use crate::submission::{Pipeline, Submission, Written};

/// Writes as one of the server's identities. Clones are cheap.
///
/// An object is named by its `metadata`: the name, the namespace and, if it is there, the uid. Another
/// object of that name is then not found.
#[derive(Clone)]
pub struct Writer {
    shared: Arc<Shared>,
    identity: Arc<Identity>,
}

struct Shared {
    pipeline: Arc<Pipeline>,
    registry: Registry,
    directory: Arc<Directory>,
    auditor: Option<Arc<Auditor>>,
    /// The Kubernetes version, for user agents.
    version: String,
}

struct Identity {
    user: User,
    options: WriteOptions,
}

/// What a write is aimed at. An empty `name` is the collection.
#[derive(Clone, Copy)]
struct Aim<'a> {
    method: &'a Method,
    table: &'a Table,
    namespace: &'a str,
    name: &'a str,
    subresource: &'a str,
}

/// What is done there.
enum Deed<'a> {
    Create,
    Edit(Edit<'a>),
    Delete,
    /// A pod is bound, by a Binding whose row this is.
    Bind(&'a Arc<Resource>),
    /// Nothing more: this has been created already.
    Done(Arc<Object>),
}

impl<'a> Deed<'a> {
    /// Boxed, since a write's hooks can make further writes.
    fn carry_out(
        self,
        submission: Submission<'a>,
        name: &'a str,
        body: &'a Value,
    ) -> BoxFuture<'a, Result<Item, Status>> {
        let item = |written: Written| written.item;
        match self {
            Deed::Create => {
                Box::pin(async move { submission.create(body.clone()).await.map(item) })
            }
            Deed::Edit(edit) => Box::pin(async move {
                submission
                    .update(name, &Alteration::Edit(edit))
                    .await
                    .map(item)
            }),
            Deed::Delete => Box::pin(async move { submission.delete(name, body).await.map(item) }),
            Deed::Bind(row) => Box::pin(async move {
                submission
                    .bind(row, submission.served, name, body.clone())
                    .await?;
                Ok(Item::Tree(Status::new(201, "", "").to_value()))
            }),
            Deed::Done(stored) => Box::pin(async { Ok(stored.into()) }),
        }
    }
}

impl<'a> Aim<'a> {
    fn at(method: &'a Method, table: &'a Table, metadata: &'a Value) -> Aim<'a> {
        Aim {
            method,
            table,
            namespace: metadata["namespace"].text(),
            name: if method == Method::POST {
                ""
            } else {
                metadata["name"].text()
            },
            subresource: "",
        }
    }
}

impl Writer {
    /// Writes as the server itself. Clients know its field manager by upstream's name.
    pub fn new(
        pipeline: Arc<Pipeline>,
        registry: Registry,
        directory: Arc<Directory>,
        auditor: Option<Arc<Auditor>>,
        version: String,
    ) -> Writer {
        Writer {
            shared: Arc::new(Shared {
                pipeline,
                registry,
                directory,
                auditor,
                version,
            }),
            identity: Identity::new(User::api_server(), "kube-apiserver"),
        }
    }

    /// Writes as another user, whose program and field manager is `manager`. No authorizer is asked.
    pub fn as_user(&self, user: User, manager: &str) -> Writer {
        Writer {
            shared: self.shared.clone(),
            identity: Identity::new(user, manager),
        }
    }

    /// Writes as the controller manager's controller of this name does.
    pub fn as_controller(&self, name: &str) -> Writer {
        let groups = [
            "system:serviceaccounts",
            "system:serviceaccounts:kube-system",
            User::AUTHENTICATED,
        ];
        let user = User::new(
            &format!("system:serviceaccount:kube-system:{name}"),
            &groups,
        );
        self.as_user(user, "kube-controller-manager")
    }

    /// The tables.
    pub fn registry(&self) -> &Registry {
        &self.shared.registry
    }

    /// Creates an object, which need not have its type or defaults.
    pub async fn create(&self, table: &Table, object: Value) -> Result<Item, Status> {
        let mut draft = Draft::from(object);
        draft
            .conform(table.resource(), Some(&Value::Null))
            .map_err(Status::internal)?;
        let aim = Aim::at(&Method::POST, table, draft.tree.metadata());
        self.submit(aim, &draft.tree, Deed::Create).await
    }

    /// Edits an object or one of its subresources, again if another write comes between. An edit that
    /// changes nothing is no write.
    pub async fn edit(
        &self,
        table: &Table,
        metadata: &Value,
        subresource: &str,
        edit: impl Fn(&mut Value) -> Result<(), Status> + Send + Sync,
    ) -> Result<(), Status> {
        self.edit_with(table, metadata, subresource, &edit).await
    }

    async fn edit_with(
        &self,
        table: &Table,
        metadata: &Value,
        subresource: &str,
        edit: Edit<'_>,
    ) -> Result<(), Status> {
        let aim = Aim {
            subresource,
            ..Aim::at(&Method::PUT, table, metadata)
        };
        let missing = || Status::not_found(table.resource().group_resource(), aim.name);
        let guarded = |object: &mut Value| match metadata["uid"].as_str() {
            Some(uid) if uid != object.uid() => Err(missing()),
            _ => edit(object),
        };
        let before = table.get(aim.namespace, aim.name)?.ok_or_else(missing)?;
        let mut after = before.clone();
        guarded(&mut after)?;
        if after == before {
            return Ok(());
        }
        self.submit(aim, &after, Deed::Edit(&guarded))
            .await
            .map(drop)
    }

    /// Deletes an object, with these fields of a DeleteOptions.
    pub async fn delete(
        &self,
        table: &Table,
        metadata: &Value,
        mut options: Value,
    ) -> Result<(), Status> {
        options.set("apiVersion", "meta.k8s.io/v1");
        options.set("kind", "DeleteOptions");
        if let Some(uid) = metadata["uid"].as_str() {
            options.at("preconditions").set("uid", uid);
        }
        let aim = Aim::at(&Method::DELETE, table, metadata);
        self.submit(aim, &options, Deed::Delete).await.map(drop)
    }

    /// Binds a pod to a node. `row` is that of Bindings.
    pub async fn bind(
        &self,
        pods: &Table,
        row: &Arc<Resource>,
        binding: Value,
    ) -> Result<(), Status> {
        let mut draft = Draft::from(binding);
        draft
            .conform(row, Some(&Value::Null))
            .map_err(Status::internal)?;
        let aim = Aim {
            name: draft.tree.name(),
            subresource: "binding",
            ..Aim::at(&Method::POST, pods, draft.tree.metadata())
        };
        self.submit(aim, &draft.tree, Deed::Bind(row))
            .await
            .map(drop)
    }

    /// Deletes an object that goes with another, such as its CRD. That delete was admitted and audited, and this is not.
    pub async fn purge(
        &self,
        served: &Arc<Served>,
        namespace: &str,
        name: &str,
    ) -> Result<(), Status> {
        let notes = Notes::default();
        let submission = self.submission(served, &notes, namespace);
        submission
            .delete_admitted(name, &Value::object())
            .await
            .map(drop)
    }

    /// Waits for the creates that have had their last look at their namespace. Any later one sees
    /// which namespaces are being deleted at this moment.
    pub async fn outwait_creates(&self) {
        drop(self.shared.pipeline.creates.write().await);
    }

    /// The write by which a start-up batch creates a built-in object, where no webhook or policy
    /// could judge it. The object keeps the status that it is given.
    pub async fn seed(
        &self,
        table: &Table,
        object: Value,
    ) -> Result<pintle_store::Proposal, Status> {
        let served = self.shared.directory.serving(table);
        let (resource, rules) = (&served.resource, &served.resource.rules);
        let mut draft = Draft::from(object);
        draft
            .conform(resource, Some(&Value::Null))
            .map_err(Status::internal)?;
        let mut object = draft.tree;
        let manager = FieldManager {
            name: &self.identity.options.field_manager,
            schema: resource.schema(),
            api_version: &resource.api_version,
            subresource: "",
            reset_fields: rules.reset_fields(""),
            versions: &OneVersion,
        };
        manager.update(None, &mut object).await;
        stamp_identity(&mut object);
        let status = object["status"].clone();
        let user = &self.identity.user;
        rules.prepare(
            Write {
                old: None,
                subresource: "",
                user,
            },
            &mut object,
        );
        if status.fields().values().any(|field| !field.is_zero()) {
            object.set("status", status);
        }
        Ok(table.write(encode(&served, &mut object, &Value::Null).await?, None))
    }

    /// Puts an object that [`Writer::seed`] made, and that has been stored, into the audit log.
    pub async fn record_seeded(&self, table: &Table, stored: Arc<Object>) {
        if self.shared.auditor.is_some()
            && let Ok(object) = table.decode(&stored)
        {
            let aim = Aim::at(&Method::POST, table, object.metadata());
            let recorded = self.submit(aim, &object, Deed::Done(stored));
            // An audit backend that fails has said so itself.
            drop(recorded.await);
        }
    }

    fn submission<'a>(
        &'a self,
        served: &'a Arc<Served>,
        notes: &'a Notes,
        namespace: &'a str,
    ) -> Submission<'a> {
        Submission {
            pipeline: &self.shared.pipeline,
            served,
            user: &self.identity.user,
            notes,
            namespace,
            subresource: "",
            names_object: true,
            options: &self.identity.options,
        }
    }

    /// Makes one write, whose request has `body`.
    async fn submit(&self, aim: Aim<'_>, body: &Value, deed: Deed<'_>) -> Result<Item, Status> {
        let served = self.shared.directory.serving(aim.table);
        let auditor = self.shared.auditor.as_deref();
        let notes = Notes::new(auditor.is_some());
        let audit = auditor.and_then(|auditor| Some((auditor, self.trail(auditor, aim)?)));
        if let Some((auditor, trail)) = &audit {
            auditor.received(trail, &notes).await?;
        }
        let submission = Submission {
            subresource: aim.subresource,
            names_object: !aim.name.is_empty(),
            ..self.submission(&served, &notes, aim.namespace)
        };
        // It may be tidying up after a request that was abandoned.
        let outcome = pintle_tasks::regardless(deed.carry_out(submission, aim.name, body)).await;
        if let Some((auditor, mut trail)) = audit {
            trail.received(body.clone());
            match &outcome {
                Ok(item) => {
                    let is_wanted = trail.level() == Level::RequestResponse;
                    let object = is_wanted.then(|| served.tree(item).ok()).flatten();
                    trail.answered(if aim.method == Method::POST { 201 } else { 200 }, object);
                }
                Err(status) => trail.answered(status.code, Some(status.to_value())),
            }
            notes.annotate("authorization.k8s.io/decision", "allow");
            notes.annotate("authorization.k8s.io/reason", "");
            auditor.record(&trail, Stage::ResponseComplete, &notes);
        }
        outcome
    }

    /// The record of the request that would make this write over the loopback address.
    fn trail(&self, auditor: &Auditor, aim: Aim<'_>) -> Option<Trail> {
        let row = aim.table.resource();
        let root = if row.group.is_empty() { "api" } else { "apis" };
        let scope = if aim.namespace.is_empty() {
            ""
        } else {
            "namespaces"
        };
        let parts = [scope, aim.namespace, &row.plural, aim.name, aim.subresource];
        let mut uri = format!("/{root}/{}", row.api_version);
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            uri.push('/');
            uri.extend(percent_encoding::utf8_percent_encode(part, ESCAPED));
        }
        let info = RequestInfo::parse(aim.method, &Uri::try_from(&uri).ok()?);
        let agent = format!(
            "{}/{} (pintle)",
            self.identity.options.field_manager, self.shared.version
        );
        auditor.trail(Arrival {
            id: &random::uid(),
            uri: &uri,
            info: &info,
            headers: &HeaderMap::from_iter([(USER_AGENT, HeaderValue::try_from(agent).ok()?)]),
            peer: Ipv6Addr::LOCALHOST.into(),
            user: &self.identity.user,
        })
    }
}

/// What a name cannot hold as it is in a path.
const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b':')
    .remove(b'_');

impl Identity {
    fn new(user: User, manager: &str) -> Arc<Identity> {
        Arc::new(Identity {
            user,
            options: WriteOptions::new(manager, &Value::Null),
        })
    }
}

impl Editor for Writer {
    fn edit<'a>(
        &'a self,
        resource: GroupResource<'a>,
        metadata: &'a Value,
        subresource: &'a str,
        edit: Edit<'a>,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async move {
            let table = self.registry().table(resource.group, resource.resource)?;
            self.edit_with(&table, metadata, subresource, edit).await
        })
    }
}
