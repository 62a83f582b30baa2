//! Converts custom objects between versions by calling their CRD's webhook.

use std::time::Duration;

use pintle_net::JsonShape;
use pintle_value::{FieldErrors, Status, Value, names, random, value};

use crate::caller::{Caller, Credentials};
use crate::services::Services;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESPONSE: JsonShape = JsonShape::Object(&[
    ("uid", JsonShape::Text),
    ("convertedObjects", JsonShape::List(&JsonShape::Any)),
    ("result", JsonShape::STATUS),
]);

/// One CRD's conversion webhook.
pub struct ConversionWebhook {
    caller: Caller,
    review_version: String,
}

impl ConversionWebhook {
    /// Takes a CRD's `spec.conversion.webhook`.
    pub fn new(webhook: &Value, services: Services) -> Self {
        let version = webhook["conversionReviewVersions"]
            .texts()
            .find(|version| matches!(*version, "v1" | "v1beta1"))
            .unwrap_or("v1");
        let caller = Caller::new(
            &webhook["clientConfig"],
            services,
            Credentials::from_environment(),
            TIMEOUT,
        );
        Self {
            caller,
            review_version: format!("apiextensions.k8s.io/{version}"),
        }
    }

    /// Converts the objects, keeping their order. Of their metadata, only labels and annotations can change.
    pub async fn convert(
        &self,
        objects: &[Value],
        api_version: &str,
    ) -> Result<Vec<Value>, Status> {
        self.exchange(objects, api_version)
            .await
            .map_err(|problem| {
                let (from, kind) = objects
                    .first()
                    .map(|first| (first.api_version(), first.kind()))
                    .unwrap_or_default();
                Status::new(
                    500,
                    "",
                    format_args!("conversion webhook for {from}, Kind={kind} failed: {problem}"),
                )
            })
    }

    async fn exchange(&self, objects: &[Value], api_version: &str) -> Result<Vec<Value>, String> {
        let uid = random::uid();
        let mut as_stored = objects.to_vec();
        as_stored
            .iter_mut()
            .for_each(|object| drop(object.metadata_mut().remove("resourceVersion")));
        let request = value!({
            "uid": (uid.as_str()),
            "desiredAPIVersion": api_version,
            "objects": (Value::from_iter(as_stored)),
        });
        let review = value!({
            "apiVersion": (self.review_version.as_str()),
            "kind": "ConversionReview",
            "request": request,
        });
        let called = self.caller.call(&review, &RESPONSE).await;
        let response = called.map_err(|error| self.caller.explain(&error))?;
        let (result, converted) = (&response["result"], response["convertedObjects"].items());
        if result["status"] != "Success" {
            return Err(result["message"].as_str().map_or_else(
                || {
                    format!(
                        "response.result.status is {}, not \"Success\"",
                        result["status"]
                    )
                },
                Into::into,
            ));
        }
        if converted.len() != objects.len() {
            return Err(format!(
                "it returned {} objects for {}",
                converted.len(),
                objects.len()
            ));
        }
        objects
            .iter()
            .zip(converted)
            .map(|(original, converted)| accept(original, converted, api_version))
            .collect()
    }
}

pub(crate) fn accept(
    original: &Value,
    converted: &Value,
    api_version: &str,
) -> Result<Value, String> {
    for (field, expected, found) in [
        ("apiVersion", api_version, converted.api_version()),
        ("kind", original.kind(), converted.kind()),
        ("name", original.name(), converted.name()),
        ("namespace", original.namespace(), converted.namespace()),
        ("uid", original.uid(), converted.uid()),
    ] {
        if expected != found {
            return Err(format!(
                "it returned an object whose {field} is {found:?}, not {expected:?}"
            ));
        }
    }
    let mut accepted = converted.clone();
    let mut labelled = value!({"metadata": {"name": "converted"}});
    accepted.copy_field("metadata", original);
    for field in ["labels", "annotations"]
        .into_iter()
        .filter(|field| converted.metadata()[*field] != original.metadata()[*field])
    {
        let changed = &converted.metadata()[field];
        if !(changed.is_null()
            || changed
                .as_object()
                .is_some_and(|entries| entries.values().all(|value| value.as_str().is_some())))
        {
            return Err(format!("it returned {field} that are not a map of strings"));
        }
        accepted
            .metadata_mut()
            .set_or_remove(field, changed.clone());
        labelled
            .metadata_mut()
            .set_or_remove(field, changed.clone());
    }
    let mut errors = FieldErrors::new();
    pintle_resource::meta::validate_metadata(
        &labelled,
        None,
        false,
        names::dns_subdomain,
        &mut errors,
    );
    if errors.is_empty() {
        Ok(accepted)
    } else {
        Err(format!("it returned invalid metadata: {errors}"))
    }
}
