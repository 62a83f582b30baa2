//! Calls extension API servers, and this server's peers, on behalf of users.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pintle_net::{
    Body, CallError, CallStage, Client, ClientOptions, ConfigError, Egress, Endpoint, Identity,
    Reloaded, Reply, Roots, Trust,
};
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::Status;

use crate::options::{AggregationOptions, PeerOptions, identity};
use crate::pace::Pace;
use crate::relay::{Relayed, relay, retarget};

const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const OWN_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes the clients for extension servers.
pub struct Extensions {
    identity: Option<Reloaded<Identity>>,
    rejects_redirects: bool,
    features: Features,
    egress: Egress,
}

impl Extensions {
    /// Reads the front proxy's certificate. `own` stands in if no flag names one.
    pub fn new(
        options: &AggregationOptions,
        own: Option<Reloaded<Identity>>,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, ConfigError> {
        let identity = identity(
            &options.proxy_client_cert_file,
            &options.proxy_client_key_file,
            "--proxy-client-cert-file and --proxy-client-key-file",
        )?
        .or(own);
        Ok(Self {
            identity,
            rejects_redirects: options.aggregator_reject_forwarding_redirect,
            features,
            egress: egress.clone(),
        })
    }

    /// A client for one extension server.
    pub fn client(&self, trust: Trust) -> Extension {
        let client = Client::new(ClientOptions {
            trust,
            identity: self.identity.clone(),
            tunnel: self.egress.cluster.clone(),
            ..ClientOptions::default()
        });
        Extension {
            client,
            rejects_redirects: self.rejects_redirects,
            sends_uid: self.features.has(Gate::RemoteRequestHeaderUID),
            own: ("system:kube-aggregator", User::MASTERS),
        }
    }

    /// The client for this server's peers, if it is to call them.
    pub fn peer_client(&self, options: &PeerOptions) -> Result<Option<Extension>, ConfigError> {
        let Some(authorities) = &options.peer_ca_file else {
            return Ok(None);
        };
        let needed = "--peer-ca-file needs --proxy-client-cert-file and --proxy-client-key-file";
        let identity = self
            .identity
            .clone()
            .ok_or_else(|| ConfigError::new(needed))?;
        let client = Client::new(ClientOptions {
            trust: Trust::Roots(Roots::from_file(authorities)?),
            identity: Some(identity),
            tunnel: self.egress.control_plane.clone(),
            ..ClientOptions::default()
        });
        Ok(Some(Extension {
            client,
            rejects_redirects: false,
            sends_uid: true,
            own: (User::API_SERVER, User::AUTHENTICATED),
        }))
    }

    /// In the releases that judge availability without verifying a certificate, the client for
    /// that. Nothing that it reads may be used.
    pub fn unverified_prober(&self) -> Option<Extension> {
        (!self.features.has(Gate::VerifiedAvailability)).then(|| self.client(Trust::Anyone))
    }
}

/// A client for one extension server. Clones share their connections.
#[derive(Clone)]
pub struct Extension {
    client: Client,
    rejects_redirects: bool,
    sends_uid: bool,
    /// The name and the group under which the server asks for itself.
    own: (&'static str, &'static str),
}

impl Extension {
    /// Relays a user's request, naming the user in the front proxy's headers.
    pub async fn forward(
        &self,
        to: &Endpoint,
        user: &User,
        mut request: Request<Body>,
    ) -> Result<Relayed, Status> {
        let path = request
            .uri()
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default();
        retarget(&mut request, &path)?;
        let named = vouch_for(user, request.headers_mut());
        named.map_err(|_| {
            Status::internal(
                "the user's name, groups or extra values cannot be written in a header",
            )
        })?;
        if !self.sends_uid {
            request.headers_mut().remove("x-remote-uid");
        }
        let relayed = relay(&self.client, to, request, Pace::default())
            .await
            .map_err(|error| {
                Status::unavailable(format_args!("error trying to reach service: {error}"))
            })?;
        // A client would follow the redirect with its own credentials.
        if self.rejects_redirects
            && relayed.response.status().is_redirection()
            && relayed.response.headers().contains_key(LOCATION)
        {
            return Err(Status::new(
                502,
                "",
                "the extension server answered with a redirect, which is not passed on",
            ));
        }
        Ok(relayed)
    }

    /// Gets a document for the server's own use, such as discovery. Any status but success is an error.
    pub async fn get(&self, to: &Endpoint, path: &str, accept: &str) -> Result<Reply, CallError> {
        let unsendable = |error: http::Error| CallError::new(CallStage::Request, to, error);
        let mut request = Request::get(path)
            .header(ACCEPT, accept)
            .body(Bytes::new())
            .map_err(unsendable)?;
        vouch_for(&User::new(self.own.0, &[self.own.1]), request.headers_mut())
            .map_err(unsendable)?;
        match self.client.call(to, request, OWN_REQUEST_TIMEOUT).await? {
            reply if reply.status.is_success() => Ok(reply),
            reply => Err(CallError::new(
                CallStage::Reply,
                to,
                format_args!("{path} answered {}", reply.status),
            )),
        }
    }
}

fn vouch_for(user: &User, headers: &mut HeaderMap) -> Result<(), http::Error> {
    let mut add = |name: &str, value: &str| {
        headers.try_append(
            HeaderName::try_from(name)?,
            HeaderValue::from_bytes(value.as_bytes())?,
        )?;
        Ok::<_, http::Error>(())
    };
    add("x-remote-user", &user.name)?;
    if !user.uid.is_empty() {
        add("x-remote-uid", &user.uid)?;
    }
    user.groups
        .iter()
        .try_for_each(|group| add("x-remote-group", group))?;
    for (key, values) in &user.extra {
        let name = format!(
            "x-remote-extra-{}",
            utf8_percent_encode(key, ESCAPED_IN_NAMES)
        );
        values.iter().try_for_each(|value| add(&name, value))?;
    }
    Ok(())
}
