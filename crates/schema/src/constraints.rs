//! What a custom resource's schema demands beyond its shape.

/// The value checks and rules of one node of a custom schema.
#[derive(Debug, Default)]
pub struct Constraints {}
