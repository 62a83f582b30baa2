//! Asks another service, with a SubjectAccessReview.

use std::path::Path;
use std::time::Duration;

use pintle_cel::{Env, Evaluation, Expect, Program, RUNTIME_BUDGET};
use pintle_net::{
    Callee, ConfigError, Egress, Fingerprint, JsonShape, Kubeconfig, Verdicts, check_fields,
};
use pintle_release::{Features, Gate};
use pintle_request::{Access, Decision, User};
use pintle_value::time::parse_duration;
use pintle_value::{Value, json, value};

use super::review_spec::to_spec;
use crate::options::AuthorizationOptions;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONDITIONS: usize = 64;
const STATUS: JsonShape = JsonShape::Object(&[
    ("allowed", JsonShape::Flag),
    ("denied", JsonShape::Flag),
    ("reason", JsonShape::Text),
    ("evaluationError", JsonShape::Text),
]);

pub(super) struct Webhook {
    remote: Callee,
    is_beta: bool,
    sends_selectors: bool,
    timeout: Duration,
    allowed_ttl: Duration,
    refused_ttl: Duration,
    denies_on_failure: bool,
    conditions: Vec<Program>,
    decisions: Verdicts<Decision>,
}

impl Webhook {
    fn new(
        kubeconfig: &Path,
        version: &str,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, ConfigError> {
        if !matches!(version, "v1" | "v1beta1") {
            return Err(ConfigError::new(
                "the authorization webhook's version must be v1 or v1beta1",
            ));
        }
        Ok(Self {
            remote: Kubeconfig::read(kubeconfig)?.current_through(egress.control_plane.clone())?,
            is_beta: version == "v1beta1",
            sends_selectors: features.has(Gate::AuthorizeWithSelectors),
            timeout: LONGEST_TIMEOUT,
            allowed_ttl: Duration::ZERO,
            refused_ttl: Duration::ZERO,
            denies_on_failure: false,
            conditions: Vec::new(),
            decisions: Verdicts::default(),
        })
    }

    pub fn from_flags(
        kubeconfig: &Path,
        options: &AuthorizationOptions,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            allowed_ttl: options.authorization_webhook_cache_authorized_ttl,
            refused_ttl: options.authorization_webhook_cache_unauthorized_ttl,
            ..Self::new(
                kubeconfig,
                &options.authorization_webhook_version,
                features,
                egress,
            )?
        })
    }

    pub fn from_settings(
        settings: &Value,
        at: &str,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, String> {
        check_fields(
            settings,
            at,
            &[
                "timeout",
                "authorizedTTL",
                "unauthorizedTTL",
                "cacheAuthorizedRequests?",
                "cacheUnauthorizedRequests?",
                "failurePolicy",
                "subjectAccessReviewVersion",
                "matchConditionSubjectAccessReviewVersion",
                "connectionInfo{}",
                "matchConditions[{}]",
            ],
        )?;
        let duration =
            |field: &str, default: u64| match settings[field].as_str().map(parse_duration) {
                None | Some(Ok(0)) => Ok(Duration::from_secs(default)),
                Some(Ok(nanos @ 1..)) => Ok(Duration::from_nanos(nanos as u64)),
                _ => Err(format!("{at}.{field} must be a duration such as 30s")),
            };
        let ttl = |field, default, switch: &str| {
            if settings[switch].as_bool() == Some(false) {
                Ok(Duration::ZERO)
            } else {
                duration(field, default)
            }
        };
        let timeout = Some(duration("timeout", 0)?)
            .filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT);
        let policy @ ("Deny" | "NoOpinion") = settings["failurePolicy"].text() else {
            return Err(format!("{at}.failurePolicy must be Deny or NoOpinion"));
        };
        if !matches!(
            settings["matchConditionSubjectAccessReviewVersion"].text(),
            "" | "v1"
        ) {
            return Err(format!(
                "{at}.matchConditionSubjectAccessReviewVersion must be v1"
            ));
        }
        let connection = &settings["connectionInfo"];
        check_fields(
            connection,
            &format!("{at}.connectionInfo"),
            &["type", "kubeConfigFile"],
        )?;
        let Some(kubeconfig) = connection["kubeConfigFile"]
            .as_str()
            .filter(|_| connection["type"] == "KubeConfigFile")
        else {
            return Err(format!(
                "{at}.connectionInfo needs the type KubeConfigFile and a kubeConfigFile"
            ));
        };
        let webhook = Self::new(
            Path::new(kubeconfig),
            settings["subjectAccessReviewVersion"].text(),
            features,
            egress,
        );
        Ok(Self {
            timeout: timeout.ok_or(format!("{at}.timeout is required, and may be at most 30s"))?,
            allowed_ttl: ttl("authorizedTTL", 300, "cacheAuthorizedRequests")?,
            refused_ttl: ttl("unauthorizedTTL", 30, "cacheUnauthorizedRequests")?,
            denies_on_failure: policy == "Deny",
            conditions: conditions(settings["matchConditions"].items(), at)?,
            ..webhook.map_err(|error| format!("{at}: {error}"))?
        })
    }

    pub async fn decide(&self, user: &User, access: Access<'_>) -> Decision {
        let spec = to_spec(user, access, self.sends_selectors);
        let decided = match self.is_asked(&spec) {
            Ok(true) => self.ask(spec).await,
            skipped => skipped.map(|_| Decision::default()),
        };
        decided.unwrap_or_else(|error| Decision {
            denied: self.denies_on_failure,
            error: Some(error),
            ..Decision::default()
        })
    }

    /// A condition that is false settles it, even if another cannot be evaluated.
    fn is_asked(&self, spec: &Value) -> Result<bool, String> {
        if self.conditions.is_empty() {
            return Ok(true);
        }
        let request = with_zero_values(spec.clone());
        let mut verdict = Ok(true);
        for condition in &self.conditions {
            match Evaluation::new(RUNTIME_BUDGET)
                .with("request", &request)
                .test(condition)
            {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => {
                    verdict = Err(format!(
                        "a match condition of the authorization webhook failed: {error}"
                    ))
                }
            }
        }
        verdict
    }

    async fn ask(&self, mut spec: Value) -> Result<Decision, String> {
        let key = Fingerprint::of([&json::to_vec(&spec)[..]]);
        if let Some(decision) = self.decisions.get(key) {
            return Ok(decision);
        }
        if self.is_beta {
            let groups = spec.remove("groups");
            spec.set_or_remove("group", groups);
        }
        let api_version = if self.is_beta {
            "authorization.k8s.io/v1beta1"
        } else {
            "authorization.k8s.io/v1"
        };
        let review = value!({
            "apiVersion": api_version,
            "kind": "SubjectAccessReview",
            "metadata": {},
            "spec": spec,
            "status": {"allowed": false},
        });
        let status = self
            .remote
            .review(&review, &STATUS, self.timeout)
            .await
            .map_err(|error| format!("the authorization webhook failed: {error}"))?;
        let (allowed, denied) = (status["allowed"].is_true(), status["denied"].is_true());
        let error =
            (allowed && denied).then(|| "the authorization webhook both allowed and denied".into());
        let decision = Decision {
            allowed: allowed && !denied,
            denied,
            reason: status["reason"].text().into(),
            error,
        };
        self.decisions.put(
            key,
            decision.clone(),
            if decision.allowed {
                self.allowed_ttl
            } else {
                self.refused_ttl
            },
        );
        Ok(decision)
    }
}

fn conditions(list: &[Value], at: &str) -> Result<Vec<Program>, String> {
    if list.len() > MAX_CONDITIONS {
        return Err(format!(
            "{at}.matchConditions may have at most {MAX_CONDITIONS} entries"
        ));
    }
    let env = Env::access_review();
    let compile = |(n, condition): (usize, &Value)| {
        let at = format!("{at}.matchConditions[{n}]");
        check_fields(condition, &at, &["expression"])?;
        env.compile(condition["expression"].text(), Expect::Bool)
            .map_err(|error| format!("{at}.expression: {error}"))
    };
    list.iter().enumerate().map(compile).collect()
}

/// Expressions see an empty field as empty, where JSON leaves it out.
fn with_zero_values(mut spec: Value) -> Value {
    let fill = |object: &mut Value, zeros: Value| {
        let given = std::mem::replace(object, zeros);
        object.fields_mut().extend(
            given
                .fields()
                .iter()
                .map(|(key, field)| (key, field.clone())),
        );
    };
    if let Some(attributes) = spec.get_mut("resourceAttributes") {
        fill(
            attributes,
            value!({
                "verb": "",
                "group": "",
                "version": "",
                "resource": "",
                "subresource": "",
                "namespace": "",
                "name": "",
            }),
        );
    }
    if let Some(attributes) = spec.get_mut("nonResourceAttributes") {
        fill(attributes, value!({"verb": "", "path": ""}));
    }
    fill(
        &mut spec,
        value!({"user": "", "uid": "", "groups": [], "extra": {}}),
    );
    spec
}
