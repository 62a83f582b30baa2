//! The tokens that this server issues and accepts for service accounts.

mod claims;
mod issuer;
mod issuing;
mod keys;
mod legacy;
pub(crate) mod signer;
mod verifying;

pub use issuer::{IssuerDocuments, ServiceAccounts};
