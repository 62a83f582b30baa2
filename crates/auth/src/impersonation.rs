//! Acting as another user, by `Impersonate-*` headers.
//!
//! The verb `impersonate` lets someone do all that the other may. A constrained mode needs two
//! permissions instead: `impersonate:MODE` on the identity, and `impersonate-on:MODE:VERB` on what
//! the request is about.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use pintle_net::{Fingerprint, Verdicts};
use pintle_request::{Access, Authorizer, User};
use pintle_value::{Status, Str, names};

use crate::headers::{header_texts, prefixed_headers, remove_prefixed};
use crate::identity::groups_of_account;

const PREFIX: &str = "impersonate-";
const AUTHENTICATION_GROUP: &str = "authentication.k8s.io";
const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
const NODE_KEYS: &str = "authentication.kubernetes.io/associated-node-keys";
/// From this many groups or extra values on, one question about all is tried first.
const MANY: usize = 4;
const MODE_MEMORY: Duration = Duration::from_secs(3600);

/// Whom a request acts as.
pub struct Impersonated {
    /// The user.
    pub user: Arc<User>,
    /// The verb of the constrained mode that allowed it, if one did.
    pub constraint: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// A service account acts as the node that its pod runs on.
    AssociatedNode,
    ArbitraryNode,
    ServiceAccount,
    UserInfo,
    Unconstrained,
}

impl Way {
    const ALL: [Self; 5] = [
        Self::AssociatedNode,
        Self::ArbitraryNode,
        Self::ServiceAccount,
        Self::UserInfo,
        Self::Unconstrained,
    ];

    fn verb(self) -> &'static str {
        match self {
            Self::AssociatedNode => "impersonate:associated-node",
            Self::ArbitraryNode => "impersonate:arbitrary-node",
            Self::ServiceAccount => "impersonate:serviceaccount",
            Self::UserInfo => "impersonate:user-info",
            Self::Unconstrained => "impersonate",
        }
    }

    fn fits(self, requester: &User, wanted: &User) -> bool {
        let is_bare = wanted.uid.is_empty() && wanted.groups.is_empty() && wanted.extra.is_empty();
        let (node, account) = (node_of(wanted), account_of(wanted));
        match self {
            Self::AssociatedNode => {
                let own = requester
                    .extra
                    .get(NODE_NAME)
                    .filter(|_| account_of(requester).is_some());
                is_bare && own.zip(node).is_some_and(|(own, node)| own[..] == [node])
            }
            Self::ArbitraryNode => is_bare && node.is_some(),
            Self::ServiceAccount => is_bare && account.is_some(),
            Self::UserInfo => node.is_none() && account.is_none(),
            Self::Unconstrained => true,
        }
    }
}

pub(crate) struct Impersonation {
    has_constrained_ways: bool,
    /// By requester, the way that worked last. It is tried first, and its refusal is the one shown.
    last_ways: Verdicts<Way>,
}

impl Impersonation {
    pub fn new(has_constrained_ways: bool) -> Self {
        Self {
            has_constrained_ways,
            last_ways: Verdicts::default(),
        }
    }

    /// Whether a request has any of the headers.
    pub fn is_asked(headers: &HeaderMap) -> bool {
        headers.keys().any(|name| name.as_str().starts_with(PREFIX))
    }

    /// The user that a request for `access` asks to act as, if `requester` may. The headers are removed.
    pub async fn judge(
        &self,
        authorizer: &dyn Authorizer,
        requester: &User,
        access: Access<'_>,
        headers: &mut HeaderMap,
    ) -> Result<Option<Impersonated>, Status> {
        let Some(wanted) = take_wanted(headers)? else {
            return Ok(None);
        };
        let key = Fingerprint::of_text(&requester.name);
        let last = self.last_ways.get(key);
        let others = Way::ALL.into_iter().filter(|way| {
            Some(*way) != last && (self.has_constrained_ways || *way == Way::Unconstrained)
        });
        let mut refusal = None;
        for way in Vec::from_iter(last.into_iter().chain(others)) {
            if !way.fits(requester, &wanted) {
                continue;
            }
            match (Attempt {
                authorizer,
                requester,
                way,
            })
            .check(&wanted, access)
            .await
            {
                Ok(()) => {
                    if self.has_constrained_ways && last != Some(way) {
                        self.last_ways.put(key, way, MODE_MEMORY);
                    }
                    return Ok(Some(Impersonated {
                        user: Arc::new(with_groups(wanted, way)),
                        constraint: (way != Way::Unconstrained).then(|| way.verb()),
                    }));
                }
                Err(status) => refusal = refusal.or(Some(status)),
            }
        }
        Err(refusal.unwrap_or_else(|| Status::internal("all impersonation modes failed")))
    }
}

fn take_wanted(headers: &mut HeaderMap) -> Result<Option<User>, Status> {
    let first = |name| header_texts(headers, name).next().unwrap_or_default();
    let mut user = User {
        name: first("impersonate-user"),
        uid: first("impersonate-uid"),
        groups: header_texts(headers, "impersonate-group").collect(),
        ..User::default()
    };
    prefixed_headers(headers, "impersonate-extra-", &mut user.extra);
    remove_prefixed(headers, PREFIX);
    match user.name.is_empty() {
        true if user == User::default() => Ok(None),
        true => Err(Status::bad_request(
            "groups, a uid or extra attributes can be impersonated only together with a user",
        )),
        false => Ok(Some(user)),
    }
}

fn node_of(user: &User) -> Option<&str> {
    let name = user.name.strip_prefix("system:node:")?;
    names::dns_subdomain(name).is_ok().then_some(name)
}

fn account_of(user: &User) -> Option<(&str, &str)> {
    user.service_account().filter(|(namespace, name)| {
        names::dns_label(namespace)
            .and(names::dns_subdomain(name))
            .is_ok()
    })
}

/// Adds the groups that follow from a name.
fn with_groups(mut user: User, way: Way) -> User {
    if matches!(way, Way::AssociatedNode | Way::ArbitraryNode) {
        user.groups = vec!["system:nodes".into()];
    } else if let Some((namespace, _)) = account_of(&user).filter(|_| user.groups.is_empty()) {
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
    user
}

/// One way's questions.
struct Attempt<'a> {
    authorizer: &'a dyn Authorizer,
    requester: &'a User,
    way: Way,
}

impl Attempt<'_> {
    /// Each part of an identity needs a permission of its own.
    async fn check(&self, wanted: &User, access: Access<'_>) -> Result<(), Status> {
        if let Some(mode) = self.way.verb().strip_prefix("impersonate:") {
            let verb = &format!("impersonate-on:{mode}:{}", access.verb);
            self.ask(Access { verb, ..access }).await?;
        }
        self.ask(match (self.way, node_of(wanted), account_of(wanted)) {
            (Way::AssociatedNode, ..) => self.about("nodes", "*"),
            (Way::ArbitraryNode, Some(node), _) => self.about("nodes", node),
            (.., Some((namespace, name))) => Access {
                namespace,
                ..self.about("serviceaccounts", name)
            },
            _ => self.about("users", &wanted.name),
        })
        .await?;
        let uid = (!wanted.uid.is_empty()).then(|| self.about("uids", &wanted.uid));
        self.ask_each(uid.into_iter().collect(), None).await?;

        let groups = Vec::from_iter(
            wanted
                .groups
                .iter()
                .map(|group| self.about("groups", group)),
        );
        self.forbid(
            &groups,
            |group| ["", User::MASTERS].contains(&group.name),
            "group",
        )?;
        self.ask_each(groups, Some(self.about("groups", "*")))
            .await?;

        let extra = |subresource, name| Access {
            subresource,
            ..self.about("userextras", name)
        };
        let values = wanted
            .extra
            .iter()
            .flat_map(|(key, values)| values.iter().map(move |value| (key, value)));
        let values = Vec::from_iter(values.map(|(key, value)| extra(key.as_str(), value.as_str())));
        let is_malformed = |value: &Access<'_>| {
            let key = value.subresource;
            value.name.is_empty()
                || key.contains(char::is_uppercase)
                || names::domain_prefixed_path(key).is_err()
        };
        self.forbid(&values, is_malformed, "extra attribute")?;
        self.ask_each(values, Some(extra("*", "*"))).await
    }

    fn about<'a>(&self, resource: &'a str, name: &'a str) -> Access<'a> {
        let is_core = self.way == Way::Unconstrained && !matches!(resource, "uids" | "userextras");
        let (group, version) = if is_core {
            ("", "")
        } else {
            (AUTHENTICATION_GROUP, "v1")
        };
        Access {
            verb: self.way.verb(),
            group,
            version,
            resource,
            name,
            ..Access::default()
        }
    }

    /// Refuses what no constrained way allows, whatever the permissions.
    fn forbid(
        &self,
        parts: &[Access<'_>],
        is_barred: impl Fn(&Access<'_>) -> bool,
        what: &str,
    ) -> Result<(), Status> {
        match parts
            .iter()
            .find(|part| self.way != Way::Unconstrained && is_barred(part))
        {
            Some(part) => Err(part.refusal(
                self.requester,
                &format!("impersonating this {what} is not allowed"),
            )),
            None => Ok(()),
        }
    }

    async fn ask_each(
        &self,
        parts: Vec<Access<'_>>,
        all: Option<Access<'_>>,
    ) -> Result<(), Status> {
        if let Some(all) = all.filter(|_| self.way != Way::Unconstrained && parts.len() >= MANY)
            && self.ask(all).await.is_ok()
        {
            return Ok(());
        }
        for part in parts {
            self.ask(part).await?;
        }
        Ok(())
    }

    async fn ask(&self, access: Access<'_>) -> Result<(), Status> {
        // The answer must hold for every node, so the authorizer is not told which it is.
        let nameless = (self.way == Way::AssociatedNode).then(|| User {
            extra: [(
                NODE_KEYS.into(),
                self.requester.extra.keys().cloned().collect(),
            )]
            .into(),
            ..self.requester.clone()
        });
        let asker = nameless.as_ref().unwrap_or(self.requester);
        match self.authorizer.authorize(asker, access).await {
            decision if decision.allowed => Ok(()),
            decision => Err(access.refusal(asker, &decision.reason)),
        }
    }
}
