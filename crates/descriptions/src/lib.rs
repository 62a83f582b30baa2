//! The descriptions of the built-in types and their fields, which `kubectl explain` shows.
//!
//! They are Kubernetes' own, taken from `k8s-openapi` at build time, and stay deflated until they are needed.

use std::collections::HashMap;
use std::io::Read;

use flate2::read::DeflateDecoder;

/// Pairs of `type/field` and text, each part ending in a zero byte.
static DEFLATED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptions.deflate"));

/// All descriptions, inflated. They take most of a megabyte, so drop them when done.
pub struct Descriptions(HashMap<Box<str>, Box<str>>);

impl Descriptions {
    /// Inflates them.
    pub fn load() -> Self {
        let mut text = String::new();
        // The bytes come from this crate's own build, and a description is nothing to fail over.
        let _ = DeflateDecoder::new(DEFLATED).read_to_string(&mut text);
        let mut parts = text.split('\0');
        Self(std::iter::from_fn(|| Some((parts.next()?.into(), parts.next()?.into()))).collect())
    }

    /// The description of a field of a type such as `io.k8s.api.core.v1.Pod`, or of the type itself for `""`.
    pub fn get(&self, type_name: &str, field: &str) -> Option<&str> {
        let of = |type_name: &str| self.0.get(format!("{type_name}/{field}").as_str());
        // A beta type that has become stable is described only as that.
        let betas = [".v1beta1.", ".v1beta2.", ".v1beta3."].into_iter();
        let stable = || {
            betas
                .map(|beta| type_name.replace(beta, ".v1."))
                .find_map(|name| of(&name))
        };
        of(type_name).or_else(stable).map(AsRef::as_ref)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn types_and_fields_are_described() {
        let descriptions = super::Descriptions::load();
        assert!(
            descriptions
                .get("io.k8s.api.core.v1.Pod", "")
                .unwrap()
                .contains("containers")
        );
        assert!(
            descriptions
                .get("io.k8s.api.apps.v1.DeploymentSpec", "replicas")
                .unwrap()
                .contains("pods")
        );
        assert_eq!(descriptions.get("io.k8s.api.core.v1.Pod", "colour"), None);
    }
}
