import os
import signal
import subprocess
import sys

import pytest
from kubernetes import client, config

import pintle

pytest_plugins = ["pytester"]

OWN_CLUSTER = """
{"apiVersion": "v1", "kind": "Config", "current-context": "c", "users": [{"name": "u", "user": {}}],
 "clusters": [{"name": "k", "cluster": {"server": "https://127.0.0.1:1"}}],
 "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}]}
"""


@pytest.mark.parametrize("early", [[], ["-p", "kubernetes.config"]])
def test_no_test_sees_the_users_cluster(pytester, monkeypatch, early):
    monkeypatch.setenv("KUBECONFIG", str(pytester.makefile(".json", OWN_CLUSTER)))
    pytester.makepyfile("""
        import pytest
        from kubernetes import client, config

        def test_with_a_server(pintle_server):
            config.load_kube_config()
            assert client.CoreV1Api().read_namespace("default")

        def test_without():
            with pytest.raises(config.ConfigException):
                config.load_kube_config()
    """)
    pytester.runpytest_subprocess(*early).assert_outcomes(passed=2)


def test_a_server_ends_with_a_killed_test():
    script = "import pintle, time; server = pintle.Server(); print(flush=True); time.sleep(600)"
    # The server inherits one end of this pipe, so the other is at its end only when the server is.
    ours, theirs = os.pipe()
    script = script.replace("server =", f"import subprocess, functools; subprocess.Popen = functools.partial(subprocess.Popen, pass_fds=[{theirs}]); server =")
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, pass_fds=[theirs]) as test:
        os.close(theirs)
        assert test.stdout.readline()
        test.send_signal(signal.SIGKILL)
    assert os.read(ours, 1) == b""


def test_a_refusal_names_its_cause(pintle_server):
    with pytest.raises(pintle.Error, match="--colour"):
        pintle.Server(flags=["--colour=red"])
    with pytest.raises(pintle.Error, match="resorce"):
        pintle_server.inject("conflict", resorce="pods")


def test_the_default_client_and_the_kubeconfig_agree(pintle_client, pintle_kubeconfig):
    other = client.CoreV1Api(config.new_client_from_config(str(pintle_kubeconfig)))
    assert client.CoreV1Api().read_namespace("default").metadata.uid == other.read_namespace("default").metadata.uid
