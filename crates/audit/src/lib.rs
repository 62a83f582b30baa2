//! Audit policy, events and backends.
