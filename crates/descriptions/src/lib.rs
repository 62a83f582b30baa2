//! Descriptions of the built-in Kubernetes types and their fields.
