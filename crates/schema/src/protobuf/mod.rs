//! Protobuf for built-in types, byte for byte as kube-apiserver writes it.
//!
//! Written by hand because it is directed by a schema rather than by generated structs, and because
//! stored bytes go straight to JSON without a tree in between.

mod decode;
mod encode;
mod envelope;
mod parts;
mod repeats;
mod scan;
mod seams;
mod transcode;
pub mod wire;

pub use decode::{WrittenBy, decode, decode_field};
pub use encode::encode;
pub use envelope::{
    ENVELOPE_END, ENVELOPE_MESSAGE, Envelope, MAGIC, begin_envelope, decode_object, encode_object,
};
pub use parts::{Excerpt, Excerpts};
pub use seams::Seams;
pub use transcode::{Stamp, Transcoder};
