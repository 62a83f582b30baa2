//! The kinds that extend the server: `admissionregistration.k8s.io` and `apiregistration.k8s.io`.

mod api_services;
mod matching;
mod mutations;
mod policies;
#[cfg(test)]
mod tests;
mod webhooks;

use pintle_api::admissionregistration_v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    vec![
        api_services::row(),
        mutations::policies(),
        mutations::bindings(),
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
