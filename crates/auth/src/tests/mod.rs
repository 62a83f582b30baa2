//! Each way in admits whom it should, and refuses what it must.

mod authorization;
mod credentials;
mod external;
mod impersonation;
mod service_accounts;
mod signer;

use std::path::PathBuf;

use http::{HeaderMap, HeaderName};
use pintle_kinds::Catalog;
use pintle_net::{ConfigError, Egress};
use pintle_registry::Registry;
use pintle_release::Features;
use pintle_request::Notes;
use pintle_value::{Value, yaml};
use tempfile::TempDir;

use crate::{Auth, AuthOptions, ClientChain, Generated, Setting};

const REFUSED: &str = "401";

/// A server's files and objects.
struct World {
    folder: TempDir,
    registry: Registry,
    features: Features,
}

impl World {
    async fn new() -> World {
        World {
            folder: TempDir::new().unwrap(),
            features: Features::default(),
            registry: Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources())
                .await,
        }
    }

    fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// `@` in the flags stands for the folder.
    async fn try_auth(&self, flags: &str) -> Result<Auth, ConfigError> {
        let flags = flags.replace('@', &format!("{}/", self.folder.path().display()));
        let mut options = AuthOptions::default();
        pintle_flags::parse(
            &mut options,
            &flags
                .split_whitespace()
                .map(String::from)
                .collect::<Vec<_>>(),
        )
        .unwrap();
        let setting = Setting {
            registry: &self.registry,
            features: self.features,
            egress: &Egress::default(),
        };
        Auth::new(&options, Generated::default(), setting).await
    }

    async fn auth(&self, flags: &str) -> Auth {
        self.try_auth(&format!("--authorization-mode=Node,RBAC {flags}"))
            .await
            .unwrap()
    }

    /// `resource` is `plural` or `plural.group`.
    async fn set(&self, resource: &str, object: &str) {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        self.registry
            .table(group, plural)
            .unwrap()
            .set(parse(object))
            .await
            .unwrap();
    }

    async fn delete(&self, resource: &str, namespace: &str, name: &str) {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let table = self.registry.table(group, plural).unwrap();
        table
            .delete(&table.stored(namespace, name).unwrap(), None)
            .await
            .unwrap();
    }
}

fn parse(text: &str) -> Value {
    yaml::parse(format!("{{{text}}}").as_bytes()).unwrap()
}

fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    pairs
        .iter()
        .map(|(name, text)| (name.parse::<HeaderName>().unwrap(), text.parse().unwrap()))
        .collect()
}

/// The user's name and groups, or the code of the refusal.
async fn who(auth: &Auth, peer: &ClientChain, pairs: &[(&str, &str)]) -> String {
    let mut headers = headers(pairs);
    let user = auth
        .authenticator
        .authenticate(peer, &mut headers, "/api", &Notes::default())
        .await;
    assert!(
        headers
            .keys()
            .all(|name| name != "authorization" && !name.as_str().starts_with("x-remote")),
        "{headers:?}"
    );
    let Ok(user) = user else {
        return REFUSED.into();
    };
    let groups = user
        .groups
        .iter()
        .filter(|group| !group.ends_with("authenticated"));
    groups.fold(user.name.to_string(), |shown, group| shown + " " + group)
}

async fn bearer(auth: &Auth, token: &str) -> String {
    who(
        auth,
        &ClientChain::default(),
        &[("authorization", &format!("Bearer {token}"))],
    )
    .await
}
