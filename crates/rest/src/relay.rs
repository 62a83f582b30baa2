//! Requests that are passed on: to a kubelet, a pod, a Service, an extension server or a peer.

use std::sync::Arc;

use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use pintle_directory::{Listing, PEER_PROXIED, PeerLink, Remote, Served};
use pintle_pipeline::{Pipeline, Submission, WriteOptions};
use pintle_proxy::{Relayed, Workloads, connect_options};
use pintle_request::{Access, Authorizer};
use pintle_tasks::Tasks;
use pintle_value::Status;

use crate::call::{Call, LongQuery};
use crate::reply::{self, Response};

/// Serves `log`, `exec`, `attach`, `portforward` and `proxy`.
pub(crate) async fn connect(
    call: &Call,
    served: &Arc<Served>,
    pipeline: &Pipeline,
    workloads: &Workloads,
    authorizer: &dyn Authorizer,
    tasks: &Tasks,
) -> Result<Response, Status> {
    let info = &call.info;
    // Reading a log is a get, which changes nothing and which admission does not see.
    let is_log = info.subresource == "log";
    if !is_log && info.query.get("dryRun").is_some() {
        return Err(Status::bad_request("dryRun is not supported"));
    }
    let mut options = connect_options(info)?;
    if !is_log {
        let submission = Submission {
            pipeline,
            served,
            user: &call.user,
            notes: &call.notes,
            namespace: if served.resource.is_namespaced {
                &info.namespace
            } else {
                ""
            },
            subresource: &info.subresource,
            names_object: true,
            options: &WriteOptions::default(),
        };
        submission.admit_connect(&info.name, &mut options).await?;
    }
    // A WebSocket opens with a GET, and someone who may only read must not run commands by it.
    if workloads.needs_create(info) {
        let access = Access {
            verb: "create",
            ..info.access()
        };
        let decision = authorizer.authorize(&call.user, access).await;
        if !decision.allowed {
            let refusal = || access.refusal(&call.user, &decision.reason);
            return Err(decision
                .error
                .as_ref()
                .map_or_else(refusal, Status::internal));
        }
    }
    Ok(answer(
        workloads.serve(info, &options, outgoing(call)?).await?,
        tasks,
    ))
}

/// Serves anything under a group-version that an extension server has.
pub(crate) async fn delegate(
    call: &Call,
    remote: &dyn Remote,
    tasks: &Tasks,
) -> Result<Response, Status> {
    if !remote.is_available() {
        return Ok(reply::text(503, "service unavailable\n"));
    }
    Ok(answer(
        remote.forward(&call.user, outgoing(call)?).await?,
        tasks,
    ))
}

/// A peer that serves what a request asks for, which this server does not: one that is there, if any is.
pub(crate) fn peer_for(call: &Call, listing: &Listing) -> Option<Arc<dyn PeerLink>> {
    let (info, is_first_hop) = (&call.info, call.header(PEER_PROXIED) != "true");
    let able = listing
        .peers
        .iter()
        .filter(|peer| is_first_hop && peer.serves(&info.group, &info.version, &info.resource));
    let chosen = able.max_by_key(|peer| (peer.link.is_present(), fastrand::u32(..)))?;
    Some(chosen.link.clone())
}

/// Has a peer serve a request.
pub(crate) async fn reroute(
    call: &Call,
    peer: &dyn PeerLink,
    tasks: &Tasks,
) -> Result<Response, Status> {
    Ok(answer(
        peer.forward(&call.user, outgoing(call)?).await?,
        tasks,
    ))
}

/// The request with its body, to be passed on.
fn outgoing(call: &Call) -> Result<Request<pintle_net::Body>, Status> {
    if call.head.extensions.get::<LongQuery>().is_some() {
        return Err(Status::new(
            414,
            "",
            "the URL of a request that is passed on must be under 64 KiB",
        ));
    }
    let body = call.incoming.lock().take().map_or_else(
        || pintle_net::full(""),
        |body| body.map_err(Into::into).boxed_unsync(),
    );
    let mut request = Request::from_parts(call.head.clone(), body);
    let hops: Vec<_> = call
        .head
        .headers
        .get_all("x-forwarded-for")
        .iter()
        .filter_map(|hop| hop.to_str().ok())
        .map(String::from)
        .collect();
    let hops = [hops, vec![call.peer.ip().to_canonical().to_string()]]
        .concat()
        .join(", ");
    for (name, text) in [
        ("x-forwarded-for", hops.as_str()),
        ("audit-id", &call.audit_id),
    ] {
        if let Ok(value) = HeaderValue::try_from(text) {
            request.headers_mut().insert(name, value);
        }
    }
    Ok(request)
}

fn answer(Relayed { response, session }: Relayed, tasks: &Tasks) -> Response {
    session
        .into_iter()
        .for_each(|session| tasks.spawn_awaited(session));
    response.map(Into::into)
}
