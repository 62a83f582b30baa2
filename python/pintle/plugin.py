"""The pytest plugin.

The official client reads KUBECONFIG once, when it is imported. So before any test's code is, KUBECONFIG
is pointed at one file for the whole run. That holds the server of the test that is running, or nothing.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pintle.server import Server

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

KUBECONFIG: pytest.StashKey[Path] = pytest.StashKey()
# With these, a client in a pod would prefer the cluster that the pod is in.
OTHER_CLUSTERS: tuple[str, ...] = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER")
EARLY_READERS: tuple[str, ...] = ("kubernetes.config", "kubernetes_asyncio.config")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("pintle_crds", "files and folders of CRDs, which each pintle server gets", type="paths")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    folder, patch = tempfile.TemporaryDirectory(prefix="pintle-"), pytest.MonkeyPatch()
    early_config.add_cleanup(folder.cleanup)
    early_config.add_cleanup(patch.undo)
    path = early_config.stash[KUBECONFIG] = Path(folder.name, "kubeconfig")
    # Under `pintle run`, tests without a server of their own share that one.
    shared = os.environ.get("PINTLE_KUBECONFIG")
    path.write_bytes(Path(shared).read_bytes() if shared else b"")
    patch.setenv("KUBECONFIG", str(path))
    for name in OTHER_CLUSTERS:
        patch.delenv(name, raising=False)
    # Another plugin may have imported a client already.
    for name in EARLY_READERS:
        for module in filter(None, (sys.modules.get(name), sys.modules.get(f"{name}.kube_config"))):
            patch.setattr(module, "KUBE_CONFIG_DEFAULT_LOCATION", str(path), raising=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "pintle(simulate=0, load=(), flags=()): describes the test's pintle server")


@pytest.fixture
def pintle_crds(pytestconfig: pytest.Config) -> list[Path]:
    """The files and folders of CRDs to install: by default, those of the setting `pintle_crds`. Override it to name others."""
    return pytestconfig.getini("pintle_crds")


@pytest.fixture
def pintle_server(request: pytest.FixtureRequest, pintle_crds: list[Path]) -> Iterator[Server]:
    """A server for this test alone. KUBECONFIG leads to it until the test ends."""
    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("pintle"))):
        options.update(marker.kwargs)
    options["load"] = [*pintle_crds, *(request.config.rootpath / path for path in options.get("load", ()))]
    path = request.config.stash[KUBECONFIG]
    before = path.read_bytes()
    with Server(**options) as server:
        path.write_bytes(server.kubeconfig.read_bytes())
        yield server
        path.write_bytes(before)
        sys.stderr.write(server.log())


@pytest.fixture
def pintle_kubeconfig(pintle_server: Server) -> Path:
    """The administrator's kubeconfig for the test's server."""
    return pintle_server.kubeconfig


@pytest.fixture
def pintle_client(pintle_server: Server) -> Iterator[ApiClient]:
    """The official library's client for the test's server, which is also the library's default until the test ends."""
    from kubernetes.client import Configuration

    before = Configuration.get_default_copy()
    with pintle_server.client() as client:
        Configuration.set_default(client.configuration)
        yield client
        Configuration.set_default(before)
