//! JSON, merge and strategic merge patches, server-side apply and managed fields.
