//! One admission webhook: whether to call it, the call, and what its answer means.

use std::time::{Duration, Instant};

use pintle_admission::Attributes;
use pintle_cel::{AdmissionInputs, Env};
use pintle_net::{CallError, JsonShape, decode_base64};
use pintle_value::{Status, Str, Value, json, names, random, value};

use crate::caller::{Caller, Credentials};
use crate::conditions::{Conditions, with_decisions};
use crate::matching::Criteria;
use crate::plugins::Plugins;
use crate::reporting::{FailureLog, Outcome, Phase};
use crate::review::Subject;
use crate::services::Services;

const RESPONSE: JsonShape = JsonShape::Object(&[
    ("uid", JsonShape::Text),
    ("allowed", JsonShape::Flag),
    ("status", JsonShape::STATUS),
    ("patch", JsonShape::Bytes),
    ("patchType", JsonShape::Text),
    ("auditAnnotations", JsonShape::Map(&JsonShape::Text)),
    ("warnings", JsonShape::List(&JsonShape::Text)),
]);

pub(super) struct Hook {
    pub configuration: Str,
    spec: Value,
    phase: Phase,
    criteria: Criteria,
    conditions: Conditions,
    caller: Caller,
    failures: FailureLog,
}

impl Hook {
    pub fn new(
        configuration: &str,
        spec: &Value,
        phase: Phase,
        services: &Services,
        credentials: &Credentials,
    ) -> Self {
        let env = Env::admission(AdmissionInputs {
            authorizer: true,
            ..AdmissionInputs::default()
        });
        let timeout =
            Duration::from_secs(spec["timeoutSeconds"].as_i64().unwrap_or(10).unsigned_abs());
        Self {
            configuration: configuration.into(),
            spec: spec.clone(),
            phase,
            criteria: Criteria::new(spec),
            conditions: Conditions::compile(&env, spec),
            caller: Caller::new(
                &spec["clientConfig"],
                services.clone(),
                credentials.clone(),
                timeout,
            ),
            failures: FailureLog::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.spec["name"].text()
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.configuration, self.name())
    }

    pub fn wants_reinvocation(&self) -> bool {
        self.spec["reinvocationPolicy"] == "IfNeeded"
    }

    fn fails_open(&self) -> bool {
        self.spec["failurePolicy"] == "Ignore"
    }

    /// The request as this webhook would see it, if it is to be called.
    pub async fn subject(
        &self,
        plugins: &Plugins,
        request: &Attributes<'_>,
        object: &Value,
    ) -> Result<Option<Subject>, Status> {
        let Some(matched) = self.criteria.matches(plugins, request, object)? else {
            return Ok(None);
        };
        let subject = Subject::new(plugins, request, object, &matched).await?;
        let attempt = |decisions: &[_]| {
            self.conditions
                .hold(subject.for_conditions().with_decisions(decisions))
        };
        match with_decisions(&*plugins.authorizer, request.user, attempt).await {
            Err(problem) if !self.fails_open() => Err(request.forbidden(
                object,
                format_args!(
                    "a match condition of webhook {:?} failed: {problem}",
                    self.name()
                ),
            )),
            verdict => Ok((verdict == Ok(true)).then_some(subject)),
        }
    }

    /// Calls the webhook, and returns its JSON patch if it has one. `position` names the call in audit annotations.
    pub async fn ask(
        &self,
        plugins: &Plugins,
        request: &Attributes<'_>,
        subject: &Subject,
        position: &str,
    ) -> Result<Option<Value>, Status> {
        if request.dry_run && !matches!(self.spec["sideEffects"].text(), "None" | "NoneOnDryRun") {
            return Err(Status::bad_request(format_args!(
                "admission webhook {:?} does not support dry run",
                self.name()
            )));
        }
        let began = Instant::now();
        let answer = self.exchange(subject).await;
        request
            .notes
            .spent(&format!("webhook {}", self.name()), began);
        self.failures.note(
            self.name(),
            answer.as_ref().err(),
            self.fails_open(),
            began.elapsed(),
        );
        let (outcome, verdict) = match answer {
            Ok((response, patch)) => {
                self.pass_on_notes(&response, request);
                if response["allowed"].is_true() {
                    (Outcome::Allowed, Ok(patch))
                } else {
                    (Outcome::Denied, Err(self.denial(&response["status"])))
                }
            }
            Err(_) if self.fails_open() => {
                let phase = if self.phase == Phase::Mutating {
                    "mutation"
                } else {
                    "validating"
                };
                request.notes.annotate(
                    &format!("failed-open.{phase}.webhook.admission.k8s.io/{position}"),
                    self.name(),
                );
                (Outcome::FailedOpen, Ok(None))
            }
            Err(error) => {
                let elapsed = began.elapsed().as_millis();
                (
                    Outcome::FailedClosed,
                    Err(Status::internal(format_args!(
                        "failed calling webhook {:?}: failed to call webhook: {}, after {elapsed} ms",
                        self.name(),
                        self.caller.explain(&error)
                    ))),
                )
            }
        };
        plugins.metrics.observe(
            self.name(),
            self.phase,
            request.operation,
            outcome,
            verdict.as_ref().err(),
            began.elapsed(),
        );
        verdict
    }

    /// The AdmissionResponse, and its decoded patch.
    async fn exchange(&self, subject: &Subject) -> Result<(Value, Option<Value>), CallError> {
        let version = self.spec["admissionReviewVersions"]
            .texts()
            .find(|version| matches!(*version, "v1" | "v1beta1"));
        let version = version.ok_or_else(|| {
            self.caller
                .bad_reply("it accepts no known version of AdmissionReview")
        })?;
        let mut request = subject.request.clone();
        request.fields_mut().extend([
            ("uid", random::uid().into()),
            ("object", subject.object.clone()),
            ("oldObject", subject.old.clone()),
        ]);
        let review = value!({
            "apiVersion": (format!("admission.k8s.io/{version}")),
            "kind": "AdmissionReview",
            "request": request,
        });
        let response = self.caller.call(&review, &RESPONSE).await?;
        match read_patch(&response, self.phase, version == "v1") {
            Ok(patch) => Ok((response, patch)),
            Err(problem) => Err(self.caller.bad_reply(problem)),
        }
    }

    fn pass_on_notes(&self, response: &Value, request: &Attributes<'_>) {
        response["warnings"]
            .texts()
            .for_each(|warning| request.notes.warn(warning));
        for (key, text) in response["auditAnnotations"]
            .fields()
            .iter()
            .map(|(key, text)| (format!("{}/{key}", self.name()), text))
        {
            if names::qualified_name(&key).is_ok() {
                request.notes.annotate(&key, text.text());
            }
        }
    }

    fn denial(&self, given: &Value) -> Status {
        let mut status = Status::from_value(given);
        status.code = if (400..600).contains(&status.code) {
            status.code
        } else {
            400
        };
        let denied = format!("admission webhook {:?} denied the request", self.name());
        let explanation = if status.message.is_empty() {
            status.reason.as_str()
        } else {
            &status.message
        };
        status.message = if explanation.is_empty() {
            format!("{denied} without explanation")
        } else {
            format!("{denied}: {explanation}")
        };
        status
    }
}

/// The operations of a response's patch, if it allows the request and has any. v1beta1 is lenient: a
/// patch needs no type, and a validating webhook's is ignored.
fn read_patch(response: &Value, phase: Phase, is_strict: bool) -> Result<Option<Value>, String> {
    let patch = decode_base64(&response["patch"]).unwrap_or_default();
    let kind = response["patchType"].as_str();
    match (phase, patch.is_empty(), kind) {
        (_, true, None) => return Ok(None),
        (Phase::Validating, ..) | (_, true, _) if !is_strict => return Ok(None),
        (Phase::Validating, ..) => return Err("a validating webhook may not return a patch".into()),
        (_, true, _) | (_, _, None | Some("")) if is_strict => {
            return Err("patch and patchType must come together".into());
        }
        // A denial stands, whatever its patch holds: as a failed call it could be ignored.
        _ if !response["allowed"].is_true() => return Ok(None),
        _ => {}
    }
    let operations = json::parse_reply(&patch).map_err(|error| error.to_string());
    let operations = operations
        .and_then(|operations| {
            JsonShape::List(&JsonShape::Object(&[]))
                .check(&operations)
                .map(|()| operations)
        })
        .map_err(|problem| format!("received undecodable patch in webhook response: {problem}"))?;
    match kind {
        _ if operations.items().is_empty() => Ok(None),
        Some(kind) if is_strict && kind != "JSONPatch" => {
            Err(format!("unsupported patch type {kind:?}"))
        }
        _ => Ok(Some(operations)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_stands_and_only_a_list_is_a_patch() {
        // In base64: "junk", `{}`, `false`, `[]`, and `[{}]` in two lines.
        for (allowed, patch, kind, expected) in [
            (false, "anVuaw==", "JSONPatch", Some(false)),
            (false, "W3t9XQ==", "MergePatch", Some(false)),
            (false, "W3t9XQ==", "", None),
            (true, "anVuaw==", "JSONPatch", None),
            (true, "e30=", "JSONPatch", None),
            (true, "ZmFsc2U=", "JSONPatch", None),
            (true, "", "JSONPatch", None),
            (true, "W10=", "MergePatch", Some(false)),
            (true, "W3t9XQ==", "MergePatch", None),
            (true, "W3t9\nXQ==\n", "JSONPatch", Some(true)),
        ] {
            let response = value!({"allowed": allowed, "patch": patch, "patchType": kind});
            let read = read_patch(&response, Phase::Mutating, true);
            assert_eq!(
                read.ok().map(|patch| patch.is_some()),
                expected,
                "{response}"
            );
        }
    }
}
