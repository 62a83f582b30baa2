"""A Kubernetes API server for each test. pytest finds its fixtures by itself."""

from pintle.server import Error, Server

__all__ = ["Error", "Server"]
