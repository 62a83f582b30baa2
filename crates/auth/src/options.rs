//! The flags of authentication and authorization.

use std::path::PathBuf;
use std::time::Duration;

use pintle_flags::{Repeated, flag_groups, flags};

flag_groups! {
    /// Who may come in, and what they may do.
    pub struct AuthOptions {
        /// Certificates, tokens, the front proxy and anonymous access.
        authentication: AuthenticationOptions,
        /// The tokens that this server issues.
        service_accounts: ServiceAccountOptions,
        /// One OpenID Connect issuer.
        oidc: OidcOptions,
        /// The authorizers.
        authorization: AuthorizationOptions,
    }
}

flags! {
    /// Certificates, tokens, the front proxy and anonymous access.
    pub struct AuthenticationOptions in "Authentication" {
        /// Treat requests without credentials as system:anonymous. On by default, except with the AlwaysAllow authorizer.
        anonymous_auth: Option<bool> = "",
        /// Authorities for client certificates. A certificate's common name is the user, and its organizations are the groups.
        client_ca_file: Option<PathBuf> = "",
        /// A CSV file of bearer tokens: token, user, uid and, optionally, quoted groups.
        token_auth_file: Option<PathBuf> = "",
        /// Accept the tokens in kube-system's Secrets of type bootstrap.kubernetes.io/token.
        enable_bootstrap_token_auth: bool = "",
        /// An AuthenticationConfiguration file, with JWT issuers and anonymous paths. Its issuers are reloaded when it changes.
        authentication_config: Option<PathBuf> = "",
        /// A kubeconfig for a webhook that is asked about tokens that nothing else knows.
        authentication_token_webhook_config_file: Option<PathBuf> = "",
        /// The version of TokenReview to send to the webhook: v1 or v1beta1.
        authentication_token_webhook_version: String = "v1beta1",
        /// How long the webhook's answers are kept.
        authentication_token_webhook_cache_ttl: Duration = "2m",
        /// Authorities for the certificates of front proxies, whose headers then name the user.
        requestheader_client_ca_file: Option<PathBuf> = "",
        /// The common names that a front proxy may have; empty allows any.
        requestheader_allowed_names: Vec<String> = "",
        /// The headers in which a front proxy names the user.
        requestheader_username_headers: Vec<String> = "",
        /// The headers in which it gives the uid.
        requestheader_uid_headers: Vec<String> = "",
        /// The headers in which it gives the groups.
        requestheader_group_headers: Vec<String> = "",
        /// The prefixes of the headers in which it gives extra attributes.
        requestheader_extra_headers_prefix: Vec<String> = "",
    }
}

flags! {
    /// The tokens that this server issues.
    pub struct ServiceAccountOptions in "Service accounts" {
        /// The issuer in new tokens. If it is given more than once, the later ones are accepted too.
        service_account_issuer: Repeated<String> = "",
        /// The private key that signs new tokens: RSA, P-256, P-384 or P-521.
        service_account_signing_key_file: Option<PathBuf> = "",
        /// The Unix socket of an external signer, which holds the keys in place of the two key flags. A leading @ is the abstract namespace.
        service_account_signing_endpoint: Option<PathBuf> = "",
        /// A PEM file of keys or certificates that verify tokens. It may be given more than once.
        service_account_key_file: Repeated<PathBuf> = "",
        /// The audiences that this server answers to; by default, the issuers.
        api_audiences: Vec<String> = "",
        /// Where the discovery document says that the keys are; by default, on this server.
        service_account_jwks_uri: String = "",
        /// The longest life that a new token may ask for; 0 sets no limit. It does not shorten the extended tokens of pods.
        service_account_max_token_expiration: Duration = "0s",
        /// Let the tokens that pods get by default live for a year, while telling kubelets to renew them hourly.
        service_account_extend_token_expiration: bool = "true",
        /// Accept a token from a Secret only while the Secret and its account exist.
        service_account_lookup: bool = "true",
    }
}

flags! {
    /// One OpenID Connect issuer. For more, or for expressions, use --authentication-config.
    pub struct OidcOptions in "OpenID Connect" {
        /// The issuer's https URL.
        oidc_issuer_url: String = "",
        /// The audience that tokens must have.
        oidc_client_id: String = "",
        /// Authorities for the issuer's certificate; by default, the system's.
        oidc_ca_file: Option<PathBuf> = "",
        /// The claim that holds the user's name.
        oidc_username_claim: String = "sub",
        /// What to put before user names; `-` for nothing. By default it is the issuer and `#`, except for e-mail addresses.
        oidc_username_prefix: String = "",
        /// The claim that holds the groups.
        oidc_groups_claim: String = "",
        /// What to put before group names.
        oidc_groups_prefix: String = "",
        /// A claim that tokens must have, as `name=value`. It may be given more than once.
        oidc_required_claim: Repeated<String> = "",
        /// The signature algorithms to accept.
        oidc_signing_algs: Vec<String> = "RS256",
    }
}

flags! {
    /// The authorizers.
    pub struct AuthorizationOptions in "Authorization" {
        /// The authorizers to ask, in order: Node, RBAC, Webhook, ABAC, AlwaysAllow or AlwaysDeny. Without this or --authorization-config, they are Node,RBAC.
        authorization_mode: Vec<String> = "",
        /// An AuthorizationConfiguration file, in place of the other flags. It is reloaded when it changes.
        authorization_config: Option<PathBuf> = "",
        /// The ABAC policy, one JSON object on each line.
        authorization_policy_file: Option<PathBuf> = "",
        /// A kubeconfig for the authorization webhook.
        authorization_webhook_config_file: Option<PathBuf> = "",
        /// The version of SubjectAccessReview to send to the webhook: v1 or v1beta1.
        authorization_webhook_version: String = "v1beta1",
        /// How long the webhook's permissions are kept.
        authorization_webhook_cache_authorized_ttl: Duration = "5m",
        /// How long its other answers are kept.
        authorization_webhook_cache_unauthorized_ttl: Duration = "30s",
    }
}
