//! The server as its users meet it: through the `kube` crate, and as a program.

mod bad_input;
#[cfg(unix)]
mod etcd;
mod extensions;
mod housekeeping;
mod library;
mod objects;
#[cfg(unix)]
mod program;
mod subresources;
mod support;
mod watches;
