//! Admission plugins, webhooks and policies.
