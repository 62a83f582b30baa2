//! The fields by which pods can be selected.

use pintle_api::core_v1::Pod;
use pintle_schema::protobuf::Excerpt;

use crate::prelude::*;

const PARTS: &[Excerpt] = &[
    Excerpt(
        "spec",
        &[
            Excerpt::all("hostNetwork"),
            Excerpt::all("nodeName"),
            Excerpt::all("restartPolicy"),
            Excerpt::all("schedulerName"),
            Excerpt::all("serviceAccountName"),
        ],
    ),
    Excerpt(
        "status",
        &[
            Excerpt::all("nominatedNodeName"),
            Excerpt::all("phase"),
            Excerpt::all("podIP"),
        ],
    ),
];

pub(super) fn with_fields(pods: Kind<Pod<'static>>) -> Kind<Pod<'static>> {
    pods.selectors_read(PARTS)
        .selectable("spec.nodeName", |pod| pod.spec().node_name().get().into())
        .alias("spec.host")
        .selectable("spec.restartPolicy", |pod| {
            pod.spec().restart_policy().get().into()
        })
        .selectable("spec.schedulerName", |pod| {
            pod.spec().scheduler_name().get().into()
        })
        .selectable("spec.serviceAccountName", |pod| {
            pod.spec().service_account_name().get().into()
        })
        .selectable("spec.hostNetwork", |pod| {
            if pod.spec().host_network().get() {
                "true"
            } else {
                "false"
            }
            .into()
        })
        .selectable("status.phase", |pod| pod.status().phase().get().into())
        .selectable("status.podIP", |pod| pod.status().pod_ip().get().into())
        // Kubernetes accepts this name, but gives it no value.
        .selectable("status.podIPs", |_| Str::default())
        .selectable("status.nominatedNodeName", |pod| {
            pod.status().nominated_node_name().get().into()
        })
}
