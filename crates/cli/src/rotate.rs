//! `pintle rotate`: replaces the keys of `pintle up`, in steps between which old and new both work.
//!
//! `ca.crt` holds every trusted authority, and `ca.key` says which of them signs. Each step changes
//! what a start would use by one replacement of a file, so it can be interrupted and run again.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::pem;
use pintle_crypto::x509::Certificate;
use pintle_flags::flags;
use pintle_local::ClusterKeys;
use pintle_local::pki::{Authority, Pair};
use pintle_value::time::Time;

use crate::files::{read_if_present, write_private};
use crate::folder::Folder;
use crate::keys::{self, Keys};
use crate::settings::Settings;
use crate::{Outcome, help, print};

flags! {
    pub(crate) struct RotateOptions in "Rotation" {
        /// The data directory of `pintle up`.
        data_dir: Option<PathBuf> = "",
    }
}

struct Rotation {
    pki: PathBuf,
    keys: ClusterKeys,
    /// An authority that is trusted, and does not sign yet.
    next: Option<Authority>,
    /// Those that are trusted, and sign no more.
    earlier: Vec<Certificate>,
}

pub(crate) fn run(words: &[String]) -> Outcome {
    let (typed, operands) = Settings::read::<RotateOptions>(words, Path::new("."))?;
    let step = match Vec::from_iter(operands.iter().map(String::as_str))[..] {
        ["status"] => Rotation::status,
        ["authority", "prepare"] => Rotation::prepare_authority,
        ["authority", "switch"] => Rotation::switch_authority,
        ["authority", "finish"] => Rotation::finish_authority,
        ["signing-key", "switch"] => Rotation::switch_signing_key,
        ["signing-key", "finish"] => Rotation::finish_signing_key,
        _ => return Err(help::usage("rotate").into()),
    };
    let folder = Folder::named(&typed).map_or_else(Folder::usual, Ok)?;
    if operands[0] == "signing-key"
        && folder
            .last_start()?
            .path("service-account-signing-key-file")
            .is_some()
    {
        return Err("this server signs with --service-account-signing-key-file, and not with a key of pintle's".into());
    }
    print(&step(&Rotation::read(&folder)?)?)
}

impl Rotation {
    fn read(folder: &Folder) -> Outcome<Rotation> {
        let (pki, keys) = (folder.pki(), Keys::existing(folder)?);
        let bundle = &keys.authority.pair.certificate;
        // A key without its certificate was left by a first step that did not end.
        let next = read_if_present(&pki.join(keys::NEXT_AUTHORITY_KEY))?;
        let next = next.and_then(|key| {
            Authority::from_pair(Pair {
                certificate: bundle.clone(),
                key,
            })
            .ok()
        });
        let next = next.filter(|next| next.pair.key != keys.authority.pair.key);
        let mut earlier = Certificate::from_pem(bundle.as_bytes())?;
        earlier.retain(|it| {
            !next
                .iter()
                .chain([&keys.authority])
                .any(|other| other.signer().certificate() == it)
        });
        Ok(Rotation {
            pki,
            keys,
            next,
            earlier,
        })
    }

    fn status(&self) -> Outcome<String> {
        let own = [(self.keys.authority.signer().certificate(), "signs")];
        let next = self.next.iter().map(|next| {
            (
                next.signer().certificate(),
                "is trusted, and signs after `authority switch`",
            )
        });
        let earlier = self
            .earlier
            .iter()
            .map(|it| (it, "is trusted until `authority finish`"));
        let front_proxy = self
            .keys
            .front_proxy
            .iter()
            .map(|it| (it.signer().certificate(), "is renewed by a start"));
        let mut text = String::new();
        for (certificate, role) in own
            .into_iter()
            .chain(next)
            .chain(earlier)
            .chain(front_proxy)
        {
            let end = Time::from_unix(certificate.not_after, 0).to_rfc3339();
            writeln!(
                text,
                "The authority {} {role}. It ends on {}.",
                certificate.subject.common_name(),
                &end[..10]
            )?;
        }
        let earlier_keys = keys::public_halves(&self.keys.signing_key)?.len() - 1;
        writeln!(
            text,
            "Earlier signing keys whose tokens are accepted: {earlier_keys}."
        )?;
        Ok(text + "For encryption keys, see `pintle objects list secrets/`.\n")
    }

    fn prepare_authority(&self) -> Outcome<String> {
        if self.next.is_some() {
            return Err("a new authority is prepared already; the next step is `pintle rotate authority switch`".into());
        }
        let next = self.keys.authority.successor()?.pair;
        write_private(&self.pki.join(keys::NEXT_AUTHORITY_KEY), &next.key)?;
        let bundle = format!(
            "{}\n{}",
            self.keys.authority.pair.certificate.trim_end(),
            next.certificate
        );
        write_private(&self.pki.join(keys::AUTHORITY), &bundle)?;
        Ok("A new authority is trusted beside the old one. Restart the server, and give every client and kubelet the\n\
            new pki/ca.crt, or a new kubeconfig. Then run `pintle rotate authority switch`.\n".into())
    }

    fn switch_authority(&self) -> Outcome<String> {
        let next = self.next.as_ref().ok_or(
            "no authority is prepared; the first step is `pintle rotate authority prepare`",
        )?;
        write_private(&self.pki.join(keys::AUTHORITY_KEY), &next.pair.key)?;
        std::fs::remove_file(self.pki.join(keys::NEXT_AUTHORITY_KEY))?;
        Ok("The new authority signs, and the old one's key is gone. Restart the server, and replace every client's and\n\
            kubelet's certificate. Then run `pintle rotate authority finish`.\n".into())
    }

    fn finish_authority(&self) -> Outcome<String> {
        if self.next.is_some() {
            return Err("the prepared authority does not sign yet; the next step is `pintle rotate authority switch`".into());
        } else if self.earlier.is_empty() {
            return Err("only one authority is trusted; the first step is `pintle rotate authority prepare`".into());
        }
        write_private(
            &self.pki.join(keys::AUTHORITY),
            &self.keys.authority.signer().certificate().to_pem(),
        )?;
        Ok("The old authority is no longer trusted. Restart the server. For extension servers to forget it too, then run:\n\n\
            kubectl --namespace kube-system delete configmap extension-apiserver-authentication\n".into())
    }

    fn switch_signing_key(&self) -> Outcome<String> {
        let earlier = keys::public_halves(&self.keys.signing_key)?.concat();
        write_private(
            &self.pki.join(keys::SIGNING_KEY),
            &(PrivateKey::generate_pem()? + &earlier),
        )?;
        Ok("A new key signs, and the old one's tokens are still accepted. Restart the server. Pods get new tokens within\n\
            an hour; replace those in Secrets and files. Then run `pintle rotate signing-key finish`.\n".into())
    }

    fn finish_signing_key(&self) -> Outcome<String> {
        if keys::public_halves(&self.keys.signing_key)?.len() == 1 {
            return Err("there is only one signing key; the first step is `pintle rotate signing-key switch`".into());
        }
        let private = pem::blocks_of_file(self.keys.signing_key.as_bytes())
            .filter(|block| block.label.ends_with("PRIVATE KEY"));
        let text: String = private
            .map(|block| pem::encode(&block.label, &block.der))
            .collect();
        write_private(&self.pki.join(keys::SIGNING_KEY), &text)?;
        Ok("The old key's tokens are refused once you restart the server.\n".into())
    }
}
