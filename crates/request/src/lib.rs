//! Who asks for what: users, request attributes and per-request notes.
