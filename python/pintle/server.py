"""One scratch server."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pintle.program import PROGRAM

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

FAULTS: str = "/debug/pintle/faults"


class Error(RuntimeError):
    """The server did not start, or refused a fault. The text says why."""


class Server:
    """A server in memory. It is ready once it is made, and stops when it is closed or this process ends.

    `simulate` is a number of nodes, `load` the files and folders of objects to apply first, and
    `flags` any of the server's, written as `--name=value`.
    """

    def __init__(self, *, simulate: int = 0, load: Iterable[str | os.PathLike[str]] = (), flags: Iterable[str] = ()) -> None:
        loads = [f"--load={os.fspath(path)}" for path in load]
        command = [str(PROGRAM), "run", "--tethered", f"--simulate={simulate}", *loads, *flags]
        # A file, since a pipe that nobody reads would fill.
        self._log = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")
        # The server ends with its standard input, which the system closes even if this process is killed.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        line = self._process.stdout.readline() if self._process.stdout else b""
        if not line:
            self._process.wait()
            problem = self.log().strip()
            self.close()
            raise Error(problem)
        self.kubeconfig: Path = Path(os.fsdecode(line.rstrip(b"\r\n")))

    def client(self) -> ApiClient:
        """A new client of the official library, for the administrator."""
        # Imported late: the library reads KUBECONFIG at that moment, and the plugin must have set it first.
        from kubernetes import config

        return config.new_client_from_config(str(self.kubeconfig))

    def inject(self, fault: str, **narrowing: str | int | list[str]) -> None:
        """Makes some of the requests that follow fail, as in `inject("conflict", resource="pods/status", times=2)`."""
        self._faults("POST", {"fault": fault, **narrowing})

    def faults_fired(self) -> int:
        """How many requests the injected faults have befallen."""
        return sum(fault["fired"] for fault in self._faults("GET")["faults"])

    def clear_faults(self) -> None:
        self._faults("DELETE")

    def log(self) -> str:
        """Its warnings and errors so far."""
        self._log.seek(0)
        return self._log.read()

    def close(self) -> None:
        if not self._log.closed:
            self._process.terminate()
            self._process.communicate()
            self._log.close()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _faults(self, method: str, body: dict[str, Any] | None = None) -> Any:
        with self.client() as client:
            url = client.configuration.host + FAULTS
            reply = client.rest_client.pool_manager.request(method, url, body=body and json.dumps(body))
        answer = json.loads(reply.data)
        if reply.status != 200:
            raise Error(answer["message"])
        return answer
