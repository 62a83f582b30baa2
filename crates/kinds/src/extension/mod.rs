//! The kinds that extend the server: `admissionregistration.k8s.io` and `apiregistration.k8s.io`.

mod api_services;
mod matching;
mod policies;
#[cfg(test)]
mod tests;
mod webhooks;

use pintle_api::Type;
use pintle_api::admissionregistration_v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    vec![
        api_services::row(),
        policies::policies(),
        policies::bindings(),
        webhooks::configurations::<MutatingWebhookConfiguration>("mutatingwebhookconfigurations")
            .defaults(webhooks::default_mutating)
            .row(),
        webhooks::configurations::<ValidatingWebhookConfiguration>(
            "validatingwebhookconfigurations",
        )
        .row(),
    ]
}

fn extension<T: Type + 'static>(plural: &'static str) -> Kind<T> {
    Kind::cluster(plural)
        .categories(&["api-extensions"])
        .any_finalizers()
        .needs_version()
}
