//! Installs the subresources that are relayed to a kubelet, a pod or a Service.

use std::sync::Arc;

use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use pintle_proxy::{Relayed, Tables, Workloads, connect_options};
use pintle_request::BoxFuture;
use pintle_value::Status;

use crate::call::Call;
use crate::pipeline::{Verb, WriteOptions};
use crate::reply::Response;
use crate::routes::{Handler, Served};
use crate::setup::Setup;
use crate::verbs;

const SUBRESOURCES: [(&str, &str); 7] = [
    ("pods", "log"),
    ("pods", "exec"),
    ("pods", "attach"),
    ("pods", "portforward"),
    ("pods", "proxy"),
    ("services", "proxy"),
    ("nodes", "proxy"),
];

pub(super) fn install(setup: &mut Setup) -> Result<(), Status> {
    let table = |plural| setup.core.registry.table("", plural);
    let tables = Tables {
        pods: table("pods")?,
        nodes: table("nodes")?,
        services: table("services")?,
        endpoints: table("endpoints")?,
    };
    let workloads = Arc::new(
        Workloads::new(&setup.core.options.extension.kubelets, tables).map_err(Status::internal)?,
    );
    for (plural, subresource) in SUBRESOURCES {
        setup.handle("", plural, subresource, Connect(workloads.clone()));
    }
    Ok(())
}

struct Connect(Arc<Workloads>);

impl Handler for Connect {
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let mut options = connect_options(&call.info)?;
            // Reading a log is a get, which admission does not see.
            if call.info.subresource != "log" {
                let no_options = WriteOptions::default();
                verbs::operation(call, served, &no_options)
                    .admit(
                        Verb::Connect,
                        &served.resource,
                        &call.info.name,
                        None,
                        &mut options,
                    )
                    .await?;
            }
            Ok(answer(
                call,
                self.0.serve(&call.info, &options, outgoing(call)).await?,
            ))
        })
    }
}

/// The request with its body, to be passed on.
pub(super) fn outgoing(call: &Call) -> Request<pintle_net::Body> {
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
    request
}

pub(super) fn answer(call: &Call, Relayed { response, session }: Relayed) -> Response {
    if let Some(session) = session {
        // Tracked, so that a shutdown gives it a moment to finish.
        call.core.spawn(call.core.tasks.track_future(session));
    }
    response.map(Into::into)
}
