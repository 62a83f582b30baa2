//! Accepts connections, and speaks TLS and HTTP on them.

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
use pintle_auth::Peer;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::chain;
use crate::coalesce::Coalesced;
use crate::core::Core;
use crate::options::ServingOptions;
use crate::stall::StallGuard;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection without a request is closed after between one and two of these.
const IDLE_PERIOD: Duration = Duration::from_secs(90);
const MAX_HEADER_BYTES: usize = 1 << 20;
const MAX_HEADERS: usize = 1000;
const DEFAULT_STREAMS: u32 = 1000;
/// How much of its requests' bodies an HTTP/2 client may send ahead.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 4 << 20;
/// How long accepting pauses when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What requests know of their connection.
pub(crate) struct Connection {
    pub peer: SocketAddr,
    /// The certificates that the client presented, and what has been made of them.
    pub credentials: Peer,
    was_used: AtomicBool,
    /// Asks it to close once its requests are done.
    pub close: Notify,
}

/// Opens the port.
pub(crate) fn bind(address: SocketAddr, options: &ServingOptions) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    #[cfg(unix)]
    {
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(options.permit_port_sharing)?;
    }
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Serves connections until the server drains.
pub(crate) async fn accept(core: Arc<Core>, listener: TcpListener, tls: TlsAcceptor) {
    let until = if core.options.serving.shutdown_send_retry_after {
        &core.stopped
    } else {
        &core.draining
    };
    let mut is_failing = false;
    while let Some(accepted) = until.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => {
                is_failing = false;
                core.spawn(
                    core.tasks
                        .track_future(serve(core.clone(), stream, peer, tls.clone())),
                );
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

async fn serve(core: Arc<Core>, stream: TcpStream, peer: SocketAddr, tls: TlsAcceptor) {
    let _ = stream.set_nodelay(true);
    let handshake = Box::pin(tokio::time::timeout(
        HANDSHAKE_TIMEOUT,
        tls.accept(StallGuard::new(stream)),
    ));
    let stream = match handshake
        .await
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
    {
        Ok(stream) => stream,
        Err(error) => return tracing::debug!(%peer, "TLS handshake failed: {error}"),
    };
    let session = stream.get_ref().1;
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let connection = Arc::new(Connection {
        peer: SocketAddr::new(peer.ip().to_canonical(), peer.port()),
        credentials: Peer::new(session.peer_certificates()),
        was_used: AtomicBool::new(true),
        close: Notify::new(),
    });
    let (for_requests, for_service) = (Arc::new(connection.clone()), core.clone());
    let open_requests = Arc::downgrade(&for_requests);
    let service = service_fn(move |request| {
        let (core, connection) = (for_service.clone(), for_requests.clone());
        connection.was_used.store(true, Relaxed);
        async move {
            let mut response = chain::serve(core, &connection, request).await;
            response.body_mut().when_done(move |_| drop(connection));
            Ok::<_, Infallible>(response)
        }
    });
    // The service holds one reference, and each open request another.
    let is_idle = || !connection.was_used.swap(false, Relaxed) && open_requests.strong_count() <= 1;
    let outcome = if is_http2 {
        let streams = Some(core.options.serving.http2_max_streams_per_connection)
            .filter(|streams| *streams > 0);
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
            &core,
            &connection,
            is_idle,
            serving.as_mut(),
            http2::Connection::graceful_shutdown
        ));
        std::future::poll_fn(|context| {
            let outcome = driving.as_mut().poll(context);
            stream.send(context);
            outcome
        })
        .await
    } else {
        let serving = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_PERIOD)
            .max_buf_size(MAX_HEADER_BYTES)
            .max_headers(MAX_HEADERS)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        drive(
            &core,
            &connection,
            is_idle,
            Box::pin(serving).as_mut(),
            http1::UpgradeableConnection::graceful_shutdown,
        )
        .await
    };
    if let Err(error) = outcome {
        tracing::debug!(%peer, "a connection ended: {error}");
    }
}

/// Runs a connection, and closes it gracefully when it is idle, is asked to, or the server drains.
async fn drive<C: Future>(
    core: &Core,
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
    let (draining, came_late) = (core.draining.child_token(), core.draining.is_cancelled());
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
