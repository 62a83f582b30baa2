//! Finds a path from a certificate to a trusted one. As in Go, a root is held to the same rules
//! as an intermediate, and a leaf may be of version 1, an authority, or itself a root.

use jiff::Timestamp;

use super::certificate::Certificate;
use super::{constraints, policies};
use crate::keys::{Hash, Scheme};

/// These bound the work that a stranger can cause.
const MAX_PRESENTED: usize = 10;
const MAX_SIGNATURES: usize = 40;

const ANY_USAGE: &[u8] = b"\x55\x1d\x25\x00";
const UNKNOWN_AUTHORITY: &str = "x509: certificate signed by unknown authority";

/// What a certificate is presented for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// A client proves who it is.
    Client,
    /// A server proves who it is.
    Server,
}

impl Usage {
    pub(super) fn oid(self) -> &'static [u8] {
        match self {
            Self::Server => b"\x2b\x06\x01\x05\x05\x07\x03\x01",
            Self::Client => b"\x2b\x06\x01\x05\x05\x07\x03\x02",
        }
    }
}

/// Checks that the first of `presented` leads, through any of the others, to one of `roots`, and
/// that the path is good for `usage` at the second `now`. It does not check a server's name.
pub fn verify_chain(
    presented: &[Certificate],
    roots: &[Certificate],
    usage: Usage,
    now: i64,
) -> Result<(), String> {
    let (leaf, intermediates) = presented
        .split_first()
        .ok_or("x509: no certificate was presented")?;
    if presented.len() > MAX_PRESENTED {
        return Err(format!(
            "x509: the chain is longer than {MAX_PRESENTED} certificates"
        ));
    }
    let mut search = Search {
        roots,
        intermediates,
        usage,
        now,
        signatures_left: MAX_SIGNATURES,
    };
    search.check_alone(leaf)?;
    if roots.contains(leaf) {
        return Ok(());
    }
    search.extend(&[leaf])
}

struct Search<'a> {
    roots: &'a [Certificate],
    intermediates: &'a [Certificate],
    usage: Usage,
    now: i64,
    signatures_left: usize,
}

impl<'a> Search<'a> {
    /// Tries each issuer of the path's last certificate. The error is the first that says more
    /// than that no issuer is known.
    fn extend(&mut self, path: &[&'a Certificate]) -> Result<(), String> {
        let child = path[path.len() - 1];
        let roots = self.roots.iter().map(|root| (root, true));
        let intermediates = self.intermediates.iter().map(|other| (other, false));
        let mut refusal = String::from(UNKNOWN_AUTHORITY);
        for (parent, is_root) in roots.chain(intermediates) {
            let is_repeat = |used: &&Certificate| {
                (&used.subject, &used.key, used.names())
                    == (&parent.subject, &parent.key, parent.names())
            };
            if parent.subject != child.issuer || path.iter().any(is_repeat) {
                continue;
            }
            self.signatures_left = (self.signatures_left.checked_sub(1))
                .ok_or("x509: too many signatures to check in the chain")?;
            let longer = [path, &[parent]].concat();
            let outcome = self
                .check_issuer(parent, is_root, path)
                .and_then(|()| match is_root {
                    true if policies::agree(&longer) => Ok(()),
                    true => Err("x509: no valid chains built: the policies do not agree".into()),
                    false => self.extend(&longer),
                });
            match outcome {
                Ok(()) => return Ok(()),
                Err(why) if refusal == UNKNOWN_AUTHORITY => refusal = why,
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    fn check_issuer(
        &self,
        parent: &Certificate,
        is_root: bool,
        below: &[&Certificate],
    ) -> Result<(), String> {
        let (signed, own) = (&below[below.len() - 1].signed, &parent.extensions);
        let doubt = |why: &str| Err(format!("{UNKNOWN_AUTHORITY} ({why})"));
        if matches!(
            signed.scheme(),
            None | Some(Scheme::Pkcs1(Hash::Sha1) | Scheme::Ecdsa(Hash::Sha1))
        ) {
            return doubt("its signature algorithm is insecure or unknown");
        }
        if !parent.key.as_ref().is_some_and(|key| signed.is_by(key)) {
            return Err(UNKNOWN_AUTHORITY.into());
        }
        let is_authority = parent.is_authority() || (is_root && !parent.is_version_3);
        if !is_authority || own.may_not_sign_certificates {
            return doubt("its issuer may not sign certificates");
        }
        self.check_alone(parent)?;
        if own
            .max_intermediates
            .is_some_and(|limit| below.len() - 1 > limit)
        {
            return Err("x509: too many intermediates for path length constraint".into());
        }
        below
            .iter()
            .try_for_each(|issued| constraints::check(own, issued.names()))
    }

    /// What can be told of a certificate without its issuer.
    fn check_alone(&self, certificate: &Certificate) -> Result<(), String> {
        let own = &certificate.extensions;
        if own.has_unhandled {
            return Err("x509: unhandled critical extension".into());
        }
        let nearest = self
            .now
            .min(certificate.not_after)
            .max(certificate.not_before);
        if nearest != self.now || self.now > certificate.not_after {
            let shown = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
            let side = if self.now < nearest {
                "before"
            } else {
                "after"
            };
            return Err(format!(
                "x509: certificate has expired or is not yet valid: current time {} is {side} {}",
                shown(self.now),
                shown(nearest)
            ));
        }
        let serves = |usage: &Vec<u8>| usage == ANY_USAGE || usage == self.usage.oid();
        if !own.extended_usages.is_empty() && !own.extended_usages.iter().any(serves) {
            return Err("x509: certificate specifies an incompatible key usage".into());
        }
        Ok(())
    }
}
