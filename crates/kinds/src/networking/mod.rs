//! `networking.k8s.io` and `discovery.k8s.io`.

mod addresses;
mod endpoint_slices;
mod ingresses;
mod policies;
#[cfg(test)]
mod tests;

pub(crate) fn rows() -> Vec<crate::row::Row> {
    vec![
        addresses::ip_addresses(),
        addresses::service_cidrs(),
        endpoint_slices::row(),
        ingresses::classes(),
        ingresses::ingresses(),
        policies::row(),
    ]
}
