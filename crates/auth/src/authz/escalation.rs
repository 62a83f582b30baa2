//! Nobody hands out a permission that they do not hold.

use pintle_request::{Access, User};
use pintle_value::{GroupResource, Status, Value};

use super::Authorization;
use super::rbac::{Granted, RBAC_GROUP, Rule};

/// A refusal lists this many of the missing permissions.
const MAX_LISTED: usize = 20;

impl Authorization {
    /// Refuses a write of a role or a binding that would give out more than `user` holds, unless the
    /// user may `escalate` or `bind`. `request` says what the URL named; `old` is `None` in a create.
    pub async fn check_escalation(
        &self,
        user: &User,
        request: Access<'_>,
        object: &Value,
        old: Option<&Value>,
    ) -> Result<(), Status> {
        if user.is_in(User::MASTERS)
            || old.is_some_and(|old| {
                without_collection_fields(old) == without_collection_fields(object)
            })
        {
            return Ok(());
        }
        let reference = &object["roleRef"];
        let written = GroupResource::new(RBAC_GROUP, request.resource);
        let is_binding = request.resource.ends_with("bindings");
        let (role_plural, role_namespace) = if reference.kind() == "Role" {
            ("roles", request.namespace)
        } else {
            ("clusterroles", "")
        };
        let exemption = match is_binding {
            true => Access {
                verb: "bind",
                version: "*",
                resource: role_plural,
                name: reference["name"].text(),
                ..request
            },
            false => Access {
                verb: "escalate",
                version: "*",
                ..request
            },
        };
        if self.decide(user, exemption).await.allowed {
            return Ok(());
        }
        let roles = self.rbac.registry.table(RBAC_GROUP, role_plural)?;
        roles.sync().await?;
        let wanted = if is_binding {
            let missing = || {
                Status::not_found(GroupResource::new(RBAC_GROUP, role_plural), exemption.name)
                    .about(written, exemption.name)
            };
            Rule::all_of(
                &roles
                    .get(role_namespace, exemption.name)?
                    .ok_or_else(missing)?,
            )
        } else if [Some(object), old]
            .into_iter()
            .flatten()
            .any(|role| !role["aggregationRule"]["clusterRoleSelectors"].is_zero())
        {
            // An aggregated role can come to hold anything.
            Rule::everything().into()
        } else {
            Rule::all_of(object)
        };
        let mut held = Granted::default();
        self.rbac.list(user, request.namespace, &mut held);
        let missing = wanted
            .iter()
            .flat_map(|rule| rule.beyond(&held.rules))
            .take(MAX_LISTED);
        let missing = Rule::with_verbs_joined(missing).into_iter();
        let missing: Vec<_> = missing.map(|rule| rule.summary()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let why = format_args!(
            "user {:?} (groups={}) is attempting to grant RBAC \
             permissions not currently held:\n{}",
            user.name,
            super::rbac::quoted(&user.groups),
            missing.join("\n")
        );
        Err(Status::forbidden(written, object.name(), why))
    }
}

/// The garbage collector changes these on roles whose permissions it does not hold.
fn without_collection_fields(object: &Value) -> Value {
    let mut object = object.clone();
    object.metadata_mut().fields_mut().retain(|field, _| {
        !matches!(
            field,
            "ownerReferences" | "finalizers" | "managedFields" | "selfLink"
        )
    });
    object
}
