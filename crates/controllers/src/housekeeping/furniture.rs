//! Gives each namespace its default objects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use pintle_directory::WriteHook;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_value::{Status, Value, value};

use super::chore::Chore;
use crate::builtin::SYSTEM_NAMESPACES;
use crate::fixtures::{Fixture, Upkeep};
use crate::queue::Queue;
use crate::setup::Setup;

const ACCOUNT: &str = "default";
const ROOT_CA_MAP: &str = "kube-root-ca.crt";
/// How long the creator of a namespace waits for its default objects, which a webhook may hold up.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether an object of a core kind is one of those that every namespace has.
pub(super) fn is_furniture(kind: &str, name: &str) -> bool {
    matches!(
        (kind, name),
        ("ServiceAccount", ACCOUNT) | ("ConfigMap", ROOT_CA_MAP)
    )
}

/// Makes the default objects.
pub(super) struct Furnisher {
    /// Who makes which object where, apart from its namespace.
    pieces: Vec<(Writer, Table, Value)>,
    namespaces: Table,
    queue: Queue<Chore>,
}

impl Furnisher {
    pub fn new(
        server: &Writer,
        root_ca: Option<String>,
        queue: Queue<Chore>,
    ) -> Result<Furnisher, Status> {
        let table = |plural: &str| server.registry().table("", plural);
        let account = value!({"metadata": {"name": ACCOUNT}});
        let mut pieces = vec![(
            server.as_controller("service-account-controller"),
            table("serviceaccounts")?,
            account,
        )];
        if let Some(bundle) = root_ca {
            let map = value!({"metadata": {"name": ROOT_CA_MAP}, "data": {"ca.crt": bundle}});
            pieces.push((
                server.as_controller("root-ca-cert-publisher"),
                table("configmaps")?,
                map,
            ));
        }
        Ok(Furnisher {
            pieces,
            namespaces: table("namespaces")?,
            queue,
        })
    }

    /// Has every namespace furnished before the server is ready.
    pub async fn install(self: Arc<Self>, setup: &mut Setup) -> Result<(), Status> {
        for name in SYSTEM_NAMESPACES
            .into_iter()
            .filter(|name| self.namespaces.stored("", name).is_none())
        {
            for (writer, fixture) in self.fixtures(name) {
                setup.seed(writer, &fixture.table, fixture.fresh()).await?;
            }
        }
        setup.before_ready(async move {
            let snapshot = self.namespaces.snapshot();
            let bare = snapshot
                .iter()
                .map(|stored| stored.name())
                .filter(|name| !self.is_furnished(name));
            let chores = Vec::from_iter(
                bare.map(|name| self.queue.add_and_wait(Chore::Namespace(name.into()))),
            );
            join_all(chores).await;
        });
        Ok(())
    }

    fn fixtures(&self, namespace: &str) -> impl Iterator<Item = (&Writer, Fixture)> {
        self.pieces.iter().map(move |(writer, table, object)| {
            let mut object = object.clone();
            object.metadata_mut().set("namespace", namespace);
            let mend = |stored: &mut Value, wanted: &Value| stored.copy_field("data", wanted);
            (
                writer,
                Fixture::new(table, object, Upkeep::Watched).mended_by(mend),
            )
        })
    }

    fn is_furnished(&self, namespace: &str) -> bool {
        self.fixtures(namespace)
            .all(|(_, fixture)| !fixture.needs_mending())
    }

    pub async fn furnish(&self, namespace: &str) -> Result<(), Status> {
        let fixtures = Vec::from_iter(self.fixtures(namespace));
        let writes = Vec::from_iter(
            fixtures
                .iter()
                .map(|(writer, fixture)| fixture.ensure(writer)),
        );
        join_all(writes).await.into_iter().collect()
    }
}

/// A namespace is furnished before its creator hears of it, so a pod can be created in it at once.
impl WriteHook for Furnisher {
    fn committed<'a>(&'a self, namespace: &'a Value, is_gone: bool) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if !is_gone && !namespace.is_terminating() && !self.is_furnished(namespace.name()) {
                let attempt = self
                    .queue
                    .add_and_wait(Chore::Namespace(namespace.name().into()));
                _ = tokio::time::timeout(PATIENCE, attempt).await;
            }
        })
    }
}
