//! The value tree and the scalar types of the Kubernetes API.
