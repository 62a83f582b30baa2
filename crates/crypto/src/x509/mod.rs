//! Certificates, signing requests and chains.

mod certificate;
mod chain;
mod constraints;
mod extensions;
mod host_names;
mod issuing;
mod name;
mod policies;
mod request;
mod signed;
#[cfg(test)]
mod tests;

pub use certificate::Certificate;
pub use chain::{Usage, verify_chain};
pub use extensions::AlternativeNames;
pub use issuing::{CertificateSigner, Holder};
pub use name::Name;
pub use request::SigningRequest;
