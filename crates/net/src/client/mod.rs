//! Outgoing HTTP/1.1 and HTTP/2.

mod body;
mod connector;
mod gathered;
mod pool;
mod redirect;

use std::error::Error;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, LOCATION, PROXY_AUTHORIZATION, RETRY_AFTER, UPGRADE,
    USER_AGENT,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body_util::BodyExt;
use hyper_util::client::legacy;
use tokio::time::timeout;

pub use self::body::{Body, full};
use self::body::{Source, read_whole};
use self::connector::Versions;
use self::pool::Pool;
pub use self::redirect::clean_path;
use crate::dial::{Dialer, Proxy, Tunnel};
use crate::endpoint::Endpoint;
use crate::error::{CallError, CallStage};
use crate::exec::ExecPlugin;
use crate::reload::Reloaded;
use crate::tls::{Identity, Presents, Trust};

/// The most that is read of a reply that is not streamed.
const MAX_REPLY_BYTES: usize = 64 << 20;
/// These two are Go's.
const MAX_REDIRECTS: usize = 9;
const MAX_RETRIES: usize = 10;
/// How often a request that a peer turned away unread is sent again.
const MAX_RESENDS: usize = 4;
const AGENT: &str = concat!("pintle/", env!("CARGO_PKG_VERSION"));

tokio::task_local! {
    static TRACE_HEADERS: HeaderMap;
}

/// Runs `work` so that the HTTP calls which it makes carry these headers of a trace.
pub fn with_trace_headers<F: Future>(
    headers: HeaderMap,
    work: F,
) -> impl Future<Output = F::Output> {
    TRACE_HEADERS.scope(headers, work)
}

/// The headers that [`with_trace_headers`] has set for this task, if any.
pub fn trace_headers() -> HeaderMap {
    TRACE_HEADERS.try_with(HeaderMap::clone).unwrap_or_default()
}

/// Whom a client trusts, how it proves who it is, and which way its calls go.
#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    /// Which servers to believe.
    pub trust: Trust,
    /// The client certificate.
    pub identity: Option<Reloaded<Identity>>,
    /// The `Authorization` header for requests that have none.
    pub authorization: Option<Reloaded<HeaderValue>>,
    /// A command that stands in for those two.
    pub exec: Option<Arc<ExecPlugin>>,
    /// Headers for every request.
    pub headers: HeaderMap,
    /// The tunnel that carries all its TCP connections.
    pub tunnel: Option<Tunnel>,
    /// The proxies to go through.
    pub proxy: Proxy,
    /// Never use HTTP/2.
    pub http1_only: bool,
    /// Always use HTTP/2, even without TLS, as gRPC does.
    pub http2_only: bool,
}

impl ClientOptions {
    pub(crate) fn dialer(&self) -> Dialer {
        let own: Option<Arc<dyn Presents>> = match (&self.identity, &self.exec) {
            (Some(identity), _) => Some(Arc::new(identity.clone())),
            (None, exec) => exec.clone().map(|exec| exec as _),
        };
        Dialer::new(
            self.trust.clone(),
            own,
            self.tunnel.clone(),
            self.proxy.clone(),
        )
    }
}

/// A reply that has been read to its end.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The status code.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl Reply {
    /// Whether Kubernetes' client takes the status for a success.
    pub fn is_success(&self) -> bool {
        (200..=206).contains(&self.status.as_u16())
    }

    /// How long the server asks to be left alone, if it does.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        let seconds: i64 = self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
        let is_passing =
            self.status == StatusCode::TOO_MANY_REQUESTS || self.status.as_u16() >= 500;
        is_passing.then(|| Duration::from_secs(seconds.clamp(0, 86_400).unsigned_abs()))
    }
}

/// An HTTP client. It costs nothing until it is used, and its clones share their connections. It
/// repeats a request on its own only if the peer cannot have acted on it, or it is a mere read.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    options: ClientOptions,
    pool: Pool,
}

type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response<Body>, CallError>> + Send + 'a>>;

impl Client {
    /// A client with no connections yet.
    pub fn new(options: ClientOptions) -> Self {
        let versions = match (options.http1_only, options.http2_only) {
            (_, true) => Versions::Http2,
            (true, _) => Versions::Http1,
            _ => Versions::Either,
        };
        let pool = Pool::new(options.dialer(), versions);
        Self(Arc::new(Inner { options, pool }))
    }

    /// Posts JSON as Kubernetes' client does, and reads the last reply, whatever its status. Within
    /// `limit` it follows redirects, and comes back when a 429 or a 5xx has a `Retry-After`.
    pub async fn post_json(
        &self,
        to: &Endpoint,
        path: Uri,
        body: Bytes,
        limit: Duration,
    ) -> Result<Reply, CallError> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, path);
        request.headers_mut().extend([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ACCEPT, HeaderValue::from_static("application/json, */*")),
        ]);
        let post = async {
            for _ in 0..MAX_RETRIES {
                let reply = self.follow(to, request.clone(), true).await?;
                match reply.retry_after() {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => return Ok(reply),
                }
            }
            self.follow(to, request, true).await
        };
        self.within(limit, to, post).await
    }

    /// Asks for a document within `limit`, following redirects as long as they keep to TLS.
    pub async fn fetch(
        &self,
        to: &Endpoint,
        request: Request<Bytes>,
        limit: Duration,
    ) -> Result<Reply, CallError> {
        self.within(limit, to, self.follow(to, request, false))
            .await
    }

    /// Sends one request and reads the reply, whatever its status, within `limit`.
    pub async fn call(
        &self,
        to: &Endpoint,
        request: Request<Bytes>,
        limit: Duration,
    ) -> Result<Reply, CallError> {
        self.within(limit, to, self.read(to, request, true)).await
    }

    /// Sends a request and returns as soon as the reply's headers are in. Only the path and query of
    /// its URI are used. One with an `Upgrade` header gets an HTTP/1.1 connection of its own, which
    /// `hyper::upgrade::on` takes over.
    pub async fn send(
        &self,
        to: &Endpoint,
        request: Request<Body>,
    ) -> Result<Response<Body>, CallError> {
        let (head, body) = request.into_parts();
        self.exchange(to, head, Source::of(body), true).await
    }

    /// As [`Client::send`], for a body that is in memory, and so can always go to another connection.
    pub(crate) async fn send_bytes(
        &self,
        to: &Endpoint,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, CallError> {
        let (head, body) = request.into_parts();
        self.exchange(to, head, Source::Bytes(body), true).await
    }

    /// Makes later requests to an endpoint use new connections.
    pub fn forget(&self, endpoint: &Endpoint) {
        self.0.pool.forget(endpoint);
    }

    async fn within(
        &self,
        limit: Duration,
        to: &Endpoint,
        call: impl Future<Output = Result<Reply, CallError>>,
    ) -> Result<Reply, CallError> {
        timeout(limit, call).await.unwrap_or_else(|_| {
            self.forget(to);
            Err(CallError::late(to, limit))
        })
    }

    async fn follow(
        &self,
        first: &Endpoint,
        mut request: Request<Bytes>,
        may_leave_tls: bool,
    ) -> Result<Reply, CallError> {
        let mut to = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.read(&to, request.clone(), to == *first).await?;
            let (301..=303 | 307 | 308, Some(location)) =
                (reply.status.as_u16(), reply.headers.get(LOCATION))
            else {
                return Ok(reply);
            };
            let refuse = |problem: &str| {
                CallError::new(
                    CallStage::Reply,
                    &to,
                    format_args!("its redirect is not followed: {problem}"),
                )
            };
            let location = String::from_utf8_lossy(location.as_bytes());
            let (next, path) = redirect::resolve(&location, &to, request.uri())
                .map_err(|problem| refuse(&problem))?;
            if !may_leave_tls && to.tls_name.is_some() && next.tls_name.is_none() {
                return Err(refuse("it leads from https to http"));
            }
            if next != to {
                request.headers_mut().remove(AUTHORIZATION);
            }
            (to, *request.uri_mut()) = (next, path);
            if reply.status.as_u16() < 307 {
                (*request.method_mut(), *request.body_mut()) = (Method::GET, Bytes::new());
            }
        }
        Err(CallError::new(
            CallStage::Reply,
            to,
            "stopped after 10 redirects",
        ))
    }

    async fn read(
        &self,
        to: &Endpoint,
        request: Request<Bytes>,
        shows_token: bool,
    ) -> Result<Reply, CallError> {
        let (mut head, body) = request.into_parts();
        head.headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(AGENT));
        let response = self
            .exchange(to, head, Source::Bytes(body), shows_token)
            .await?;
        let (head, body) = response.into_parts();
        let body = read_whole(body, MAX_REPLY_BYTES).await;
        let body = body.map_err(|error| CallError::caused(CallStage::Reply, to, &*error))?;
        Ok(Reply {
            status: head.status,
            headers: head.headers,
            body,
        })
    }

    /// Boxed, because an `async fn` is compiled into each crate that awaits it, and this one brings all of HTTP/2 along.
    #[inline(never)]
    fn exchange<'a>(
        &'a self,
        to: &'a Endpoint,
        mut head: Parts,
        body: Source,
        shows_token: bool,
    ) -> Sending<'a> {
        Box::pin(async move {
            let Inner { options, pool } = &*self.0;
            let mut token = options
                .authorization
                .as_ref()
                .map(|token| (*token.get()).clone());
            let mut issued = None;
            if let Some(exec) = &options.exec {
                let got = exec.credentials().await;
                let (credentials, is_new) =
                    got.map_err(|problem| CallError::new(CallStage::Connect, to, problem))?;
                if is_new && credentials.identity.is_some() {
                    pool.forget_all();
                }
                token = credentials.authorization.clone();
                issued = Some((exec, credentials));
            }
            if let Some(token) = token.filter(|_| shows_token) {
                head.headers.entry(AUTHORIZATION).or_insert(token);
            }
            self.address(&mut head, to)
                .map_err(|error| CallError::caused(CallStage::Connect, to, &error))?;
            let response = self.deliver(to, head, body).await?;
            if let Some((exec, refused)) =
                issued.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
            {
                exec.discard(&refused);
            }
            Ok(response)
        })
    }

    /// Gives a request its whole URL, and the headers that all requests have.
    fn address(&self, head: &mut Parts, to: &Endpoint) -> Result<(), http::Error> {
        let Inner { options, pool } = &*self.0;
        let authority = match head.headers.remove(HOST) {
            Some(host) => host.as_bytes().to_vec(),
            None => to.authority().into_bytes(),
        };
        head.uri = Uri::builder()
            .scheme(to.scheme())
            .authority(&authority[..])
            .path_and_query(head.uri.path_and_query().map_or("/", |path| path.as_str()))
            .build()?;
        head.version = Version::HTTP_11;
        head.headers.extend(options.headers.clone());
        if options.http2_only {
            return Ok(());
        }
        if options.http1_only {
            // The pool would leave out a default port that the URL had.
            head.headers
                .insert(HOST, HeaderValue::from_bytes(&authority)?);
        }
        if to.tls_name.is_none() {
            let secret = pool.dialer.proxy_authorization(to);
            head.headers
                .extend(secret.map(|secret| (PROXY_AUTHORIZATION, secret)));
        }
        let _untraced = TRACE_HEADERS.try_with(|trace| head.headers.extend(trace.clone()));
        Ok(())
    }

    async fn deliver(
        &self,
        to: &Endpoint,
        head: Parts,
        mut source: Source,
    ) -> Result<Response<Body>, CallError> {
        let upgrades = head.headers.contains_key(UPGRADE);
        // An idle connection may be closed just as a request goes out. An upgrade's is new, and an
        // `exec` is no read, whatever its method.
        let mut may_read_again = !upgrades && matches!(head.method, Method::GET | Method::HEAD);
        let mut failure = CallError::new(CallStage::Connect, to, "the request has no body to send");
        for _ in 0..=MAX_RESENDS {
            let Some(body) = source.lend() else { break };
            let lane = if upgrades {
                self.0.pool.lane_for_upgrade(to)
            } else {
                self.0.pool.lane(to)
            };
            let error = match lane
                .client
                .request(Request::from_parts(head.clone(), body))
                .await
            {
                // The closure keeps the request counted for as long as its reply is open.
                Ok(response) => {
                    let keeping = move |error: hyper::Error| {
                        let _counted = &lane;
                        error.into()
                    };
                    return Ok(response.map(|body| body.map_err(keeping).boxed_unsync()));
                }
                Err(error) => error,
            };
            failure = describe(&error, to);
            let is_broken = matches!(failure.stage, CallStage::Request | CallStage::Reset);
            if !(was_turned_away(&error) || (is_broken && std::mem::take(&mut may_read_again))) {
                break;
            }
        }
        Err(failure)
    }
}

fn cause<T: Error + 'static>(error: &legacy::Error) -> Option<&T> {
    std::iter::successors(error.source(), |error| (*error).source())
        .find_map(<dyn Error>::downcast_ref)
}

/// Whether a connection gave the request back unsent, or its peer vouches that it did nothing.
fn was_turned_away(error: &legacy::Error) -> bool {
    cause(error).is_some_and(hyper::Error::is_canceled)
        || cause(error).is_some_and(|error: &h2::Error| {
            error.is_remote()
                && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
        })
}

fn describe(error: &legacy::Error, to: &Endpoint) -> CallError {
    if let Some(undialed) = cause::<CallError>(error) {
        return undialed.clone();
    }
    let is_reset = |error: &std::io::Error| error.kind() == ErrorKind::ConnectionReset;
    let stage = match cause::<hyper::Error>(error) {
        _ if error.connect_info().is_none() || was_turned_away(error) => CallStage::Connect,
        Some(error) if error.is_parse() => CallStage::Reply,
        Some(error) if error.is_timeout() => CallStage::Reset,
        _ if cause(error).is_some_and(is_reset) => CallStage::Reset,
        _ => CallStage::Request,
    };
    CallError::caused(stage, to, error.source().unwrap_or(error))
}
