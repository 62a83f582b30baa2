//! Hands writes of roles and bindings to RBAC's escalation check.

use pintle_auth::RBAC_GROUP;
use pintle_request::Access;

use super::prelude::*;

pub(crate) struct Escalation<'a>(&'a Attributes<'a>);

impl<'a> Escalation<'a> {
    pub fn of(request: &'a Attributes<'a>) -> Option<Self> {
        matches!(request.target(), (Create | Update, RBAC_GROUP, _, "")).then_some(Self(request))
    }

    pub async fn check(self, context: &Context, object: &Value) -> Verdict {
        let Attributes {
            user,
            resource,
            namespace,
            name,
            names_object,
            old,
            ..
        } = *self.0;
        let name = if names_object { name } else { "" };
        let access = Access {
            group: RBAC_GROUP,
            resource: &resource.plural,
            namespace,
            name,
            ..Access::default()
        };
        context
            .authorization
            .check_escalation(user, access, object, old)
            .await
    }
}
