//! The API's error reply.

use std::fmt::{self, Display};
use std::ops::{Deref, DerefMut};

use crate::{FieldErrors, Str, Value, value};

/// A resource's name apart from its version. It shows as `deployments.apps`, or `pods` in the core group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupResource<'a> {
    /// The API group, empty for the core group.
    pub group: &'a str,
    /// The plural name.
    pub resource: &'a str,
}

impl<'a> GroupResource<'a> {
    /// Pairs a group with a plural name.
    pub const fn new(group: &'a str, resource: &'a str) -> Self {
        GroupResource { group, resource }
    }
}

impl Display for GroupResource<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.resource)?;
        if self.group.is_empty() {
            Ok(())
        } else {
            write!(formatter, ".{}", self.group)
        }
    }
}

/// One of the reasons for a failure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cause {
    /// A name for programs, such as `FieldValueRequired`.
    pub reason: Str,
    /// A sentence for people.
    pub message: String,
    /// The path of the field at fault, if there is one.
    pub field: String,
}

/// What a status is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// The object's name.
    pub name: Str,
    /// Its API group.
    pub group: Str,
    /// Its resource or, in an `Invalid` status, its kind.
    pub kind: Str,
    /// Its uid.
    pub uid: Str,
    /// The separate faults.
    pub causes: Vec<Cause>,
    /// When to try again; zero if that would not help.
    pub retry_after_seconds: u32,
}

/// The fields of a [`Status`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatusBody {
    /// The HTTP status code.
    pub code: u16,
    /// A name for programs, such as `NotFound`.
    pub reason: Str,
    /// A sentence for people.
    pub message: String,
    /// What it is about.
    pub details: Option<Details>,
    /// With an expired list, the token that continues it inconsistently.
    pub continue_token: String,
}

/// A failed request, as the client is told of it. Every layer returns this one type.
#[derive(Clone, Debug, PartialEq)]
pub struct Status(Box<StatusBody>);

impl Status {
    /// A failure with any code and reason.
    #[cold]
    pub fn new(code: u16, reason: &str, message: impl Display) -> Status {
        Status(Box::new(StatusBody {
            code,
            reason: reason.into(),
            message: message.to_string(),
            ..Default::default()
        }))
    }

    /// 400.
    pub fn bad_request(message: impl Display) -> Status {
        Status::new(400, "BadRequest", message)
    }

    /// 401.
    pub fn unauthorized() -> Status {
        Status::new(401, "Unauthorized", "Unauthorized")
    }

    /// 403. `name` is empty for a request about a collection, and `resource` too for one about a path.
    pub fn forbidden(resource: GroupResource<'_>, name: &str, why: impl Display) -> Status {
        let message = match (resource.resource, name) {
            ("", _) => format!("forbidden: {why}"),
            (_, "") => format!("{resource} is forbidden: {why}"),
            _ => format!("{resource} {name:?} is forbidden: {why}"),
        };
        Status::new(403, "Forbidden", message).about(resource, name)
    }

    /// 404 for an object.
    pub fn not_found(resource: GroupResource<'_>, name: &str) -> Status {
        Status::new(
            404,
            "NotFound",
            format_args!("{resource} {name:?} not found"),
        )
        .about(resource, name)
    }

    /// 405.
    pub fn method_not_allowed(resource: GroupResource<'_>, action: &str) -> Status {
        let message = format_args!("{action} is not supported on resources of kind \"{resource}\"");
        Status::new(405, "MethodNotAllowed", message).about(resource, "")
    }

    /// 409 for a name that is taken.
    pub fn already_exists(resource: GroupResource<'_>, name: &str) -> Status {
        Status::new(
            409,
            "AlreadyExists",
            format_args!("{resource} {name:?} already exists"),
        )
        .about(resource, name)
    }

    /// 409 for a request that does not fit the object's present state.
    pub fn conflict(resource: GroupResource<'_>, name: &str, why: impl Display) -> Status {
        let message = format_args!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Status::new(409, "Conflict", message).about(resource, name)
    }

    /// 409 for a write based on an outdated resourceVersion.
    pub fn modified(resource: GroupResource<'_>, name: &str) -> Status {
        let why = "the object has been modified; please apply your changes to the latest version and try again";
        Status::conflict(resource, name, why)
    }

    /// 410 for a resourceVersion whose history is gone.
    pub fn expired(message: impl Display) -> Status {
        Status::new(410, "Expired", message)
    }

    /// 413.
    pub fn too_large(message: impl Display) -> Status {
        Status::new(
            413,
            "RequestEntityTooLarge",
            format_args!("Request entity too large: {message}"),
        )
    }

    /// 422, with a cause for each fault.
    pub fn invalid(group: &str, kind: &str, name: &str, errors: &FieldErrors) -> Status {
        let kind = GroupResource::new(group, kind);
        let mut status = Status::new(
            422,
            "Invalid",
            format_args!("{kind} {name:?} is invalid: {errors}"),
        )
        .about(kind, name);
        status.details_mut().causes = errors
            .iter()
            .map(|error| Cause {
                reason: error.kind.reason().into(),
                message: error.body(),
                field: error.path.to_string(),
            })
            .collect();
        status
    }

    /// 429.
    pub fn too_many_requests(message: impl Display, retry_after_seconds: u32) -> Status {
        Status::new(429, "TooManyRequests", message).retry_after(retry_after_seconds)
    }

    /// 500.
    pub fn internal(why: impl Display) -> Status {
        Status::new(
            500,
            "InternalError",
            format_args!("Internal error occurred: {why}"),
        )
        .with_cause("", "", why)
    }

    /// 503.
    pub fn unavailable(message: impl Display) -> Status {
        Status::new(503, "ServiceUnavailable", message)
    }

    /// 504.
    pub fn timeout(message: impl Display, retry_after_seconds: u32) -> Status {
        Status::new(504, "Timeout", format_args!("Timeout: {message}"))
            .retry_after(retry_after_seconds)
    }

    /// The details, added if there are none.
    pub fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    /// Names the object that this is about.
    pub fn about(mut self, resource: GroupResource<'_>, name: &str) -> Status {
        let details = self.details_mut();
        (details.group, details.kind, details.name) =
            (resource.group.into(), resource.resource.into(), name.into());
        self
    }

    /// Adds a cause.
    pub fn with_cause(mut self, reason: &str, field: &str, message: impl Display) -> Status {
        let cause = Cause {
            reason: reason.into(),
            message: message.to_string(),
            field: field.into(),
        };
        self.details_mut().causes.push(cause);
        self
    }

    /// Tells the client when to try again.
    pub fn retry_after(mut self, seconds: u32) -> Status {
        self.details_mut().retry_after_seconds = seconds;
        self
    }

    /// Whether the object does not exist.
    pub fn is_not_found(&self) -> bool {
        self.reason == "NotFound"
    }

    /// Whether another write came first.
    pub fn is_conflict(&self) -> bool {
        self.reason == "Conflict"
    }

    /// Whether the name is taken.
    pub fn is_already_exists(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    /// The `meta/v1` Status object. A code below 300 makes it a success.
    pub fn to_value(&self) -> Value {
        let outcome = if self.code < 300 {
            "Success"
        } else {
            "Failure"
        };
        let mut status =
            value!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": outcome});
        status
            .metadata_mut()
            .set_or_remove("continue", &self.continue_token);
        status.set_or_remove("message", &self.message);
        status.set_or_remove("reason", &self.reason);
        status.set_or_remove("code", self.code);
        if let Some(details) = &self.details {
            let causes = details.causes.iter().map(|cause| {
                without_zeros(value!({"reason": &cause.reason, "message": &cause.message, "field": &cause.field}))
            });
            let details = value!({
                "name": &details.name, "group": &details.group, "kind": &details.kind, "uid": &details.uid,
                "causes": causes.collect::<Value>(), "retryAfterSeconds": details.retry_after_seconds,
            });
            status.set("details", without_zeros(details));
        }
        status
    }

    /// Reads a Status object, as a webhook or another server sends it. A missing code stays zero.
    pub fn from_value(status: &Value) -> Status {
        let number = |value: &Value| value.as_i64().unwrap_or(0);
        let cause = |cause: &Value| Cause {
            reason: cause["reason"].text().into(),
            message: cause["message"].text().into(),
            field: cause["field"].text().into(),
        };
        let details = status
            .get("details")
            .filter(|details| !details.is_null())
            .map(|details| Details {
                name: details["name"].text().into(),
                group: details["group"].text().into(),
                kind: details["kind"].text().into(),
                uid: details["uid"].text().into(),
                causes: details["causes"].items().iter().map(cause).collect(),
                retry_after_seconds: number(&details["retryAfterSeconds"])
                    .try_into()
                    .unwrap_or(0),
            });
        let code = number(&status["code"]).try_into().unwrap_or(500);
        let mut status = Status::new(code, status["reason"].text(), status["message"].text());
        status.details = details;
        status
    }
}

fn without_zeros(mut object: Value) -> Value {
    object.fields_mut().retain(|_, value| !value.is_zero());
    object
}

impl Deref for Status {
    type Target = StatusBody;

    fn deref(&self) -> &StatusBody {
        &self.0
    }
}

impl DerefMut for Status {
    fn deref_mut(&mut self) -> &mut StatusBody {
        &mut self.0
    }
}

impl Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Status {}
