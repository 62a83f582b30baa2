//! Decoded objects on top of the store.
