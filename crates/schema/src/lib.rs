//! Schemas, and the JSON and protobuf codecs that they direct.
