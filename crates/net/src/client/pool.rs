//! Connections, kept for the next request.
//!
//! hyper-util's pool keeps any number of HTTP/1.1 connections, but only one for HTTP/2, on which
//! requests past the peer's limit would wait without end. So each endpoint has as many of those
//! pools, here called lanes, as its open requests need.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hyper_util::client::legacy;
use hyper_util::rt::TokioTimer;
use parking_lot::Mutex;

use super::body::Body;
use super::connector::{Connector, Versions};
use crate::dial::Dialer;
use crate::endpoint::Endpoint;

const MAX_IDLE_PER_ENDPOINT: usize = 64;
/// A connection unused for this long may have been dropped silently on the way.
const MAX_IDLE: Duration = Duration::from_secs(90);
/// An HTTP/2 connection with requests under way is pinged after this much silence. etcd drops
/// clients that ping more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// The connection's window has room for every stream's, so that streams which nobody reads never
/// hold up another.
const STREAM_WINDOW: u32 = 2 << 20;
const MAX_STREAMS: usize = 500;
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (MAX_STREAMS as u32 + 1);
/// What a peer is taken to allow until it says.
const ASSUMED_STREAMS: usize = 100;

/// Each open request holds a reference to its lane, which is how they are counted.
pub(super) struct Lane {
    pub client: legacy::Client<Connector, Body>,
    max_streams: Arc<AtomicUsize>,
}

pub(super) struct Pool {
    pub dialer: Arc<Dialer>,
    versions: Versions,
    peers: Mutex<HashMap<Endpoint, Peer>>,
}

/// Runs connections.
#[derive(Clone)]
struct Executor;

impl<F: Future<Output = ()> + Send + Unpin + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, connection: F) {
        tokio::spawn(pintle_tasks::settling(connection));
    }
}

struct Peer {
    lanes: Vec<Arc<Lane>>,
    used: Instant,
}

impl Pool {
    pub fn new(dialer: Dialer, versions: Versions) -> Self {
        Self {
            dialer: Arc::new(dialer),
            versions,
            peers: Mutex::default(),
        }
    }

    /// A lane with room for one more request.
    pub fn lane(&self, to: &Endpoint) -> Arc<Lane> {
        let has_room = |lane: &&Arc<Lane>| match lane.max_streams.load(Ordering::Relaxed) {
            0 => true,
            limit => Arc::strong_count(lane) <= limit.min(MAX_STREAMS),
        };
        let mut peers = self.peers.lock();
        if let Some(peer) = peers.get_mut(to)
            && let Some(lane) = peer.lanes.iter().find(has_room)
        {
            peer.used = Instant::now();
            return lane.clone();
        }
        peers.retain(|_, peer| peer.used.elapsed() < MAX_IDLE);
        let lane = self.new_lane(to, self.versions, MAX_IDLE_PER_ENDPOINT);
        let (lanes, used) = (Vec::new(), Instant::now());
        let peer = peers.entry(to.clone()).or_insert(Peer { lanes, used });
        peer.lanes.push(lane.clone());
        lane
    }

    /// A lane for one request, whose connection will be taken over.
    pub fn lane_for_upgrade(&self, to: &Endpoint) -> Arc<Lane> {
        self.new_lane(to, Versions::Http1, 0)
    }

    /// Its connections close once the replies under way have been read.
    pub fn forget(&self, endpoint: &Endpoint) {
        self.peers.lock().remove(endpoint);
    }

    pub fn forget_all(&self) {
        self.peers.lock().clear();
    }

    fn new_lane(&self, to: &Endpoint, versions: Versions, kept: usize) -> Arc<Lane> {
        let max_streams = Arc::new(AtomicUsize::new(ASSUMED_STREAMS));
        // The kernel tells when a local peer dies, and gRPC servers hang up on those who ping unasked.
        let pings = to.socket.is_none().then_some(PING_INTERVAL);
        let client = legacy::Builder::new(Executor)
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(MAX_IDLE)
            .pool_max_idle_per_host(kept)
            .http1_title_case_headers(true)
            .http2_only(versions == Versions::Http2)
            .http2_keep_alive_interval(pings)
            .http2_keep_alive_timeout(PING_INTERVAL)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .http2_max_header_list_size(1 << 20)
            .build(Connector {
                dialer: self.dialer.clone(),
                to: Arc::new(to.clone()),
                versions,
                max_streams: max_streams.clone(),
            });
        Arc::new(Lane {
            client,
            max_streams,
        })
    }
}
