//! The two ConfigMaps in kube-system that tell others how this server authenticates.

use std::sync::Arc;
use std::time::Duration;

use pintle_auth::Auth;
use pintle_value::time::Time;
use pintle_value::{Status, Value, value};

use crate::fixtures::{Fixture, Upkeep};
use crate::setup::Setup;

/// How soon a changed authority file reaches aggregated servers.
const FILE_CHECK: Duration = Duration::from_secs(60);

pub(super) async fn install(setup: &mut Setup, auth: Arc<Auth>) -> Result<(), Status> {
    let table = setup.registry().table("", "configmaps")?;
    let named = |name: &str| value!({"metadata": {"namespace": "kube-system", "name": name}});
    let settings = named("extension-apiserver-authentication");
    let publish = move |map: &mut Value, _: &Value| {
        let data = auth.authenticator.published_settings(&map["data"]);
        map.set_or_remove("data", data);
    };
    setup
        .keep(
            Fixture::new(&table, settings, Upkeep::WatchedAndEvery(FILE_CHECK)).mended_by(publish),
        )
        .await?;

    // The controller manager removes unused legacy tokens only once their use has been recorded for long enough.
    let today = || value!({"since": &Time::now().to_rfc3339()[..10]});
    let mut tracking = named("kube-apiserver-legacy-service-account-token-tracking");
    tracking.set("data", today());
    let date = move |map: &mut Value, _: &Value| {
        if Time::parse(&format!("{}T00:00:00Z", map["data"]["since"].text())).is_err() {
            map.set("data", today());
        }
    };
    setup
        .keep(Fixture::new(&table, tracking, Upkeep::Watched).mended_by(date))
        .await
}
