//! Stand-ins, for tests, for the programs that the server calls: webhooks, kubelets, proxies and
//! gRPC services. They listen on loopback or on a Unix socket, and panic when anything is amiss.

mod authority;
pub mod grpc;
mod messages;
mod peer;
mod tunnel;

pub use authority::{Authority, Pair};
pub use messages::{Answer, Question, answer, answer_json, read_json, streamed};
pub use peer::{Listen, Peer};
pub use tunnel::ConnectProxy;
