//! Defaults, validation, conversion and columns of the built-in Kubernetes kinds.
