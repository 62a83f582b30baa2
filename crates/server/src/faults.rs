//! Failures that a test asks for. They befall clients' requests, after authorization.

use std::time::Duration;

use http::header::USER_AGENT;
use parking_lot::Mutex;
use pintle_rest::reply::{self, Response};
use pintle_rest::{Call, Watches};
use pintle_value::time::parse_duration;
use pintle_value::{GroupResource, Status, Value, json, value};

/// Where a server in memory takes faults, lists them and forgets them.
pub const FAULTS_PATH: &str = "/debug/pintle/faults";
const MOST_RULES: usize = 100;
const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];
const READS: [&str; 3] = ["get", "list", "watch"];
const TEXTS: [&str; 7] = [
    "fault",
    "resource",
    "namespace",
    "name",
    "user",
    "userAgent",
    "delay",
];

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Conflict,
    TooManyRequests,
    InternalError,
    Delay(Duration),
    TimeoutAfterWrite,
}

struct Rule {
    fault: Fault,
    /// As it was given.
    spec: Value,
    verbs: Vec<&'static str>,
    /// How many requests have matched it.
    matched: i64,
    /// Which of those it befalls.
    range: std::ops::Range<i64>,
}

pub(crate) struct Faults {
    rules: Mutex<Vec<Rule>>,
    watches: Watches,
}

/// `pods`, `deployments.apps` or `pods/status`. Without a group it stands for any.
fn names(pattern: &str, resource: GroupResource<'_>, subresource: &str) -> bool {
    let (whole, part) = pattern.split_once('/').unwrap_or((pattern, ""));
    pattern.is_empty()
        || part == subresource && (whole == resource.resource || whole == resource.to_string())
}

impl Rule {
    fn read(spec: Value) -> Result<Rule, String> {
        let delay = || {
            let nanos = parse_duration(spec["delay"].text())
                .ok()
                .and_then(|nanos| u64::try_from(nanos).ok());
            nanos
                .map(Duration::from_nanos)
                .ok_or("delay must be a duration, such as 1.5s")
        };
        let (fault, usual): (_, &[_]) = match spec["fault"].text() {
            "conflict" => (Fault::Conflict, &WRITES[1..4]),
            "too-many-requests" => (Fault::TooManyRequests, &[]),
            "internal-error" => (Fault::InternalError, &[]),
            "delay" => (Fault::Delay(delay()?), &[]),
            "timeout-after-write" => (Fault::TimeoutAfterWrite, &WRITES),
            other => {
                return Err(format!(
                    "fault must be conflict, too-many-requests, internal-error, delay, timeout-after-write or expire-watches, not {other:?}"
                ));
            }
        };
        let known = |verb: &str| {
            WRITES
                .into_iter()
                .chain(READS)
                .find(|it| *it == verb)
                .ok_or_else(|| format!("{verb:?} is not a verb"))
        };
        let verbs = spec["verbs"]
            .texts()
            .map(known)
            .collect::<Result<Vec<_>, _>>()?;
        let (skip, times) = (
            spec["skip"].as_i64().unwrap_or(0),
            spec["times"].as_i64().unwrap_or(1),
        );
        let verbs = if verbs.is_empty() {
            usual.into()
        } else {
            verbs
        };
        Ok(Rule {
            fault,
            verbs,
            matched: 0,
            range: skip..skip.saturating_add(times),
            spec,
        })
    }

    fn matches(&self, call: &Call) -> bool {
        let (spec, info) = (&self.spec, &call.info);
        let agent = call
            .head
            .headers
            .get(USER_AGENT)
            .map_or(&[][..], |agent| agent.as_bytes());
        let is = |field: &str, found: &str| spec[field].is_zero() || spec[field] == found;
        (self.verbs.is_empty() || self.verbs.contains(&info.verb.as_str()))
            && names(
                spec["resource"].text(),
                info.group_resource(),
                &info.subresource,
            )
            && is("namespace", &info.namespace)
            && is("name", &info.name)
            && is("user", &call.user.name)
            && agent.starts_with(spec["userAgent"].text().as_bytes())
    }

    fn report(&self) -> Value {
        let mut report = self.spec.clone();
        report.set("fired", (self.matched - self.range.start).max(0));
        report
    }
}

/// A field that is misspelt or mistyped would make a fault befall other requests than were meant.
fn check_fields(spec: &Value) -> Result<(), String> {
    let fields = spec.as_object().ok_or("a fault must be a JSON object")?;
    for (name, value) in fields.iter() {
        let (is_valid, wanted) = match name {
            _ if spec["fault"] == "expire-watches" && !matches!(name, "fault" | "resource") => {
                return Err(format!(
                    "expire-watches takes only a resource, not {name:?}"
                ));
            }
            "verbs" => (
                value
                    .as_array()
                    .is_some_and(|all| all.iter().all(|it| it.as_str().is_some())),
                "a list of strings",
            ),
            "times" | "skip" => (
                value.as_i64().is_some_and(|count| count >= 0),
                "a whole number, and not negative",
            ),
            _ if TEXTS.contains(&name) => (value.as_str().is_some(), "a string"),
            _ => return Err(format!("unknown field {name:?}")),
        };
        if !is_valid {
            return Err(format!("{name} must be {wanted}"));
        }
    }
    Ok(())
}

impl Faults {
    pub fn new(watches: Watches) -> Faults {
        Faults {
            rules: Mutex::default(),
            watches,
        }
    }

    /// What befalls a request: the first rule that matches it, and is not used up, decides.
    pub fn draw(&self, call: &Call) -> Option<Fault> {
        let mut rules = self.rules.lock();
        let rule = rules
            .iter_mut()
            .find(|rule| rule.matched < rule.range.end && rule.matches(call))?;
        rule.matched += 1;
        (rule.matched > rule.range.start).then_some(rule.fault)
    }

    pub async fn serve(&self, call: &Call) -> Result<Response, Status> {
        match call.info.verb.as_str() {
            "get" => {}
            "post" => {
                let spec = json::parse(&call.body().await?).map_err(Status::bad_request)?;
                self.add(spec).map_err(Status::bad_request)?;
            }
            "delete" => self.rules.lock().clear(),
            _ => return Err(reply::no_such_method()),
        }
        let reports: Value = self.rules.lock().iter().map(Rule::report).collect();
        Ok(reply::bytes(
            call,
            "application/json",
            json::to_vec(&value!({"faults": reports})),
        ))
    }

    fn add(&self, spec: Value) -> Result<(), String> {
        check_fields(&spec)?;
        if spec["fault"] == "expire-watches" {
            self.watches
                .expire(|resource| names(spec["resource"].text(), resource, ""));
            return Ok(());
        }
        let (rule, mut rules) = (Rule::read(spec)?, self.rules.lock());
        if rules.len() >= MOST_RULES {
            return Err(format!(
                "a server holds at most {MOST_RULES} faults; DELETE clears them"
            ));
        }
        rules.push(rule);
        Ok(())
    }
}

impl Fault {
    /// The answers are those that the real causes would give.
    pub async fn befall<F: Future<Output = Result<Response, Status>>>(
        self,
        call: &Call,
        serve: impl FnOnce() -> F,
    ) -> Result<Response, Status> {
        match self {
            Fault::Conflict => Err(Status::modified(
                call.info.group_resource(),
                &call.info.name,
            )),
            Fault::TooManyRequests => Err(Status::too_many_requests(
                "Too many requests, please try again later.",
                1,
            )),
            Fault::InternalError => Err(Status::internal("a test has injected this fault")),
            Fault::Delay(delay) => {
                tokio::time::sleep(delay).await;
                serve().await
            }
            Fault::TimeoutAfterWrite => {
                serve().await?;
                Err(Status::timeout(
                    "request did not complete within the allotted timeout",
                    0,
                ))
            }
        }
    }
}
