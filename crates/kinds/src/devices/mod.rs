//! `resource.k8s.io`: dynamic allocation of devices.

mod allocations;
mod capacity;
mod claims;
mod shared;
mod slices;
mod taints;
#[cfg(test)]
mod tests;
mod v1beta1;

use pintle_api::resource_v1::DeviceClass;

use self::shared::{MAX_ITEMS, bounded, device_kind, validate_config, validate_selectors};
use crate::prelude::*;
use crate::resources::is_extended;

pub(crate) fn rows() -> Vec<Row> {
    let classes = device_kind(Kind::<DeviceClass>::cluster("deviceclasses"))
        .restates(|errors, features| {
            shared::restate(errors, features);
            crate::checks::forgive_prefix(errors, features);
        })
        .generation()
        .validate(|class, errors| {
            let name = class.spec().extended_resource_name();
            errors.refuse_if(
                name.is_set() && !is_extended(&name),
                name,
                "must be a valid extended resource name",
            );
            validate_selectors(class.spec().selectors(), errors);
            bounded(class.spec().config(), MAX_ITEMS, errors)
                .for_each(|config| validate_config(config.cast(), errors));
        })
        .age();
    vec![
        classes.row(),
        claims::claims().row(),
        claims::claims().served_as(claims::default_in_v1beta1).row(),
        claims::templates().row(),
        claims::templates()
            .served_as(claims::default_template_in_v1beta1)
            .row(),
        slices::row(),
        taints::rules(),
    ]
}
