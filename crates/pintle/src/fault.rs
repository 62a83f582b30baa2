//! Failures to inject.

use std::time::Duration;

use pintle_value::{Value, value};

/// A failure, and the requests that it befalls: by default the next one that it could.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use pintle::{Fault, TestServer};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = TestServer::start().await?;
/// server.inject(Fault::internal_error().verb("list").resource("configmaps")).await?;
/// let maps = kube::Api::<ConfigMap>::default_namespaced(server.client());
/// assert!(maps.list(&Default::default()).await.is_err());
/// assert!(maps.list(&Default::default()).await.is_ok());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault(pub(crate) Value);

impl Fault {
    fn of(name: &str) -> Fault {
        Fault(value!({"fault": name}))
    }

    fn with(mut self, field: &str, value: impl Into<Value>) -> Fault {
        self.0.set(field, value);
        self
    }

    /// A 409, as for an outdated resourceVersion. Without a verb it befalls an update, a patch or a delete.
    pub fn conflict() -> Fault {
        Fault::of("conflict")
    }

    /// A 429, with `Retry-After: 1`.
    pub fn too_many_requests() -> Fault {
        Fault::of("too-many-requests")
    }

    /// A 500.
    pub fn internal_error() -> Fault {
        Fault::of("internal-error")
    }

    /// The request waits, and is then served, unless its deadline has passed.
    pub fn delay(delay: Duration) -> Fault {
        Fault::of("delay").with("delay", format!("{}ns", delay.as_nanos()))
    }

    /// A write is carried out, and answered with a 504.
    pub fn timeout_after_write() -> Fault {
        Fault::of("timeout-after-write")
    }

    /// The watches that are open end with a 410 at once. Only [`Fault::resource`] can narrow it.
    pub fn expire_watches() -> Fault {
        Fault::of("expire-watches")
    }

    /// Only requests with this verb, such as `update`, or another that is given.
    pub fn verb(mut self, verb: &str) -> Fault {
        self.0.at("verbs").items_mut().push(verb.into());
        self
    }

    /// Only requests for `pods`, `deployments.apps` or `pods/status`, say.
    pub fn resource(self, resource: &str) -> Fault {
        self.with("resource", resource)
    }

    /// Only requests in this namespace.
    pub fn namespace(self, namespace: &str) -> Fault {
        self.with("namespace", namespace)
    }

    /// Only requests whose URL names this object, which a create's does not.
    pub fn name(self, name: &str) -> Fault {
        self.with("name", name)
    }

    /// Only this user's requests, as those of [`TestServer::client_as`](crate::TestServer::client_as).
    pub fn user(self, user: &str) -> Fault {
        self.with("user", user)
    }

    /// This many requests, not one.
    pub fn times(self, count: u32) -> Fault {
        self.with("times", count)
    }

    /// Lets this many pass first.
    pub fn skip(self, count: u32) -> Fault {
        self.with("skip", count)
    }
}
