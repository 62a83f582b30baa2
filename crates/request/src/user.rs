//! An authenticated identity.

use std::collections::BTreeMap;

use pintle_value::{Map, Str, Value};

/// Who sent a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct User {
    /// The user name.
    pub name: Str,
    /// An identifier that is not reused with the name; may be empty.
    pub uid: Str,
    /// The groups, in the order that the authenticator gave them.
    pub groups: Vec<Str>,
    /// Whatever else the authenticator knows.
    pub extra: BTreeMap<Str, Vec<Str>>,
}

impl User {
    /// The group that may do anything.
    pub const MASTERS: &str = "system:masters";
    /// The group of every user with valid credentials.
    pub const AUTHENTICATED: &str = "system:authenticated";
    /// The group of the anonymous user.
    pub const UNAUTHENTICATED: &str = "system:unauthenticated";
    /// The name of the user without credentials.
    pub const ANONYMOUS: &str = "system:anonymous";
    /// The name under which the server itself writes.
    pub const API_SERVER: &str = "system:apiserver";

    /// A user with a name and groups.
    pub fn new(name: &str, groups: &[&str]) -> User {
        User {
            name: name.into(),
            groups: groups.iter().copied().map(Str::from).collect(),
            ..User::default()
        }
    }

    /// The user without credentials.
    pub fn anonymous() -> User {
        User::new(User::ANONYMOUS, &[User::UNAUTHENTICATED])
    }

    /// The server itself.
    pub fn api_server() -> User {
        User::new(User::API_SERVER, &[User::AUTHENTICATED, User::MASTERS])
    }

    /// Whether the user is in a group.
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// The node's name, if this is a kubelet.
    pub fn node(&self) -> Option<&str> {
        self.name
            .strip_prefix("system:node:")
            .filter(|_| self.is_in("system:nodes"))
    }

    /// The namespace and name, if this is a service account.
    pub fn service_account(&self) -> Option<(&str, &str)> {
        self.name
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')
            .filter(|(_, name)| !name.contains(':'))
    }

    /// The `authentication.k8s.io` UserInfo object.
    pub fn to_value(&self) -> Value {
        let mut info = Value::object();
        info.set_or_remove("username", &self.name);
        info.set_or_remove("uid", &self.uid);
        info.set_or_remove("groups", Value::from_iter(&self.groups));
        info.set_or_remove(
            "extra",
            Map::from_iter(
                self.extra
                    .iter()
                    .map(|(key, values)| (key.clone(), Value::from_iter(values))),
            ),
        );
        info
    }

    /// Reads a UserInfo object.
    pub fn from_value(info: &Value) -> User {
        let texts = |list: &Value| list.texts().map(Str::from).collect();
        User {
            name: info["username"].text().into(),
            uid: info["uid"].text().into(),
            groups: texts(&info["groups"]),
            extra: info["extra"]
                .fields()
                .iter()
                .map(|(key, values)| (key.into(), texts(values)))
                .collect(),
        }
    }
}
