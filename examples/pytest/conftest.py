"""A fixture that gives each test an API server of its own. It runs $PINTLE, or else `pintle` from the PATH."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from kubernetes import client, config


@pytest.fixture
def api(tmp_path: Path) -> Iterator[client.ApiClient]:
    command = [os.environ.get("PINTLE", "pintle"), "up", "--in-memory", "--secure-port", "0", "--data-dir", str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            # The line comes once the server is ready and the kubeconfig is written.
            if not any(line.startswith("export KUBECONFIG=") for line in server.stdout or []):
                raise RuntimeError("pintle did not start; its error is in the captured stderr")
            with config.new_client_from_config(str(tmp_path / "kubeconfig")) as api_client:
                yield api_client
        finally:
            server.terminate()
