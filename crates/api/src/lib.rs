//! Schemas and typed views of the built-in Kubernetes types.
