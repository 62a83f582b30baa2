//! The state that all of one server's requests and tasks share.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

use pintle_admission::Chain;
use pintle_kinds::Catalog;
use pintle_metrics::Metrics;
use pintle_registry::{Registry, Table};
use pintle_request::Authorizer;
use pintle_value::Status;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::Options;
use crate::discovery::Documents;
use crate::headers::ReplyHeaders;
use crate::observe::Observer;
use crate::pipeline::Own;
use crate::routes::{Routes, Served};
use crate::security::Security;
use crate::setup::Extensions;
use crate::shutdown::OpenWatches;

/// One server. Nothing is global, so any number can share a process.
pub(crate) struct Core {
    pub options: Options,
    /// Where it listens.
    pub address: SocketAddr,
    /// Where the cluster reaches it.
    pub advertised: IpAddr,
    pub catalog: Catalog,
    pub registry: Registry,
    pub routes: Arc<Routes>,
    pub metrics: Metrics,
    pub observer: Observer,
    pub security: Security,
    pub admission: Chain,
    pub headers: ReplyHeaders,
    pub documents: Documents,
    pub own: Own,
    pub watches: OpenWatches,
    /// Cancelled when it is asked to stop: `/readyz` fails, and everything is still served.
    pub stopping: CancellationToken,
    /// Cancelled when it takes no more connections: those that are open finish their requests and close.
    pub draining: CancellationToken,
    /// Cancelled last, to end every task.
    pub stopped: CancellationToken,
    /// What stopping waits for.
    pub tasks: TaskTracker,
    pub extensions: OnceLock<Extensions>,
}

impl Core {
    pub fn extensions(&self) -> &Extensions {
        self.extensions.get_or_init(Extensions::default)
    }

    pub fn set_extensions(&self, extensions: Extensions) {
        self.extensions.get_or_init(|| extensions);
    }

    pub fn authorizer(&self) -> &dyn Authorizer {
        self.security.authorizer()
    }

    /// Runs a task until it ends or the server has stopped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.child_token().run_until_cancelled_owned(task));
    }

    /// Like [`Core::spawn`], and the task also ends when the guard is dropped.
    pub fn spawn_guarded(&self, task: impl Future<Output = ()> + Send + 'static) -> DropGuard {
        let token = self.stopped.child_token();
        tokio::spawn(token.clone().run_until_cancelled_owned(task));
        token.drop_guard()
    }

    /// Brings the routes and tables up to the stored CRDs. A client can see that a CRD is
    /// established before the task that follows them does.
    pub fn catch_up_routes(&self) {
        if let Some(definitions) = &self.extensions().definitions {
            definitions.catch_up(self);
        }
    }

    /// A resource that the server itself needs.
    pub fn served(&self, group: &str, version: &str, plural: &str) -> Result<Arc<Served>, Status> {
        self.routes.find(group, version, plural).ok_or_else(|| {
            Status::internal(format_args!("{plural} of {group}/{version} are not served"))
        })
    }

    /// The row that a table was opened with, ready for the pipeline.
    pub fn serving(&self, table: &Table) -> Arc<Served> {
        let row = table.resource();
        let unserved = || {
            Arc::new(Served::new(
                row.clone(),
                Some(table.clone()),
                Arc::new([row.clone()]),
            ))
        };
        self.routes
            .find(&row.group, &row.version, &row.plural)
            .unwrap_or_else(unserved)
    }

    pub fn is_builtin_group(&self, group: &str) -> bool {
        self.catalog
            .group_versions()
            .iter()
            .any(|known| known.group == group)
    }
}
