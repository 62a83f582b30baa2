//! RSA, ECDSA and Ed25519 keys, and their signatures.

mod private;
mod public;
mod verify;

pub use private::PrivateKey;
pub use public::{Curve, PublicKey};
pub use verify::{Hash, Scheme, Verifier};
