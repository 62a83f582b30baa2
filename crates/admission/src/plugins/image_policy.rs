//! Asks another service about a pod's images, with an ImageReview.

use std::path::Path;
use std::time::Duration;

use pintle_api::core_v1::Pod;
use pintle_net::{Kubeconfig, Remote, check_fields};
use pintle_value::Map;

use super::prelude::*;

const TIMEOUT: Duration = Duration::from_secs(30);
const ANNOTATION_PREFIX: &str = "imagepolicywebhook.image-policy.k8s.io/";

pub(crate) struct ImagePolicy {
    remote: Remote,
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
        let remote = Kubeconfig::read(Path::new(path))
            .and_then(|kubeconfig| kubeconfig.current())
            .map_err(|error| error.0)?;
        Ok(Self {
            remote,
            allows_on_failure: policy["defaultAllow"].is_true(),
        })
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
        let answer = match self.remote.review(&review, TIMEOUT).await {
            Ok(answer) => answer,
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
        let status = &answer["status"];
        for (key, text) in status["auditAnnotations"].fields().iter() {
            request
                .notes
                .annotate(&format!("{ANNOTATION_PREFIX}{key}"), text.text());
        }
        let why = || {
            format!(
                "image policy webhook backend denied one or more images: {}",
                status["reason"].text()
            )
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
