//! The object index, its history and watches, above memory, SQLite or etcd.
