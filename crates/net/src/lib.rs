//! TLS material, reloaded files and outgoing HTTP.
