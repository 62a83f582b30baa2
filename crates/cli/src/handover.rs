//! The way from `pintle up` to kube-apiserver, once the objects are in etcd.

use std::path::Path;

use pintle_local::pki::YEAR;
use pintle_server::Options;

use crate::Outcome;
use crate::arguments::Arguments;
use crate::files::{shell_word, write_private};
use crate::folder::Folder;
use crate::keys::{self, Keys};
use crate::settings::Settings;

/// What the names of the flags start with that kube-apiserver lacks, or that name the old store.
const OWN_FLAGS: [&str; 12] = [
    "backup-",
    "changes-",
    "config",
    "data-dir",
    "emulated-version",
    "housekeeping",
    "in-memory",
    "quota-backend-bytes",
    "root-ca-file",
    "simulate",
    "tls-san",
    "to",
];

/// Writes the files that kube-apiserver needs and the folder lacks, and returns its command line.
pub(crate) fn instructions(folder: &Folder, typed: &Settings) -> Outcome<String> {
    if !folder.has_keys() {
        return Ok("kube-apiserver can now serve it, with pintle's flags and --etcd-servers in place of --data-dir.\n".into());
    }
    let file = Settings::read_file::<Arguments>(&folder.settings())?.unwrap_or_default();
    let given = crate::defaults::defaults()?
        .under(file)
        .under(folder.last_start()?)
        .under(typed.clone());
    let (options, keys) = (given.to_options::<Options>()?, Keys::load(folder)?);
    let path = |name: &str| folder.pki().join(name).display().to_string();

    // kube-apiserver signs with this form of private key, but does not read its public half from it.
    let public = keys::public_halves(&keys.cluster.signing_key)?.concat();
    write_private(Path::new(&path("sa.pub")), &public)?;
    keys.save(folder)?;
    let mut implied = Settings::default()
        .with("client-ca-file", path(keys::AUTHORITY))
        .with(
            "requestheader-client-ca-file",
            path(keys::FRONT_PROXY_AUTHORITY),
        )
        .with("service-account-key-file", path("sa.pub"))
        .with("service-account-signing-key-file", path(keys::SIGNING_KEY));
    let (authority, front_proxy) = (
        Some(&keys.cluster.authority),
        keys.cluster.front_proxy.as_ref(),
    );
    let pairs = [
        (
            "kube-apiserver",
            authority,
            pintle_local::serving(&options)?,
            ["tls-cert-file", "tls-private-key-file"],
        ),
        (
            "kubelet-client",
            authority,
            pintle_local::kubelet_client(),
            ["kubelet-client-certificate", "kubelet-client-key"],
        ),
        (
            "front-proxy-client",
            front_proxy,
            pintle_local::front_proxy_client(),
            ["proxy-client-cert-file", "proxy-client-key-file"],
        ),
    ];
    for (name, authority, holder, flags) in pairs {
        let pair = authority
            .ok_or("an authority is missing")?
            .issue(&holder, YEAR)?;
        for ((ending, text), flag) in [("crt", pair.certificate), ("key", pair.key)]
            .into_iter()
            .zip(flags)
        {
            let file = path(&format!("{name}.{ending}"));
            write_private(Path::new(&file), &text)?;
            implied = implied.with(flag, file);
        }
    }
    let serving = &options.serving;
    if let Some(address) = serving
        .advertise_address
        .or(serving.bind_address)
        .filter(|address| address.is_loopback())
    {
        // It publishes no loopback address as the endpoint of its Service.
        implied = implied
            .with("advertise-address", address)
            .with("endpoint-reconciler-type", "none");
    }
    let is_own = |name: &str| {
        OWN_FLAGS
            .iter()
            .any(|own| name == *own || (own.ends_with('-') && name.starts_with(own)))
    };
    let words = implied.under(given).keeping(|name| !is_own(name)).words();
    let line: String = words
        .iter()
        .map(|word| format!(" \\\n  {}", shell_word(Path::new(word))))
        .collect();
    Ok(format!(
        "\nkube-apiserver of the release that pintle served takes over with this command line. Kubeconfigs and\n\
         tokens stay valid. Run kube-controller-manager beside it, in place of pintle's housekeeping.\n\
         The certificates that were just made for it last a year.\n\n\
         kube-apiserver{line}\n"
    ))
}
