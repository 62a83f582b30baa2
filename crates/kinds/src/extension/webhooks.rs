//! Webhook configurations. A validating one has the fields of a mutating one, but for `reinvocationPolicy`.

use pintle_api::Type;
use pintle_api::admissionregistration_v1::*;

use super::matching::*;
use crate::prelude::*;
use crate::validate_client_config;

pub(super) fn configurations<T: Type + 'static>(plural: &'static str) -> Kind<T> {
    super::matching::extension::<T>(plural)
        .defaults(|mut configuration| {
            configuration
                .cast::<MutatingWebhookConfiguration<'static>>()
                .webhooks()
                .each()
                .for_each(default)
        })
        .generation_of(&["webhooks"])
        .validate_with(|configuration, settings, errors| {
            let webhooks = configuration
                .cast::<MutatingWebhookConfiguration<'_>>()
                .webhooks();
            webhooks
                .iter()
                .for_each(|webhook| validate(webhook, settings.features, errors));
            errors.unique(
                webhooks
                    .iter()
                    .map(MutatingWebhook::name)
                    .filter(|name| !name.is_empty()),
            );
        })
        .integer("Webhooks", |configuration| {
            configuration
                .cast::<MutatingWebhookConfiguration<'_>>()
                .webhooks()
                .len()
                .into()
        })
        .age()
}

pub(super) fn default_mutating(mut configuration: MutatingWebhookConfigurationMut<'_>) {
    configuration
        .webhooks()
        .each()
        .for_each(|mut webhook| webhook.reinvocation_policy().default_to("Never"));
}

fn default(mut webhook: MutatingWebhookMut<'_>) {
    default_matching(webhook.cast());
    default_rules(webhook.rules());
    webhook.failure_policy().default_to("Fail");
    webhook.timeout_seconds().default_to(10);
    if let Some(mut service) = webhook.client_config().service().existing() {
        service.port().default_to(443);
    }
}

fn validate(webhook: MutatingWebhook<'_>, features: Features, errors: &mut FieldErrors) {
    errors.check_required(webhook.name(), names::fully_qualified_name);
    validate_matching(webhook.cast(), errors);
    webhook
        .rules()
        .iter()
        .for_each(|rule| validate_rule(rule, errors));
    validate_match_conditions(webhook.match_conditions(), false, features, errors);
    validate_client_config(
        webhook.client_config().tree(),
        &webhook.client_config().into(),
        errors,
    );
    errors.one_of(webhook.failure_policy(), FAILURE_POLICIES);
    errors.require_set(webhook.side_effects());
    errors.optional_one_of(webhook.side_effects(), &["None", "NoneOnDryRun"]);
    errors.within(webhook.timeout_seconds(), 1..=30);
    errors.optional_one_of(webhook.reinvocation_policy(), &["IfNeeded", "Never"]);
    let versions = webhook.admission_review_versions();
    if errors.require(versions) {
        errors.check_each(versions, names::dns1035_label);
        repeats(versions, |version| version.get())
            .for_each(|version| errors.invalid(version, version, "duplicate version"));
        errors.refuse_if(
            !versions.contains("v1") && !versions.contains("v1beta1"),
            versions,
            "must include at least one of v1, v1beta1",
        );
    }
}
