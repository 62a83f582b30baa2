//! The flags that `pintle up` starts from.

use std::path::Path;

use pintle_local::default_flags;

use crate::Outcome;
use crate::arguments::Arguments;
use crate::settings::Settings;

/// The defaults that kubelets and extension servers need, and a test's server does not.
const FOR_MACHINES: [&str; 5] = [
    "--enable-bootstrap-token-auth",
    // A joining machine's host name need not resolve here.
    "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
];

pub(crate) fn defaults() -> Outcome<Settings> {
    let flags = [default_flags(), FOR_MACHINES.map(String::from).into()].concat();
    Ok(Settings::read::<Arguments>(&flags, Path::new("."))?.0)
}
