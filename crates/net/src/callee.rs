//! The webhooks that a kubeconfig describes: for tokens, access, images and audit events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use pintle_value::{Value, json};

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::error::{CallError, CallStage};
use crate::shape::JsonShape;

const REVIEW_ATTEMPTS: u32 = 5;
const ENVELOPE: JsonShape = JsonShape::Object(&[
    ("apiVersion", JsonShape::Text),
    ("kind", JsonShape::Text),
    ("metadata", JsonShape::Object(&[])),
    ("spec", JsonShape::Object(&[])),
]);

/// A URL, and a client with the credentials for it.
#[derive(Clone)]
pub struct Callee {
    /// The client.
    pub client: Client,
    /// The server.
    pub endpoint: Endpoint,
    /// The path and query.
    pub path: Uri,
    /// The pause before a second try. Each later one is half as long again.
    pub backoff: Duration,
    is_failing: Arc<AtomicBool>,
}

impl Callee {
    pub(crate) fn new(client: Client, endpoint: Endpoint, path: Uri) -> Self {
        Self {
            client,
            endpoint,
            path,
            backoff: Duration::from_millis(500),
            is_failing: Arc::default(),
        }
    }

    /// Posts `body`, and returns the body of a successful reply. It makes up to `attempts` tries, each
    /// within `limit`, while the failure is one after which kube-apiserver tries again.
    pub async fn post(
        &self,
        body: Bytes,
        limit: Duration,
        attempts: u32,
    ) -> Result<Bytes, CallError> {
        let (mut attempts_left, mut pause) = (attempts, self.backoff);
        loop {
            attempts_left = attempts_left.saturating_sub(1);
            let posted =
                self.client
                    .post_json(&self.endpoint, self.path.clone(), body.clone(), limit);
            let (error, may_pass) = match posted.await {
                Ok(reply) if reply.is_success() => return Ok(reply.body),
                Ok(reply) => (
                    self.bad_reply(format_args!("status {}", reply.status)),
                    matches!(reply.status.as_u16(), 429 | 500 | 504)
                        || reply.retry_after().is_some(),
                ),
                Err(error) => {
                    let may_pass = error.stage == CallStage::Reset;
                    (error, may_pass)
                }
            };
            if !may_pass || attempts_left == 0 {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5);
        }
    }

    /// Posts a review, such as a TokenReview, and returns the `status` of the answer, which must be of
    /// the same kind and have that shape. All tries together stay within `limit`. The first of a run
    /// of failures is logged, and so is its end.
    pub async fn review(
        &self,
        review: &Value,
        status: &JsonShape,
        limit: Duration,
    ) -> Result<Value, CallError> {
        let (answer, kind) = (self.ask(review, status, limit).await, review.kind());
        match (
            &answer,
            self.is_failing.swap(answer.is_err(), Ordering::Relaxed),
        ) {
            (Err(error), false) => tracing::warn!(%error, "the {kind} webhook is failing"),
            (Ok(_), true) => tracing::info!("the {kind} webhook answers again"),
            _ => {}
        }
        answer
    }

    async fn ask(
        &self,
        review: &Value,
        status: &JsonShape,
        limit: Duration,
    ) -> Result<Value, CallError> {
        let post = self.post(json::to_vec(review).into(), limit, REVIEW_ATTEMPTS);
        let late = |_| CallError::late(&self.endpoint, limit);
        let body = tokio::time::timeout(limit, post).await.map_err(late)??;
        let answer = json::parse(&body).map_err(|error| self.bad_reply(error))?;
        ENVELOPE
            .check(&answer)
            .map_err(|problem| self.bad_reply(problem))?;
        for field in ["kind", "apiVersion"] {
            if !answer[field].is_zero() && answer[field] != review[field] {
                let (found, expected) = (&answer[field], &review[field]);
                return Err(self.bad_reply(format_args!("its {field} is {found}, not {expected}")));
            }
        }
        status
            .check(&answer["status"])
            .map_err(|problem| self.bad_reply(format_args!("in its status, {problem}")))?;
        Ok(answer["status"].clone())
    }

    fn bad_reply(&self, problem: impl std::fmt::Display) -> CallError {
        CallError::new(CallStage::Reply, &self.endpoint, problem)
    }
}
