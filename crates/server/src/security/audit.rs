//! Follows a request for the audit log.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use pintle_api::{Type, meta_v1};
use pintle_audit::{Arrival, Level, Stage, Trail};
use pintle_schema::protobuf::{self, Envelope, Source};
use pintle_value::{Status, Value, json, yaml};

use super::Security;
use crate::call::Call;
use crate::reply::Response;

impl Security {
    /// The record of a request whose sender is known or has been refused, if the policy wants one.
    pub fn trail(&self, call: &Call) -> Option<Trail> {
        self.auditor.as_ref()?.trail(Arrival {
            id: &call.audit_id,
            uri: call
                .head
                .uri
                .path_and_query()
                .map_or("/", |uri| uri.as_str()),
            info: &call.info,
            headers: &call.head.headers,
            peer: call.peer.ip(),
            user: &call.user,
        })
    }

    /// Records that a request has come. If this fails, it must not run.
    pub async fn record_arrival(&self, call: &Call, trail: Option<&Trail>) -> Result<(), Status> {
        match self.auditor.as_ref().zip(trail) {
            Some((auditor, trail)) => Box::pin(auditor.received(trail, &call.notes)).await,
            None => Ok(()),
        }
    }
}

/// A request that is being recorded. Its last event is written when this is dropped, so a client
/// cannot escape the log by hanging up.
pub(crate) struct Audited {
    call: Arc<Call>,
    trail: Trail,
    is_answered: bool,
}

impl Audited {
    pub fn new(call: Arc<Call>, trail: Trail) -> Audited {
        Audited {
            call,
            trail,
            is_answered: false,
        }
    }

    /// Notes the reply, and stays with it until it has been sent.
    pub fn follow(mut self, response: &mut Response) {
        let status = response.status();
        let may_be_status = !status.is_success()
            || self.call.info.verb == "delete"
            || !self.call.info.subresource.is_empty();
        let wants_object =
            self.call.info.is_resource() && self.trail.level() == Level::RequestResponse;
        self.note(
            status.as_u16(),
            (may_be_status || wants_object)
                .then(|| object_in(response))
                .flatten(),
        );
        if self.call.info.is_long_running() && self.is_authenticated() {
            self.record(Stage::ResponseStarted);
        }
        response.body_mut().when_done(move |_| drop(self));
    }

    fn note(&mut self, code: u16, object: Option<Value>) {
        if let Some(received) = self.call.notes.request_object() {
            self.trail.received(received);
        }
        self.trail.answered(code, object);
        self.is_answered = true;
    }

    fn is_authenticated(&self) -> bool {
        !Arc::ptr_eq(&self.call.user, &self.call.core.security.nobody)
    }

    fn record(&self, stage: Stage) {
        if let Some(auditor) = &self.call.core.security.auditor {
            auditor.record(&self.trail, stage, &self.call.notes);
        }
    }
}

impl Drop for Audited {
    fn drop(&mut self) {
        if !self.is_answered {
            let status = Status::timeout(
                "the client went away before the reply; a write may still have happened",
                0,
            );
            self.note(status.code, Some(status.to_value()));
        }
        self.record(if self.is_authenticated() {
            Stage::ResponseComplete
        } else {
            Stage::ResponseStarted
        });
    }
}

/// The object in a reply, unless that is streamed.
fn object_in(response: &Response) -> Option<Value> {
    let bytes = response
        .body()
        .whole()
        .filter(|_| !response.headers().contains_key(CONTENT_ENCODING))?;
    match response
        .headers()
        .get(CONTENT_TYPE)?
        .to_str()
        .ok()?
        .split(';')
        .next()?
    {
        "application/json" => json::parse(bytes).ok(),
        "application/yaml" => yaml::parse(bytes).ok(),
        _ => {
            let Envelope {
                api_version, kind, ..
            } = Envelope::open(bytes).ok()?;
            let schema = if kind == "Status" {
                meta_v1::Status::SCHEMA
            } else {
                pintle_api::schema_of(api_version, kind)?
            };
            protobuf::decode_object(schema, bytes, Source::Store).ok()
        }
    }
}
