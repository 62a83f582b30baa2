//! Schemas, and the JSON and protobuf codecs that they direct.
//!
//! One [`Schema`] type describes built-in types, as statics, and custom ones, made at run time.
//!
//! A built-in object's tree is kept in *normal form*: exactly the JSON that kube-apiserver writes
//! for it. Zero `omitempty` fields are absent, other zero fields are present (`resources: {}`,
//! `lastProbeTime: null`), quantities and times are canonical, and inline structs are flattened.
//! Decoding produces that form, and [`normalize`] restores it after an edit, so equality is structural.

mod bytes;
pub mod json;

mod model;
mod normalize;
pub mod protobuf;

pub use model::{
    Declared, Dict, Field, Link, List, ListType, Omit, Presence, RawKind, Schema, Shape, Struct,
    Wire,
};
pub use normalize::{DecodeError, normalize};
