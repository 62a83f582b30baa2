//! Writes kubeconfigs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_value::{Value, value, yaml};

use crate::pki::Pair;

const AUTHORITY: &str = "certificate-authority-data";
/// The extension of a cluster's entry that holds the address last written there. It is also the
/// name that the first release gave every cluster.
const OWN: &str = "pintle";

/// One user's way into one cluster.
#[derive(Clone)]
pub struct Login {
    /// The cluster's name.
    pub cluster: String,
    /// Its URL.
    pub server: String,
    /// What its certificate is checked against, in PEM.
    pub root_ca: String,
    /// The user's name.
    pub user: String,
    /// The fields of a kubeconfig that prove it.
    pub proof: Value,
}

impl Login {
    /// The proof that a client certificate is.
    pub fn certified(pair: &Pair) -> Value {
        value!({
            "client-certificate-data": STANDARD.encode(&pair.certificate),
            "client-key-data": STANDARD.encode(&pair.key),
        })
    }

    /// A kubeconfig that needs no other file. Its names are those of no other user or cluster.
    pub fn to_kubeconfig(&self) -> String {
        self.written_into(value!({"apiVersion": "v1", "kind": "Config"}))
    }

    /// Brings up to date what was written into a kubeconfig earlier, and keeps its owner's edits.
    /// `None` if it is no kubeconfig.
    pub fn merged_into(&self, kubeconfig: &str) -> Option<String> {
        let config = yaml::parse(kubeconfig.as_bytes()).ok()?;
        (config["kind"] == "Config").then(|| self.written_into(config))
    }

    /// The address that was last written for a cluster, whatever the file's owner has put there since.
    pub fn server_in(kubeconfig: &str, cluster: &str) -> Option<String> {
        let config = yaml::parse(kubeconfig.as_bytes()).ok()?;
        let entry =
            &find(&config["clusters"], cluster).or(find(&config["clusters"], OWN))?["cluster"];
        last_server(entry)
            .or(entry["server"].as_str())
            .map(String::from)
    }

    fn written_into(&self, mut config: Value) -> String {
        let has = |name: &str| find(&config["clusters"], name).is_some();
        let (cluster_name, user_name, is_new) = match (has(&self.cluster), has(OWN)) {
            (false, true) => (OWN, self.user.clone(), false),
            (is_there, _) => (
                &*self.cluster,
                format!("{}@{}", self.user, self.cluster),
                !is_there,
            ),
        };
        let cluster = entry(config.at("clusters"), cluster_name).at("cluster");
        if last_server(cluster).is_none_or(|last| cluster["server"] == last) {
            cluster.set("server", &*self.server);
        }
        if is_new || cluster.get(AUTHORITY).is_some() {
            cluster.set(AUTHORITY, STANDARD.encode(&self.root_ca));
        }
        entry(cluster.at("extensions"), OWN).set("extension", value!({"server": &*self.server}));
        let user = entry(config.at("users"), &user_name).at("user");
        for (field, proof) in self.proof.fields().iter() {
            user.set(field, proof.clone());
        }
        // A context may have been renamed.
        let is_own = |context: &Value| context["context"]["user"] == *user_name;
        if !config["contexts"].items().iter().any(is_own) {
            let context = value!({"cluster": cluster_name, "user": &*user_name});
            entry(config.at("contexts"), &user_name).set("context", context);
            config.set("current-context", user_name);
        }
        yaml::to_string(&config)
    }
}

fn last_server(cluster: &Value) -> Option<&str> {
    find(&cluster["extensions"], OWN)?["extension"]["server"].as_str()
}

fn find<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.items().iter().find(|entry| entry["name"] == name)
}

fn entry<'a>(list: &'a mut Value, name: &str) -> &'a mut Value {
    let list = list.items_mut();
    let position = list
        .iter()
        .position(|entry| entry["name"] == name)
        .unwrap_or_else(|| {
            list.push(value!({"name": name}));
            list.len() - 1
        });
    &mut list[position]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(cluster: &str, port: u16) -> Login {
        Login {
            cluster: cluster.into(),
            server: format!("https://a:{port}"),
            root_ca: port.to_string(),
            user: "admin".into(),
            proof: value!({"token": port.to_string()}),
        }
    }

    fn merged(login: &Login, text: &str) -> Value {
        yaml::parse(login.merged_into(text).unwrap().as_bytes()).unwrap()
    }

    #[test]
    fn edits_are_kept_and_the_rest_follows_the_server() {
        let first = login("c", 1).to_kubeconfig();
        assert_eq!(
            login("c", 2).merged_into(&first),
            Some(login("c", 2).to_kubeconfig())
        );

        let mut edited = yaml::parse(first.as_bytes()).unwrap();
        entry(edited.at("clusters"), "c")
            .at("cluster")
            .set("server", "https://b");
        let context = entry(edited.at("contexts"), "admin@c");
        context.at("context").set("namespace", "mine");
        context.set("name", "home");
        edited.set("current-context", "home");
        let config = merged(&login("c", 2), &yaml::to_string(&edited));
        assert_eq!(
            config["clusters"].items()[0]["cluster"]["server"],
            "https://b"
        );
        assert_eq!(config["users"].items()[0]["user"]["token"], "2");
        assert_eq!(
            (&config["contexts"], config["current-context"].text()),
            (&edited["contexts"], "home")
        );
        assert_eq!(
            Login::server_in(&yaml::to_string(&config), "c").unwrap(),
            "https://a:2"
        );
    }

    #[test]
    fn another_cluster_is_added_and_the_first_releases_names_stay() {
        let both = merged(&login("d", 2), &login("c", 1).to_kubeconfig());
        assert_eq!(
            (
                both["clusters"].items().len(),
                both["current-context"].text()
            ),
            (2, "admin@d")
        );

        let old = "{kind: Config, current-context: pintle, clusters: [{name: pintle, cluster: {server: x}}],
            contexts: [{name: pintle, context: {cluster: pintle, user: admin}}], users: [{name: admin}]}";
        let config = merged(&login("c", 2), old);
        assert_eq!(
            config["clusters"].items()[0]["cluster"]["server"],
            "https://a:2"
        );
        assert_eq!(
            (
                config["users"].items().len(),
                config["current-context"].text()
            ),
            (1, "pintle")
        );
        assert_eq!(login("c", 2).merged_into("[1"), None);
    }
}
