//! What the server says of itself: discovery in both forms, and OpenAPI.

mod aggregated;
mod documents;
mod legacy;
mod merged;
mod openapi;
mod order;
mod tag;

pub use documents::Documents;
