//! Asks another service about a pod's images, with an ImageReview.

use std::path::Path;
use std::time::Duration;

use pintle_api::core_v1::Pod;
use pintle_net::{Callee, Fingerprint, JsonShape, Kubeconfig, Verdicts, check_fields};
use pintle_value::{Map, json};

use super::prelude::*;

const TIMEOUT: Duration = Duration::from_secs(30);
const ANNOTATION_PREFIX: &str = "imagepolicywebhook.image-policy.k8s.io/";
const STATUS: JsonShape = JsonShape::Object(&[
    ("allowed", JsonShape::Flag),
    ("reason", JsonShape::Text),
    ("auditAnnotations", JsonShape::Map(&JsonShape::Text)),
]);

pub(crate) struct ImagePolicy {
    remote: Callee,
    statuses: Verdicts<Value>,
    allow_ttl: Duration,
    deny_ttl: Duration,
    allows_on_failure: bool,
}

impl ImagePolicy {
    pub fn new(settings: &Value) -> Result<Self, String> {
        let policy = &settings["imagePolicy"];
        check_fields(
            policy,
            "imagePolicy",
            &[
                "kubeConfigFile",
                "allowTTL#",
                "denyTTL#",
                "retryBackoff#",
                "defaultAllow?",
            ],
        )?;
        let path = policy["kubeConfigFile"]
            .as_str()
            .ok_or("imagePolicy.kubeConfigFile is required")?;
        // As in kube-apiserver, 0 is the default and -1 is none.
        let number =
            |field: &str, default: u64, most: u64| match policy[field].as_i64().unwrap_or(0) {
                0 => Ok(default),
                -1 => Ok(0),
                given => (u64::try_from(given).ok().filter(|given| *given <= most))
                    .ok_or(format!("imagePolicy.{field} must be from -1 to {most}")),
            };
        let mut remote = Kubeconfig::read(Path::new(path))
            .and_then(|kubeconfig| kubeconfig.current())
            .map_err(|error| error.0)?;
        remote.backoff = Duration::from_millis(number("retryBackoff", 500, 300_000)?);
        Ok(Self {
            remote,
            statuses: Verdicts::default(),
            allow_ttl: Duration::from_secs(number("allowTTL", 300, 1800)?),
            deny_ttl: Duration::from_secs(number("denyTTL", 30, 1800)?),
            allows_on_failure: policy["defaultAllow"].is_true(),
        })
    }

    /// The status of a review.
    async fn ask(&self, review: &Value) -> Result<Value, pintle_net::CallError> {
        let key = Fingerprint::of([&json::to_vec(review)[..]]);
        if let Some(status) = self.statuses.get(key) {
            return Ok(status);
        }
        let status = self.remote.review(review, &STATUS, TIMEOUT).await?;
        let ttl = if status["allowed"].is_true() {
            self.allow_ttl
        } else {
            self.deny_ttl
        };
        self.statuses.put(key, status.clone(), ttl);
        Ok(status)
    }

    async fn review(&self, request: &Attributes<'_>, pod: &Value) -> Verdict {
        let spec = Pod::new(pod).spec();
        let containers: Vec<_> = match request.subresource {
            "" => spec
                .containers()
                .iter()
                .chain(spec.init_containers())
                .collect(),
            _ => spec.ephemeral_containers().iter().map(View::cast).collect(),
        };
        let images: Value = containers
            .into_iter()
            .map(|container| value!({"image": container.image()}))
            .collect();
        let annotations = pod
            .annotations()
            .iter()
            .filter(|(key, _)| key.contains(".image-policy.k8s.io/"));
        let annotations: Map = annotations.map(|(key, text)| (key, text.clone())).collect();
        let review = value!({
            "apiVersion": "imagepolicy.k8s.io/v1alpha1", "kind": "ImageReview",
            "spec": {
                "containers": images,
                "annotations": annotations,
                "namespace": request.namespace,
            },
        });
        let status = match self.ask(&review).await {
            Ok(status) => status,
            Err(_) if self.allows_on_failure => {
                request
                    .notes
                    .annotate(&format!("{ANNOTATION_PREFIX}failed-open"), true);
                return Ok(());
            }
            Err(error) => {
                return Err(request.forbidden(
                    pod,
                    format_args!("the image policy webhook failed: {error}"),
                ));
            }
        };
        for (key, text) in status["auditAnnotations"].fields().iter() {
            request
                .notes
                .annotate(&format!("{ANNOTATION_PREFIX}{key}"), text.text());
        }
        let why = || match status["reason"].text() {
            "" => "one or more images rejected by webhook backend".into(),
            reason => format!("image policy webhook backend denied one or more images: {reason}"),
        };
        request.refuse_if(pod, (!status["allowed"].is_true()).then(why))
    }
}

impl Plugin for ImagePolicy {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        matches!(
            request.target(),
            (Create | Update, "", "pods", "" | "ephemeralcontainers")
        )
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.review(request, object))
    }
}
