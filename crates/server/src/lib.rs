//! The request path and the built-in controllers.
