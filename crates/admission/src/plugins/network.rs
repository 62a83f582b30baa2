//! The default IngressClass, and the bar on external IPs.

use pintle_api::core_v1::Service;
use pintle_api::networking_v1::{Ingress, IngressMut};

use super::default_class;
use super::prelude::*;

const GROUP: &str = "networking.k8s.io";

pub(crate) struct DefaultIngressClass;

impl Check for DefaultIngressClass {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if request.target() == (Create, GROUP, "ingresses", "")
            && !Ingress::new(object).spec().ingress_class_name().is_set()
            && object.annotation("kubernetes.io/ingress.class").is_none()
            && let Some(class) = default_class(
                context.consult_all(GROUP, "ingressclasses", "")?,
                &["ingressclass.kubernetes.io/is-default-class"],
            )
        {
            IngressMut::new(object)
                .spec()
                .ingress_class_name()
                .set(class.name());
        }
        Ok(())
    }
}

/// An external IP lets a Service take any address's traffic. Those that are there may stay.
pub(crate) struct DenyExternalIps;

impl Check for DenyExternalIps {
    fn validate(&self, _: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        let addresses = |service| Service::new(service).spec().external_ips();
        let adds = request.writes("services")
            && addresses(object)
                .texts()
                .any(|ip| !addresses(request.old_or_null()).contains(ip));
        request.refuse_if(
            object,
            adds.then_some("Use of external IPs is denied by admission control"),
        )
    }
}
