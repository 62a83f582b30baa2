//! The kinds that subresources take and give, which are never stored.

use pintle_api::authentication_v1::TokenRequest;
use pintle_api::autoscaling_v1::Scale;
use pintle_api::core_v1::Binding;
use pintle_api::policy_v1::Eviction;

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    vec![
        bindings(),
        Kind::<Eviction>::namespaced("evictions")
            .answered(&["create"])
            .row(),
        scales().row(),
        Kind::<TokenRequest>::namespaced("tokenrequests")
            .answered(&["create"])
            .defaults(|mut request| request.spec().expiration_seconds().default_to(3600))
            .validate(|request, errors| {
                errors.within(request.spec().expiration_seconds(), 600..=1 << 32)
            })
            .row(),
    ]
}

pub(crate) fn bindings() -> Row {
    Kind::<Binding>::namespaced("bindings")
        .answered(&["create"])
        .validate(|binding, errors| {
            errors.optional_one_of(binding.target().kind(), &["Node"]);
            errors.require(binding.target().name());
        })
        .row()
}

fn scales() -> Kind<Scale<'static>> {
    Kind::<Scale>::namespaced("scales")
        .answered(&["get", "patch", "update"])
        .integer("Desired", |scale| scale.spec().replicas().get().into())
        .integer("Available", |scale| scale.status().replicas().get().into())
        .age()
}

/// The Scale of a custom resource, whose age is a column of the type that its own table has.
pub(crate) fn custom_scales() -> Row {
    scales().holding_dates().row()
}
