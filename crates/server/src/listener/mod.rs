//! Accepts connections, and speaks TLS and HTTP on them.

mod coalesce;
mod socket;
mod stall;
mod targets;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use pintle_auth::ClientChain;
use pintle_net::ServerTls;
use pintle_tasks::{Lull, Tasks, settling};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use self::coalesce::Coalesced;
pub(crate) use self::socket::bind;
use self::stall::StallGuard;
use self::targets::{Framing, Mended};
use crate::chain::{Connection, FilterChain};
use crate::options::ServingOptions;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection without a request is closed after between one and two of these.
const IDLE_PERIOD: Duration = Duration::from_secs(90);
const MAX_HEADER_BYTES: usize = 1 << 20;
const MAX_HEADERS: usize = 1000;
const DEFAULT_STREAMS: u32 = 1000;
/// How much of its requests' bodies an HTTP/2 client may send ahead.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 4 << 20;
/// How much is encrypted before it goes out: a piece of a list, in one system call.
const BATCH_BYTES: usize = 160 << 10;
/// How long accepting pauses when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves connections.
pub(crate) struct Listener {
    pub chain: Arc<FilterChain>,
    pub tls: ServerTls,
    pub tasks: Tasks,
    pub options: ServingOptions,
}

impl Listener {
    /// Serves connections until the server drains.
    pub async fn accept(self: Arc<Self>, socket: TcpListener) {
        let until = if self.options.shutdown_send_retry_after {
            &self.tasks.stopped
        } else {
            &self.tasks.draining
        };
        let mut is_failing = false;
        while let Some(accepted) = until.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    is_failing = false;
                    self.tasks.spawn_awaited(self.clone().serve(stream, peer));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("cannot accept connections: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        socket::tune(&stream, peer);
        let may_pause = Arc::<AtomicBool>::default();
        let handshake = Box::pin(tokio::time::timeout(
            HANDSHAKE_TIMEOUT,
            self.tls
                .accept(stream, |stream| StallGuard::new(stream, may_pause.clone())),
        ));
        let mut stream = match handshake
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        {
            Ok(stream) => stream,
            Err(error) => return tracing::debug!(%peer, "TLS handshake failed: {error}"),
        };
        let session = stream.get_mut().1;
        session.set_buffer_limit(Some(BATCH_BYTES));
        let is_http2 = session.alpn_protocol() == Some(b"h2");
        let connection = Arc::new(Connection {
            peer: SocketAddr::new(peer.ip().to_canonical(), peer.port()),
            credentials: ClientChain::new(session.peer_certificates()),
            close: Notify::new(),
            may_pause,
        });
        // The flag says that a request has come since it was last looked at.
        let shared = Arc::new((
            connection.clone(),
            AtomicBool::new(true),
            self.chain.clone(),
        ));
        let for_requests = shared.clone();
        // Each request that has no answer yet holds a clone.
        let unanswered = Arc::new(());
        let for_unanswered = Arc::downgrade(&unanswered);
        let framing = (!is_http2).then(Framing::default);
        let for_heads = framing.clone();
        let service = service_fn(move |mut request| {
            for_heads
                .iter()
                .for_each(|framing| framing.take_in(&mut request));
            let (shared, unanswered) = (for_requests.clone(), for_unanswered.upgrade());
            shared.1.store(true, Relaxed);
            // Boxed, because a task's future is copied a dozen times on its way to the runtime.
            Box::pin(async move {
                let mut response = shared.2.serve(&shared.0, request).await;
                drop(unanswered);
                response.body_mut().when_done(move |_| drop(shared));
                Ok::<_, Infallible>(response)
            })
        });
        // This function and the service hold one reference each, and each open request another.
        let is_idle = || !shared.1.swap(false, Relaxed) && Arc::strong_count(&shared) <= 2;
        let outcome = if is_http2 {
            let streams =
                Some(self.options.http2_max_streams_per_connection).filter(|streams| *streams > 0);
            let stream = Coalesced::new(stream);
            let serving = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(streams.unwrap_or(DEFAULT_STREAMS))
                .max_pending_accept_reset_streams(DEFAULT_STREAMS as usize)
                .max_header_list_size(MAX_HEADER_BYTES as u32)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .serve_connection(TokioIo::new(stream.clone()), service);
            let mut serving = Box::pin(serving);
            let mut driving = pin!(drive(
                &self.tasks,
                &connection,
                is_idle,
                serving.as_mut(),
                http2::Connection::graceful_shutdown
            ));
            let mut lull = Lull::default();
            std::future::poll_fn(|context| {
                let outcome = driving.as_mut().poll(context);
                // Writes that shared a sync are answered one after the other, and share a packet too.
                let expects_more = outcome.is_pending() && Arc::strong_count(&unanswered) > 1;
                if !(expects_more && stream.has_gathered()) || lull.poll(context).is_ready() {
                    stream.send(context);
                }
                outcome
            })
            .await
        } else {
            let stream = Mended {
                stream,
                framing: framing.unwrap_or_default(),
            };
            let serving = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_PERIOD)
                .max_buf_size(MAX_HEADER_BYTES)
                .max_headers(MAX_HEADERS)
                .title_case_headers(true)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades();
            settling(pin!(drive(
                &self.tasks,
                &connection,
                is_idle,
                Box::pin(serving).as_mut(),
                http1::UpgradeableConnection::graceful_shutdown,
            )))
            .await
        };
        if let Err(error) = outcome {
            tracing::debug!(%peer, "a connection ended: {error}");
        }
    }
}

/// Runs a connection, and closes it gracefully when it is idle, is asked to, or the server drains.
async fn drive<C: Future>(
    tasks: &Tasks,
    connection: &Connection,
    is_idle: impl Fn() -> bool,
    mut serving: Pin<&mut C>,
    close: impl FnOnce(Pin<&mut C>),
) -> C::Output {
    let until_idle = async {
        while !is_idle() {
            tokio::time::sleep(IDLE_PERIOD).await;
        }
    };
    // A connection made during the drain is there to be told to retry.
    let (draining, came_late) = (tasks.draining.child_token(), tasks.draining.is_cancelled());
    let closing = pin!(async {
        tokio::select! {
            () = until_idle => {}
            () = connection.close.notified() => {}
            () = draining.cancelled(), if !came_late => {}
        }
    });
    tokio::select! {
        biased;
        outcome = serving.as_mut() => return outcome,
        () = closing => {}
    }
    close(serving.as_mut());
    serving.await
}
