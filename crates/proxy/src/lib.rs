//! Streams and proxies to kubelets, pods, services and extension servers.
