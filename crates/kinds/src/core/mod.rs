//! The core group, apart from pods and replication controllers.

mod config;
mod endpoints;
mod events;
mod limits;
mod namespaces;
mod nodes;
mod quotas;
pub(crate) mod services;
#[cfg(test)]
mod tests;

use pintle_api::core_v1::{ComponentStatus, ServiceAccount};

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    vec![
        crate::exchanged::bindings(),
        component_statuses(),
        config::config_maps(),
        config::secrets(),
        endpoints::row(),
        events::core_row(),
        events::events_row(),
        limits::row(),
        namespaces::row(),
        nodes::row(),
        crate::volumes::claims::row(),
        crate::volumes::persistent::row(),
        crate::pod::row(),
        quotas::row(),
        service_accounts(),
        services::row(),
    ]
}

fn service_accounts() -> Row {
    Kind::<ServiceAccount>::namespaced("serviceaccounts")
        .short_names(&["sa"])
        .returns_deleted()
        .prepare(|mut account, _, _| {
            account.secrets().each().for_each(|mut secret| {
                secret
                    .tree_mut()
                    .fields_mut()
                    .retain(|field, _| field == "name")
            })
        })
        .warn_with(|account, old, _, warnings| {
            const ENFORCE: &str = "kubernetes.io/enforce-mountable-secrets";
            if account.tree().annotation(ENFORCE).is_some()
                && old.is_none_or(|old| old.tree().annotation(ENFORCE).is_none())
            {
                warnings.push(format!(
                    "metadata.annotations[{ENFORCE}]: deprecated in v1.32+; use separate \
                     namespaces to isolate secrets"
                ));
            }
        })
        .exchanges(
            "token",
            &["create"],
            "authentication.k8s.io/v1",
            "TokenRequest",
        )
        .column("Secrets", |account| account.secrets().len().into())
        .shown("..35")
        .age()
        .row()
}

fn component_statuses() -> Row {
    Kind::<ComponentStatus>::cluster("componentstatuses")
        .answered(&["get", "list"])
        .short_names(&["cs"])
        .column("Status", |component| {
            if component.conditions().at(0).status() == "True" {
                "Healthy"
            } else {
                "Unhealthy"
            }
            .into()
        })
        .column("Message", |component| {
            component.conditions().at(0).message().get().into()
        })
        .column("Error", |component| {
            component.conditions().at(0).error().get().into()
        })
        .row()
}
