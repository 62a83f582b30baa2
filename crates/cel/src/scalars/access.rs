//! Questions for the authorizer, and its answers.

use pintle_value::{Str, Value};

/// A question for the authorizer. Unset parts are empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AccessCheck {
    /// The namespace and name of the service account to ask about, in place of the request's user.
    pub service_account: Option<(Str, Str)>,
    /// What is to be done.
    pub verb: Str,
    /// The URL path, if the question is not about a resource.
    pub path: Option<Str>,
    /// The resource's API group.
    pub group: Str,
    /// The resource.
    pub resource: Str,
    /// The subresource.
    pub subresource: Str,
    /// The namespace.
    pub namespace: Str,
    /// The object's name.
    pub name: Str,
    /// A field selector.
    pub field_selector: Str,
    /// A label selector.
    pub label_selector: Str,
}

/// The authorizer's answer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AccessAnswer {
    /// Whether access is granted.
    pub allowed: bool,
    /// The authorizer's explanation.
    pub reason: String,
    /// What went wrong in asking, if anything did.
    pub error: Option<String>,
}

impl AccessCheck {
    /// A question about what an AdmissionRequest is about.
    pub(crate) fn about_request(request: &Value) -> Self {
        Self {
            group: request["requestResource"]["group"].text().into(),
            resource: request["requestResource"]["resource"].text().into(),
            subresource: request["subResource"].text().into(),
            namespace: request["namespace"].text().into(),
            name: request["name"].text().into(),
            ..Self::default()
        }
    }
}
