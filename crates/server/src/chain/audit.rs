//! Follows a request for the audit log.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use pintle_api::{Type, meta_v1};
use pintle_audit::{Auditor, Level, Stage, Trail};
use pintle_rest::Call;
use pintle_rest::reply::Response;
use pintle_schema::protobuf::{self, Envelope, WrittenBy};
use pintle_value::{Status, Value, json, yaml};

/// A request that is being recorded. Its last event is written when this is dropped, so a client
/// cannot escape the log by hanging up.
pub(crate) struct Audited {
    auditor: Arc<Auditor>,
    call: Arc<Call>,
    is_authenticated: bool,
    trail: Trail,
    is_answered: bool,
}

impl Audited {
    pub fn new(
        auditor: Arc<Auditor>,
        call: Arc<Call>,
        is_authenticated: bool,
        trail: Trail,
    ) -> Audited {
        Audited {
            auditor,
            is_authenticated,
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
        if self.call.info.is_long_running() && self.is_authenticated {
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

    fn record(&self, stage: Stage) {
        self.auditor.record(&self.trail, stage, &self.call.notes);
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
        self.record(if self.is_authenticated {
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
            protobuf::decode_object(schema, bytes, WrittenBy::Store).ok()
        }
    }
}
