//! What extends the API: custom resources, OpenAPI, webhooks, extension servers, and the proxies to nodes and pods.

use std::sync::Arc;

use pintle_admission::Plugin;
use pintle_auth::Authorization;
use pintle_flags::flags;
use pintle_kinds::{Catalog, Resource};
use pintle_value::{Status, Value};

use crate::setup::Setup;
use crate::start::Foundation;

flags! {
    /// Extension servers and kubelets.
    pub struct ExtensionOptions in "Kubelets and extension servers" {
        /// The certificate that kubelets are shown.
        kubelet_client_certificate: String = "",
        /// Its key.
        kubelet_client_key: String = "",
        /// Which of a node's addresses to call.
        kubelet_preferred_address_types: String = "",
        /// The certificate that extension servers are shown.
        proxy_client_cert_file: String = "",
        /// Its key.
        proxy_client_key_file: String = "",
    }
}

/// The built-in rows that the catalog lacks.
pub(crate) fn rows(_catalog: &Catalog) -> Vec<Arc<Resource>> {
    Vec::new()
}

/// Makes one of the admission plugins that call out or evaluate CEL.
pub(crate) fn admission_plugin(
    _foundation: Foundation<'_>,
    _authorization: &Arc<Authorization>,
    _name: &str,
    _settings: &Value,
) -> Result<Option<Arc<dyn Plugin>>, String> {
    Ok(None)
}

pub(crate) async fn install(_setup: &mut Setup) -> Result<(), Status> {
    Ok(())
}
