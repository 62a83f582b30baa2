//! What every way in makes of a credential.

use std::sync::Arc;

use pintle_request::User;
use pintle_value::{Str, format_str};

/// The extra attribute that names the certificate or token that a user came with.
pub(crate) const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

/// A token's user, and which of the wanted audiences the token is for.
#[derive(Clone)]
pub(crate) struct Identified {
    pub user: Arc<User>,
    pub audiences: Arc<[Str]>,
}

/// An error says why a token is refused, and never holds the token.
pub(crate) type Identification = Result<Identified, String>;

/// Adds the group that everyone with valid credentials is in.
pub(crate) fn authenticated(mut user: User) -> Arc<User> {
    if user.name != User::ANONYMOUS
        && !user.is_in(User::AUTHENTICATED)
        && !user.is_in(User::UNAUTHENTICATED)
    {
        user.groups.push(User::AUTHENTICATED.into());
    }
    Arc::new(user)
}

/// The `wanted` audiences that a token has. Unless none is wanted, there must be one.
pub(crate) fn intersection(held: &[Str], wanted: &[Str]) -> Result<Arc<[Str]>, String> {
    let common: Arc<[Str]> = held
        .iter()
        .filter(|audience| wanted.contains(audience))
        .cloned()
        .collect();
    if common.is_empty() && !wanted.is_empty() {
        return Err(format!(
            "token audiences {held:?} is invalid for the target audiences {wanted:?}"
        ));
    }
    Ok(common)
}

pub(crate) fn groups_of_account(namespace: &str) -> Vec<Str> {
    vec![
        "system:serviceaccounts".into(),
        format_str!("system:serviceaccounts:{namespace}"),
    ]
}

pub(crate) fn user_of_account(namespace: &str, name: &str, uid: &str) -> User {
    User {
        name: format_str!("system:serviceaccount:{namespace}:{name}"),
        uid: uid.into(),
        groups: groups_of_account(namespace),
        ..User::default()
    }
}
