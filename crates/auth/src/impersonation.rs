//! Acting as another user, by `Impersonate-*` headers.

use std::sync::Arc;

use http::HeaderMap;
use pintle_request::{Access, Authorizer, User};
use pintle_value::{Status, Str, names};

use crate::authn::{header_texts, prefixed_headers, remove_prefixed};
use crate::service_accounts::groups_of_account;

const PREFIX: &str = "impersonate-";
const AUTHENTICATION_GROUP: &str = "authentication.k8s.io";

/// The user that a request asks to act as, if it asks and `requester` may. The headers are removed.
pub async fn impersonate(
    authorizer: &dyn Authorizer,
    requester: &User,
    headers: &mut HeaderMap,
) -> Result<Option<Arc<User>>, Status> {
    if !headers.keys().any(|name| name.as_str().starts_with(PREFIX)) {
        return Ok(None);
    }
    let first = |name| header_texts(headers, name).next().unwrap_or_default();
    let mut user = User {
        name: first("impersonate-user"),
        uid: first("impersonate-uid"),
        ..User::default()
    };
    user.groups
        .extend(header_texts(headers, "impersonate-group"));
    prefixed_headers(headers, "impersonate-extra-", &mut user.extra);
    remove_prefixed(headers, PREFIX);
    if user == User::default() {
        return Ok(None);
    }
    if user.name.is_empty() {
        return Err(Status::bad_request(
            "groups, a uid or extra attributes can be impersonated only together with a user",
        ));
    }

    let account = user.service_account();
    let account = account.filter(|(namespace, name)| {
        names::dns_label(namespace)
            .and(names::dns_subdomain(name))
            .is_ok()
    });
    for access in questions(&user, account) {
        let decision = authorizer.authorize(requester, access).await;
        if !decision.allowed {
            return Err(access.refusal(requester, &decision.reason));
        }
    }
    if let Some((namespace, _)) = account.filter(|_| user.groups.is_empty()) {
        user.groups = groups_of_account(namespace);
    }
    let implied = if user.name == User::ANONYMOUS {
        User::UNAUTHENTICATED
    } else {
        User::AUTHENTICATED
    };
    if !user.is_in(implied) && !user.is_in(User::UNAUTHENTICATED) {
        user.groups.push(Str::from(implied));
    }
    Ok(Some(Arc::new(user)))
}

/// Each part of an identity needs a permission of its own.
fn questions<'a>(user: &'a User, account: Option<(&'a str, &'a str)>) -> Vec<Access<'a>> {
    let core = |resource, name| Access {
        verb: "impersonate",
        resource,
        name,
        ..Access::default()
    };
    let other = |resource, name| Access {
        group: AUTHENTICATION_GROUP,
        version: "v1",
        ..core(resource, name)
    };
    let mut questions = vec![match account {
        Some((namespace, name)) => Access {
            namespace,
            ..core("serviceaccounts", name)
        },
        None => core("users", &user.name),
    }];
    questions.extend(user.groups.iter().map(|group| core("groups", group)));
    for (key, values) in &user.extra {
        questions.extend(values.iter().map(|value| Access {
            subresource: key,
            ..other("userextras", value)
        }));
    }
    questions.extend((!user.uid.is_empty()).then(|| other("uids", &user.uid)));
    questions
}
