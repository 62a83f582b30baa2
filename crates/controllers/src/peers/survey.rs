//! Learns what each peer serves, and keeps that in the directory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, Request};
use parking_lot::Mutex;
use pintle_directory::{Directory, Listing, PEER_PROXIED, PeerLink, PeerServer};
use pintle_net::{Body, Endpoint};
use pintle_proxy::{Extension, Relayed};
use pintle_registry::Table;
use pintle_request::{BoxFuture, User};
use pintle_value::{Status, Str, Value, json};

use super::presence::{Presence, Whereabouts};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake};
use crate::setup::Setup;

/// The name in every server's certificate.
const TLS_NAME: &str = "kubernetes.default.svc";
const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList;profile=nopeer,\
    application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// How long what a peer has said holds. One that has left may be restarting, so for that long its
/// resources are unavailable and not missing.
const MEMORY: Duration = Duration::from_secs(60);

/// A key is that of a peer's record.
struct Survey {
    presence: Arc<Presence>,
    client: Extension,
    directory: Arc<Directory>,
    leases: Table,
    known: Mutex<BTreeMap<Str, Known>>,
}

struct Known {
    groups: Value,
    /// Where it was, and the holder of its identity lease, which is new with each start.
    run: (Whereabouts, Value),
    asked: Instant,
    seen: Instant,
}

struct Link {
    key: Str,
    presence: Arc<Presence>,
    client: Extension,
}

pub(super) fn install(
    setup: &mut Setup,
    directory: Arc<Directory>,
    presence: Arc<Presence>,
    client: Extension,
) -> Result<(), Status> {
    let queue = Queue::default();
    let records = presence.heartbeat.records.clone();
    let mut seen = records.version();
    for key in presence.others() {
        setup.before_ready(queue.add_and_wait(key));
    }
    let survey = Survey {
        presence: presence.clone(),
        client,
        directory,
        leases: setup.registry().table("coordination.k8s.io", "leases")?,
        known: Mutex::default(),
    };
    setup.run(Arc::new(survey), queue.clone());
    setup.tasks.spawn(async move {
        loop {
            seen = records.changed(seen).await;
            presence.others().into_iter().for_each(|key| queue.add(key));
        }
    });
    Ok(())
}

fn endpoint(Whereabouts { address, .. }: &Whereabouts) -> Endpoint {
    Endpoint::https(&address.ip().to_string(), address.port()).named(TLS_NAME)
}

impl Survey {
    async fn ask(&self, peer: &Whereabouts) -> Result<Value, Status> {
        let (before, mut groups) = (self.directory.listing().clone(), Vec::new());
        for path in ["/api", "/apis"] {
            let reply = self.client.get(&endpoint(peer), path, ACCEPT).await;
            let document = json::parse(&reply.map_err(Status::unavailable)?.body);
            groups.extend_from_slice(document.map_err(Status::unavailable)?["items"].items());
        }
        self.directory.catch_up();
        for listing in [&before, &*self.directory.listing()] {
            keep_built_in(&mut groups, listing);
        }
        Ok(groups.into())
    }

    fn publish(&self, known: &BTreeMap<Str, Known>) {
        let peer = |(key, known): (&Str, &Known)| PeerServer {
            groups: known.groups.clone(),
            link: Arc::new(Link {
                key: key.clone(),
                presence: self.presence.clone(),
                client: self.client.clone(),
            }),
        };
        self.directory
            .change(|listing| listing.peers = known.iter().map(peer).collect());
    }
}

/// CRDs and APIServices are the same on every server, and a peer's word on them would only grow stale.
fn keep_built_in(groups: &mut Vec<Value>, listing: &Listing) {
    groups.retain_mut(|group| {
        let name = Str::from(group.name());
        let versions = group.at("versions").items_mut();
        versions.retain(|version| {
            let own = listing.group_version(&name, version["version"].text());
            own.is_none_or(|own| own.remote.is_none() && !own.has_definitions())
        });
        !versions.is_empty() && (name.ends_with(".k8s.io") || !name.contains('.'))
    });
}

impl Controller for Survey {
    type Key = Str;

    fn sources(&self) -> Vec<Source<Str>> {
        Vec::new()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<Str>) {
        self.presence
            .others()
            .into_iter()
            .for_each(|key| queue.add(key));
    }

    async fn reconcile(&self, key: &Str, queue: &Queue<Str>) -> Result<(), Status> {
        let Some(peer) = self.presence.find(key) else {
            let mut known = self.known.lock();
            match known
                .get(key)
                .map(|gone| MEMORY.checked_sub(gone.seen.elapsed()))
            {
                Some(Some(left)) => queue.add_after(key.clone(), left),
                Some(None) => {
                    known.remove(key);
                    self.publish(&known);
                }
                None => {}
            }
            return Ok(());
        };
        queue.add_after(key.clone(), MEMORY);
        let lease = self
            .leases
            .get("kube-system", &peer.id)?
            .unwrap_or_default();
        let (run, now) = (
            (peer, lease["spec"]["holderIdentity"].clone()),
            Instant::now(),
        );
        if let Some(known) = self.known.lock().get_mut(key) {
            known.seen = now;
            if known.run == run && known.asked.elapsed() < MEMORY {
                return Ok(());
            }
        }
        let groups = self.ask(&run.0).await?;
        let mut known = self.known.lock();
        let latest = Known {
            groups: groups.clone(),
            run,
            asked: now,
            seen: now,
        };
        if known
            .insert(key.clone(), latest)
            .is_none_or(|earlier| earlier.groups != groups)
        {
            self.publish(&known);
        }
        Ok(())
    }

    fn describe(&self, key: &Str) -> String {
        format!("learn what the peer {key} serves")
    }
}

impl PeerLink for Link {
    fn is_present(&self) -> bool {
        self.presence.heartbeat.records.get(&self.key).is_some()
    }

    fn forward<'a>(
        &'a self,
        user: &'a User,
        mut request: Request<Body>,
    ) -> BoxFuture<'a, Result<Relayed, Status>> {
        Box::pin(async move {
            let away =
                || Status::unavailable("only another server has this resource, and it is away");
            let peer = self.presence.find(&self.key).ok_or_else(away)?;
            request
                .headers_mut()
                .insert(PEER_PROXIED, HeaderValue::from_static("true"));
            self.client.forward(&endpoint(&peer), user, request).await
        })
    }
}
