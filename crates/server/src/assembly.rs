//! Makes a server's parts, and gives each the others that it uses.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pintle_admission::{Chain, Context};
use pintle_audit::{Auditor, ChangeLog};
use pintle_auth::{Auth, Setting};
use pintle_controllers::{
    Setup, aggregation, builtin, certificates, definitions, election, housekeeping, peers, services,
};
use pintle_directory::{Directory, Served};
use pintle_flow::FlowControl;
use pintle_kinds::Catalog;
use pintle_metrics::Metrics;
use pintle_net::{Egress, Identity, Reloaded};
use pintle_pipeline::{AdminAccess, ParamAccess, Pipeline, Writer};
use pintle_proxy::{Extensions, Tables, Workloads};
use pintle_registry::Registry;
use pintle_release::Gate;
use pintle_resource::Resource;
use pintle_rest::{Api, ApiParts, Documents, Watches};
use pintle_simulation::Surroundings;
use pintle_store::Store;
use pintle_tasks::Tasks;
use pintle_trace::Tracer;
use pintle_webhooks::{Plugins, Services};

use crate::chain::{FilterChain, Gatekeeper, Observer, ReplyHeaders, publish_key_fetches};
use crate::credentials::Credentials;
use crate::error::StartError;
use crate::faults::Faults;
use crate::options::Options;
use crate::paths::{Debugging, Health, Issuer, Pages, Paths, git_version};
use crate::served_release::ServedRelease;

/// What the parts are made from. Dropping it ends them all.
pub(crate) struct Foundation {
    pub options: Options,
    pub catalog: Arc<Catalog>,
    pub registry: Registry,
    pub tasks: Tasks,
    directory: Arc<Directory>,
    pub metrics: Arc<Metrics>,
    served: ServedRelease,
    egress: Egress,
    /// Where the cluster reaches the server.
    advertised: SocketAddr,
}

/// The parts that listening and stopping need.
pub(crate) struct Parts {
    pub chain: Arc<FilterChain>,
    pub auth: Arc<Auth>,
    pub auditor: Option<Arc<Auditor>>,
    pub watches: Watches,
}

impl Drop for Foundation {
    fn drop(&mut self) {
        self.tasks.stopped.cancel();
        self.directory.close();
        self.registry.edit_through(None);
    }
}

impl Foundation {
    /// Opens the store and the built-in tables.
    pub async fn open(
        mut options: Options,
        advertised: SocketAddr,
    ) -> Result<Foundation, StartError> {
        let egress = Egress::new(&options.egress).map_err(StartError::new)?;
        let store = Store::start_through(&options.storage, egress.etcd.clone())
            .await
            .map_err(StartError::new)?;
        let served = ServedRelease::choose(options.kinds.emulated_version, &store)?;
        options.kinds.emulated_version = Some(served.release);
        let catalog = Catalog::new(&options.kinds).map_err(StartError::new)?;
        let build = format!(
            "{}+pintle.{}",
            git_version(catalog.release()),
            env!("CARGO_PKG_VERSION")
        );
        // Once anything else is written, a store without a record is taken for an old one. So the
        // record comes first, and shares its sync with the registry's note.
        let record = async {
            if store.was_empty() {
                served.record(&store).await;
            }
        };
        let registry = Registry::new(store.clone(), &build, options.storage.event_ttl);
        let ((), registry) = tokio::join!(biased; record, registry);
        Ok(Foundation {
            directory: Arc::new(open_builtin(&catalog, &registry)),
            catalog: Arc::new(catalog),
            tasks: Tasks::default(),
            metrics: Arc::default(),
            egress,
            served,
            options,
            registry,
            advertised,
        })
    }

    /// Makes the parts. Nothing is written, and no controller runs, until the future that comes
    /// with them is awaited.
    pub async fn assemble(
        &self,
        headers: ReplyHeaders,
        mut credentials: Credentials,
    ) -> Result<(Parts, impl Future<Output = ()> + Send), StartError> {
        let Foundation {
            options,
            catalog,
            registry,
            directory,
            metrics,
            tasks,
            ..
        } = self;
        let (features, egress) = (catalog.features(), &self.egress);
        let auth = Auth::new(
            &options.auth,
            std::mem::take(&mut credentials.clients),
            Setting {
                registry,
                features,
                egress,
            },
        );
        let auth = Arc::new(auth.await.map_err(StartError::new)?);
        if features.has(Gate::StructuredAuthenticationConfigurationJWKSMetrics) {
            publish_key_fetches(metrics, auth.clone());
        }
        let flow = FlowControl::new(&options.flow, registry, metrics).map_err(StartError::new)?;
        let auditor = Auditor::new(&options.audit, features, egress, metrics)
            .map_err(StartError::new)?
            .map(Arc::new);
        let services = Services::new(registry, options.aggregation.enable_aggregator_routing)?
            .through(egress.clone());
        let pipeline = self.pipeline(&auth, services.clone())?;
        let version = git_version(catalog.release());
        let writer = Writer::new(
            pipeline.clone(),
            registry.clone(),
            directory.clone(),
            auditor.clone(),
            version,
        );
        registry.edit_through(Some(Arc::new(writer.clone())));

        let shortest = Duration::from_secs(options.serving.min_request_timeout.max(1).into());
        let watches = Watches::new(shortest, tasks.clone(), metrics);
        let parts = ApiParts {
            catalog: catalog.clone(),
            directory: directory.clone(),
            pipeline,
            registry: registry.clone(),
            auth: auth.clone(),
            workloads: self.workloads(credentials.callers.to_kubelets.clone())?,
            watches: watches.clone(),
            tasks: tasks.clone(),
            delete_collection_workers: options.serving.delete_collection_workers as usize,
        };
        let health = Arc::new(Health::new(
            registry.store().clone(),
            tasks.stopping.clone(),
        ));
        let issuer = Issuer::new(
            auth.clone(),
            &options.serving.external_hostname,
            self.advertised,
        );
        let observer = Observer::new(metrics, directory.clone());
        let faults = options
            .storage
            .in_memory
            .then(|| Arc::new(Faults::new(watches.clone())));
        let debugging = Debugging {
            faults: faults.clone(),
            activity: observer.activity.clone(),
            sets_flags: options.serving.profiling != Some(false),
        };
        let pages = Pages::new(catalog.features(), options);
        let paths = Paths::new(
            health.clone(),
            issuer,
            pages,
            debugging,
            catalog.features(),
            metrics.clone(),
            registry.clone(),
        );
        let tracer = Tracer::new(
            &options.tracing,
            features,
            egress,
            self.advertised.to_string(),
        );
        let chain = FilterChain {
            tracer: tracer.map_err(StartError::new)?,
            headers,
            observer,
            faults,
            gatekeeper: Gatekeeper::new(auth.clone(), flow, auditor.clone(), metrics),
            api: Api::new(parts, metrics),
            documents: Documents::new(
                catalog.clone(),
                directory.clone(),
                self.advertised,
                paths.listed(),
                tasks.clone(),
            ),
            paths,
            tasks: tasks.clone(),
            options: options.serving.clone(),
            features: catalog.features(),
        };
        let setup = self
            .controllers(writer, &auth, services, credentials)
            .await?;
        registry.store().export_metrics(metrics);
        let begin = async move {
            self.served.announce(registry.store()).await;
            setup.finish(move || health.note_lost_controller()).await;
        };
        let parts = Parts {
            chain: Arc::new(chain),
            auth,
            auditor,
            watches,
        };
        Ok((parts, begin))
    }

    fn pipeline(&self, auth: &Auth, services: Services) -> Result<Arc<Pipeline>, StartError> {
        let Foundation {
            options,
            registry,
            directory,
            metrics,
            ..
        } = self;
        let (features, authorizer) = (self.catalog.features(), auth.authorization.clone());
        let plugins = Plugins::new(
            registry,
            authorizer.clone(),
            directory.clone(),
            services,
            metrics,
        )?;
        let context = Context {
            registry: registry.clone(),
            authorization: authorizer.clone(),
            features,
            rows: directory.clone(),
        };
        let admission = Chain::new(&options.admission, context, metrics, |name, settings| {
            plugins.plugin(name, settings)
        });
        if features.has(Gate::DRAAdminAccess) {
            let hook = Arc::new(AdminAccess {
                namespaces: registry.table("", "namespaces")?,
            });
            for plural in ["resourceclaims", "resourceclaimtemplates"] {
                directory.hook("resource.k8s.io", plural, hook.clone());
            }
        }
        for sort in ["validating", "mutating"] {
            let (group, plural) = (
                "admissionregistration.k8s.io",
                format!("{sort}admissionpolicies"),
            );
            if let Some(policies) = registry.find(group, &plural) {
                let hook = Arc::new(ParamAccess {
                    policies,
                    directory: directory.clone(),
                    authorizer: authorizer.clone(),
                });
                directory.hook(group, &plural, hook.clone());
                directory.hook(group, &format!("{sort}admissionpolicybindings"), hook);
            }
        }
        let collects_garbage = options.serving.enable_garbage_collector;
        Ok(Arc::new(Pipeline::new(
            admission.map_err(StartError::new)?,
            authorizer,
            features,
            collects_garbage,
            ChangeLog::new(&options.audit).map_err(StartError::new)?,
        )))
    }

    fn workloads(&self, identity: Option<Reloaded<Identity>>) -> Result<Workloads, StartError> {
        let table = |plural| self.registry.table("", plural);
        let tables = Tables {
            pods: table("pods")?,
            nodes: table("nodes")?,
            services: table("services")?,
            endpoints: table("endpoints")?,
        };
        Workloads::new(
            &self.options.kubelets,
            identity,
            tables,
            self.catalog.features(),
            &self.egress,
        )
        .map_err(StartError::new)
    }

    async fn controllers(
        &self,
        writer: Writer,
        auth: &Arc<Auth>,
        finder: Services,
        credentials: Credentials,
    ) -> Result<Setup, StartError> {
        let Foundation {
            options,
            catalog,
            directory,
            ..
        } = self;
        let Credentials {
            root_ca,
            callers,
            signer,
            ..
        } = credentials;
        let extensions = Extensions::new(
            &options.aggregation,
            callers.to_extensions,
            catalog.features(),
            &self.egress,
        )
        .map_err(StartError::new)?;
        let mut setup = Setup::new(writer, self.tasks.clone());
        let for_peers = options.peers.address(self.advertised, catalog.features());
        let for_peers = for_peers.map_err(StartError::new)?;
        builtin::install(&mut setup, catalog, auth, for_peers).await?;
        if let Some(address) = for_peers {
            let client = extensions.peer_client(&options.peers);
            peers::install(
                &mut setup,
                directory,
                address,
                client.map_err(StartError::new)?,
            )?;
        }
        if let Some(identity) = callers
            .to_kubelets
            .filter(|_| options.kubelets.kubelet_client_certificate.is_none())
        {
            builtin::bind_kubelet_client(&mut setup, identity.get().leaf().subject.common_name())
                .await?;
        }
        services::install(
            &mut setup,
            &options.services,
            &catalog.features(),
            directory,
            self.advertised,
        )
        .await?;
        definitions::install(&mut setup, catalog.clone(), directory, finder.clone())?;
        aggregation::install(
            &mut setup,
            catalog,
            directory,
            finder,
            extensions,
            &self.metrics,
        )
        .await?;
        election::install(&mut setup)?;
        let nodes = options.simulation.nodes();
        if nodes > 0 {
            let surroundings = Surroundings {
                catalog: catalog.clone(),
                directory: directory.clone(),
                auth: auth.clone(),
                root_ca: root_ca.clone(),
                version: git_version(catalog.release()),
            };
            Box::pin(pintle_simulation::install(&mut setup, nodes, surroundings)).await?;
        }
        if nodes > 0 || options.serving.housekeeping == Some(true) {
            housekeeping::install(&mut setup, directory, root_ca).await?;
            if let Some(signer) = signer {
                certificates::install(&mut setup, signer, auth.authorization.clone());
            }
        }
        Ok(setup)
    }
}

/// Opens a table for each built-in resource, which all its versions share.
fn open_builtin(catalog: &Catalog, registry: &Registry) -> Directory {
    let rows: Vec<Arc<Resource>> = catalog
        .resources()
        .iter()
        .cloned()
        .chain([pintle_crd::definitions(catalog.features()).into()])
        .collect();
    let share_storage = |left: &Resource, right: &Resource| {
        left.storage
            .as_ref()
            .zip(right.storage.as_ref())
            .is_some_and(|(left, right)| left.prefix == right.prefix)
    };
    let directory = Directory::default();
    directory.change(|listing| {
        for known in catalog.group_versions() {
            let entry = listing.entry(known.group, known.version);
            (entry.group_priority, entry.version_priority) =
                (known.group_priority.into(), known.version_priority.into());
        }
        for row in &rows {
            let versions: Arc<[Arc<Resource>]> = rows
                .iter()
                .filter(|other| Arc::ptr_eq(row, other) || share_storage(row, other))
                .cloned()
                .collect();
            let stored = versions
                .iter()
                .find(|version| version.is_storage_version())
                .unwrap_or(&versions[0]);
            let table = registry
                .find(&stored.group, &stored.plural)
                .or_else(|| registry.open(stored.clone()));
            let served = Served::new(row.clone(), table, versions);
            listing
                .entry(&row.group, &row.version)
                .resources
                .insert(row.plural.clone(), Arc::new(served));
        }
    });
    directory
}
