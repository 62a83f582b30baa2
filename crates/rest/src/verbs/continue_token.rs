//! The token that leads from one page of a list to the next.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pintle_registry::Revision;
use pintle_value::time::Time;
use pintle_value::{Status, json, value};

/// Where a list goes on. It is spelt as upstream's is, so that either server can take the other's.
pub(super) struct Token {
    /// `None` for the latest.
    pub revision: Option<Revision>,
    /// The first key to consider, without the request's namespace.
    pub start: String,
    pub remaining: Option<usize>,
    /// When the first page was made, in seconds since the epoch.
    pub began: Option<i64>,
}

impl Token {
    const VERSION: &str = "meta.k8s.io/v1";

    /// The store lets a past state go once it has been past for `life`. One that no write has
    /// followed never is, so there the token's own age counts.
    pub fn has_outlived(&self, life: Duration) -> bool {
        let age = self
            .began
            .map_or(0, |began| Time::now().unix().saturating_sub(began));
        age as f64 > life.as_secs_f64() * 1.5 + 1.0
    }

    pub fn encode(&self) -> String {
        let revision = self.revision.map_or(-1, |revision| revision as i64);
        let mut token = value!({"v": Token::VERSION, "rv": revision, "start": &self.start});
        token.set_or_remove("left", self.remaining);
        token.set_or_remove("at", self.began);
        URL_SAFE_NO_PAD.encode(json::to_vec(&token))
    }

    pub fn decode(text: &str) -> Result<Token, Status> {
        let token = URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|bytes| json::parse(&bytes).ok())
            .unwrap_or_default();
        match (
            token["v"].text(),
            token["rv"].as_i64(),
            token["start"].text(),
        ) {
            (Token::VERSION, Some(revision), start) if revision != 0 && is_clean(start) => {
                Ok(Token {
                    revision: revision.try_into().ok(),
                    start: start.trim_start_matches('/').into(),
                    began: token["at"].as_i64(),
                    remaining: token["left"]
                        .as_i64()
                        .and_then(|count| count.try_into().ok()),
                })
            }
            _ => Err(Status::bad_request(
                "invalid continue token: it is not one that a list gave",
            )),
        }
    }
}

/// Whether a key has no empty or dot segment, apart from a leading slash.
fn is_clean(key: &str) -> bool {
    key.strip_prefix('/')
        .unwrap_or(key)
        .split('/')
        .all(|segment| !matches!(segment, "" | "." | ".."))
}
