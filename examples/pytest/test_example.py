import pytest
from kubernetes import client, watch


def deployment(**annotations):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}}
    return {"metadata": {"name": "web"}, "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}}


def until(listing, holds):
    events = watch.Watch().stream(listing, "default", timeout_seconds=60)
    return next(event["object"] for event in events if holds(event["object"]))


@pytest.mark.pintle(simulate=2)
def test_a_rollout_ends(pintle_client):
    apps = client.AppsV1Api(pintle_client)
    apps.create_namespaced_deployment("default", deployment())
    assert until(apps.list_namespaced_deployment, lambda web: web.status.available_replicas == 3)


@pytest.mark.pintle(simulate=2)
def test_a_crash_loop_is_survived(pintle_client):
    apps, core = client.AppsV1Api(pintle_client), client.CoreV1Api(pintle_client)
    apps.create_namespaced_deployment("default", deployment(**{"pintle/simulate": "crash-loop"}))
    assert until(core.list_namespaced_pod, lambda pod: any(it.restart_count for it in pod.status.container_statuses or []))

    apps.replace_namespaced_deployment("web", "default", deployment())
    assert until(apps.list_namespaced_deployment, lambda web: web.status.available_replicas == 3)


def test_a_write_may_be_stored_though_it_times_out(pintle_server, pintle_client):
    widgets, where = client.CustomObjectsApi(pintle_client), ("example.com", "v1", "default", "widgets")
    pintle_server.inject("timeout-after-write", resource="widgets")
    with pytest.raises(client.ApiException) as timeout:
        widgets.create_namespaced_custom_object(*where, {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "one"}})
    assert (timeout.value.status, pintle_server.faults_fired()) == (504, 1)
    assert widgets.get_namespaced_custom_object(*where, "one")
