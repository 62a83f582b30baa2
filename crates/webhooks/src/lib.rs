//! Admission webhooks and validating admission policies.
