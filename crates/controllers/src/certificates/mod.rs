//! Does for certificate requests what the controller manager does: it approves those of kubelets
//! that may join, signs what is approved, and deletes what is old.

mod rules;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_auth::Authorization;
use pintle_crypto::x509::{CertificateSigner, Holder, SigningRequest};
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_request::{Access, User};
use pintle_value::time::Time;
use pintle_value::{Status, Str, Value, value};
use rules::{CLIENT, KUBELET_CLIENT, KUBELET_SERVING};

use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};
use crate::setup::Setup;

const GROUP: &str = "certificates.k8s.io";
const PLURAL: &str = "certificatesigningrequests";
// These are in seconds.
const LONGEST_LIFE: i64 = 365 * 24 * 3600;
const BACKDATE: i64 = 5 * 60;
const KEPT_WHEN_SETTLED: i64 = 3600;
const KEPT_WHEN_PENDING: i64 = 24 * 3600;

/// Has `signer` sign for Kubernetes' own signer names.
pub fn install(setup: &mut Setup, signer: CertificateSigner, authorization: Arc<Authorization>) {
    if let Some(table) = setup.registry().find(GROUP, PLURAL) {
        let writer = setup.writer.as_controller("certificate-controller");
        let seen = AtomicU64::new(0);
        setup.run(
            Arc::new(Requests {
                table,
                writer,
                signer,
                authorization,
                seen,
            }),
            Queue::default(),
        );
    }
}

struct Requests {
    table: Table,
    writer: Writer,
    signer: CertificateSigner,
    authorization: Arc<Authorization>,
    /// The latest revision that has been queued.
    seen: AtomicU64,
}

impl Controller for Requests {
    type Key = Str;

    fn sources(&self) -> Vec<Source<Str>> {
        vec![Source::Table(self.table.clone())]
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<Str>) {
        let snapshot = self.table.snapshot();
        let latest = snapshot.iter().map(|stored| stored.revision()).max();
        let seen = self.seen.swap(latest.unwrap_or(0), Ordering::Relaxed);
        for stored in snapshot.iter().filter(|stored| stored.revision() > seen) {
            queue.add(stored.name().into());
        }
    }

    async fn reconcile(&self, name: &Str, queue: &Queue<Str>) -> Result<(), Status> {
        let Some(object) = self.table.get("", name)? else {
            return Ok(());
        };
        let left = discarded_at(&object) - Time::now().unix();
        if left <= 0 {
            return unless_gone(
                self.writer
                    .delete(&self.table, object.metadata(), Value::object())
                    .await,
            );
        }
        let mut wait = Duration::from_secs(left.unsigned_abs());
        let signer = object["spec"]["signerName"].text();
        if [CLIENT, KUBELET_CLIENT, KUBELET_SERVING].contains(&signer) && !is_settled(&object) {
            if has(&object, "Approved") {
                unless_gone(self.sign(&object).await)?;
            } else if signer == KUBELET_CLIENT
                && let Ok((holder, _)) = read(&object)
            {
                unless_gone(self.approve(&object, &holder).await)?;
                // The permission may come after the request, so it is asked for again, ever less often.
                wait = wait.min(Duration::from_secs(
                    (KEPT_WHEN_PENDING - left).max(1).unsigned_abs(),
                ));
            }
        }
        queue.add_after(name.clone(), wait);
        Ok(())
    }

    fn describe(&self, name: &Str) -> String {
        format!("answer the certificate request {name}")
    }
}

impl Requests {
    /// Approves a kubelet's request if its sender may ask for any node's certificate, or for its own.
    async fn approve(&self, object: &Value, holder: &Holder) -> Result<(), Status> {
        let spec = &object["spec"];
        let texts = |list: &Value| list.texts().map(Str::from).collect();
        let user = User {
            name: spec["username"].text().into(),
            uid: spec["uid"].text().into(),
            groups: texts(&spec["groups"]),
            extra: spec["extra"]
                .fields()
                .iter()
                .map(|(key, list)| (key.into(), texts(list)))
                .collect(),
        };
        let own = (user.name == holder.subject.common_name()).then_some("selfnodeclient");
        for subresource in own.into_iter().chain(["nodeclient"]) {
            let access = Access {
                verb: "create",
                group: GROUP,
                version: "*",
                resource: PLURAL,
                subresource,
                ..Access::default()
            };
            if self.authorization.decide(&user, access).await.allowed {
                let message = format!("The sender may create {PLURAL}/{subresource}.");
                let approve = |object: &mut Value| {
                    if !is_settled(object) && !has(object, "Approved") {
                        add_condition(object, "Approved", "AutoApproved", &message);
                    }
                    Ok(())
                };
                return self
                    .writer
                    .edit(&self.table, object.metadata(), "approval", approve)
                    .await;
            }
        }
        Ok(())
    }

    async fn sign(&self, object: &Value) -> Result<(), Status> {
        let asked = object["spec"]["expirationSeconds"].as_i64();
        let now = Time::now().unix();
        let valid = now - BACKDATE..now + asked.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE);
        let outcome = match read(object) {
            Ok((holder, request)) => Ok(self
                .signer
                .issue(&holder, &request.key, valid)
                .map_err(Status::internal)?),
            Err(problem) => Err(problem),
        };
        let answer = |object: &mut Value| {
            match &outcome {
                _ if is_settled(object) => {}
                Ok(certificate) => object
                    .at("status")
                    .set("certificate", STANDARD.encode(certificate.to_pem())),
                Err(problem) => add_condition(object, "Failed", "SignerValidationFailure", problem),
            }
            Ok(())
        };
        self.writer
            .edit(&self.table, object.metadata(), "status", answer)
            .await
    }
}

fn read(object: &Value) -> Result<(Holder, SigningRequest), String> {
    let spec = &object["spec"];
    let pem = STANDARD
        .decode(spec["request"].text())
        .map_err(|error| error.to_string())?;
    let request = SigningRequest::from_pem(&pem)?;
    let usages = Vec::from_iter(spec["usages"].texts());
    Ok((
        rules::holder(spec["signerName"].text(), &request, &usages)?,
        request,
    ))
}

fn has(object: &Value, sort: &str) -> bool {
    let conditions = object["status"]["conditions"].items();
    conditions
        .iter()
        .any(|condition| condition["type"] == sort && condition["status"] == "True")
}

fn is_settled(object: &Value) -> bool {
    !object["status"]["certificate"].text().is_empty()
        || has(object, "Denied")
        || has(object, "Failed")
}

fn add_condition(object: &mut Value, sort: &str, reason: &str, message: &str) {
    let condition = value!({"type": sort, "status": "True", "reason": reason, "message": message});
    let earlier = object["status"]["conditions"].items().iter().cloned();
    let conditions: Value = earlier.chain([condition]).collect();
    object.at("status").set("conditions", conditions);
}

fn discarded_at(object: &Value) -> i64 {
    let updates = object["status"]["conditions"]
        .items()
        .iter()
        .map(|condition| &condition["lastUpdateTime"]);
    let times = updates.chain([&object.metadata()["creationTimestamp"]]);
    let latest = times
        .filter_map(|time| Time::parse(time.text()).ok())
        .map(|time| time.unix())
        .max();
    latest.unwrap_or_else(|| Time::now().unix())
        + if is_settled(object) {
            KEPT_WHEN_SETTLED
        } else {
            KEPT_WHEN_PENDING
        }
}
