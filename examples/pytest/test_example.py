import pytest
from kubernetes import client, watch


def test_an_owned_secret_is_collected(api):
    core = client.CoreV1Api(api)
    owner = core.create_namespaced_config_map("default", {"metadata": {"name": "owner"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.metadata.uid}
    secret = core.create_namespaced_secret("default", {"metadata": {"name": "owned", "ownerReferences": [reference]}})
    core.delete_namespaced_config_map("owner", "default")

    events = watch.Watch().stream(core.list_namespaced_secret, "default", resource_version=secret.metadata.resource_version, timeout_seconds=60)
    assert next(events)["type"] == "DELETED"
    events.close()


def test_an_invalid_pod_is_refused(api):
    with pytest.raises(client.ApiException) as refusal:
        client.CoreV1Api(api).create_namespaced_pod("default", {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}]}})
    assert refusal.value.status == 422
    assert "spec.containers[0].image" in refusal.value.body
