//! TLS for the listener and for calls.

mod bare_hello;
mod calling;
mod identity;
mod roots;
mod serving;
mod verifiers;

pub(crate) use calling::{Presents, client_config};
pub use identity::Identity;
pub use roots::{Roots, Trust};
pub use serving::{ServerTls, TlsOptions};
