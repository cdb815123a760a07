"""Drains against a real API server. The test plays the kubelet and the controller that detaches volumes."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.rig.kubernetes import running_kubernetes
from tests.rig.pools import Pools, pool, reasons, states
from tests.rig.watching import noticed_in_kubernetes, rests_without_the_cloud
from trueup.clouds.kubernetes.nodes import nodes_of
from trueup.model.secret import Secret
from trueup.model.watch import READ_NODES

pytestmark = pytest.mark.kubernetes
PODS, ATTACHMENTS = "/api/v1/namespaces/default/pods", "/apis/storage.k8s.io/v1/volumeattachments"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
SECRET = Secret(env="TRUEUP_SECRET_KUBECONFIG")


@pytest.fixture(scope="module")
async def kubernetes(tmp_path_factory):
    async with running_kubernetes(tmp_path_factory.mktemp("kubernetes")) as kubernetes:
        await kubernetes.grant_least_rights()
        yield kubernetes


def unique(volume):
    return f"kubernetes.io/csi/disk.csi.azure.com^{volume}"


async def drain(kubeconfig, node, minutes_ago=0, deadline=None):
    async def confirm():
        pass

    async with nodes_of({SECRET.env: kubeconfig}, SECRET) as api:
        result = await api.drain(node, datetime.now(UTC) - timedelta(minutes=minutes_ago), deadline, confirm)
    return result.state, result.message.partition("the volumes ")[2]


async def set_status(kubernetes, node, attached, in_use=(), **status):
    status["volumesAttached"] = [{"name": unique(volume), "devicePath": ""} for volume in attached]
    status["volumesInUse"] = [unique(volume) for volume in in_use]
    await kubernetes.call("PATCH", f"/api/v1/nodes/{node}/status", {"status": status})


async def attach(kubernetes, node, name):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    spec["csi"] = {"driver": "disk.csi.azure.com", "volumeHandle": name}
    spec["claimRef"] = {"namespace": "default", "name": f"{name}-claim"}
    await kubernetes.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec})
    spec = {"attacher": "disk.csi.azure.com", "nodeName": node, "source": {"persistentVolumeName": name}}
    await kubernetes.call("POST", ATTACHMENTS, {"metadata": {"name": name}, "spec": spec})
    await kubernetes.call("PATCH", f"{ATTACHMENTS}/{name}/status", {"status": {"attached": True}})


async def run_pod(kubernetes, node, metadata, **spec):
    spec |= {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
    await kubernetes.call("POST", PODS, {"metadata": metadata, "spec": spec})


async def test_a_drain_waits_for_volumes_but_not_for_a_daemon_sets_nor_for_mirror_pods(kubernetes):
    full, least = kubernetes.kubeconfig.read_text(), kubernetes.limited
    await kubernetes.call("POST", "/api/v1/nodes", {"metadata": {"name": "one"}, "status": READY})
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "agent-claim"}}
    await run_pod(kubernetes, "one", {"name": "agent", "ownerReferences": [daemon_set]}, volumes=[claim])
    await run_pod(kubernetes, "one", {"name": "etcd-one", "annotations": {"kubernetes.io/config.mirror": "hash"}})
    for volume in ("agent", "db"):
        await attach(kubernetes, "one", volume)
    await set_status(kubernetes, "one", ["agent", "db"], in_use=["agent"])

    assert await drain(full, "one") == ("waiting", "default/db-claim")
    assert await drain(least, "one") == ("waiting", unique("db"))
    assert await drain(full, "one", minutes_ago=16) == ("blocked", "default/db-claim")
    assert await drain(full, "one", deadline=datetime.now(UTC)) == ("done", "")

    await set_status(kubernetes, "one", ["agent"], in_use=["agent"])
    assert await drain(least, "one") == ("done", "")
    assert await drain(full, "one") == ("waiting", "default/db-claim")
    await kubernetes.call("DELETE", f"{ATTACHMENTS}/db")
    assert await drain(full, "one") == ("done", "")

    await set_status(kubernetes, "one", ["agent", "db"], conditions=[{"type": "Ready", "status": "Unknown"}])
    assert await drain(full, "one") == await drain(full, "gone") == ("done", "")
    pods = (await kubernetes.call("GET", PODS))["items"]
    assert [pod["metadata"].get("deletionTimestamp") for pod in pods] == [None, None]


async def test_a_machine_stays_until_its_volume_is_detached_and_status_says_why(stack, tenant, kubernetes, monkeypatch):
    monkeypatch.setitem(stack.settings, SECRET.env, kubernetes.limited)
    pools, spec = Pools(tenant), {"kubeconfig": {"env": SECRET.env}}
    old, new = pools.machine(1), pools.machine(2)
    await pools.apply(pool(1), **spec)
    await kubernetes.call("POST", "/api/v1/nodes", {"metadata": {"name": old}, "status": READY})
    await set_status(kubernetes, old, ["data"])
    await pools.reconcile()

    await tenant.client.replace_machine(tenant.name, old, wait=False)
    await pools.wait_for_status(lambda status: states(status).get(2) == "Starting")
    await kubernetes.call("POST", "/api/v1/nodes", {"metadata": {"name": new}, "status": READY})

    assert unique("data") in (await tenant.condition("VolumesAttached")).message
    assert ((await tenant.status()).phase, await pools.numbers()) == ("Updating", [1, 2])
    await set_status(kubernetes, old, [])
    await pools.wait_for_status(lambda status: states(status) == {2: "Ready"} and not reasons(status))


async def test_a_watched_pool_reads_only_its_nodes_at_its_interval_and_sees_one_fail(
    stack, tenant, kubernetes, monkeypatch
):
    monkeypatch.setitem(stack.settings, SECRET.env, kubernetes.limited)
    pools, spec = Pools(tenant), {"kubeconfig": {"env": SECRET.env}, "reconcile": {"interval": "2s"}}
    await pools.apply(pool(1), **spec)
    await kubernetes.call("POST", "/api/v1/nodes", {"metadata": {"name": pools.machine(1)}, "status": READY})
    await pools.reconcile()

    async def fail_and_recover():
        await set_status(kubernetes, pools.machine(1), [], conditions=[{"type": "Ready", "status": "False"}])
        await pools.wait_for_status(lambda status: states(status) == {1: "NotReady"})
        await set_status(kubernetes, pools.machine(1), [], **READY)
        await pools.wait_for_status(lambda status: states(status) == {1: "Ready"})

    assert await rests_without_the_cloud(tenant, pools.workflow(), READ_NODES)
    assert await noticed_in_kubernetes(tenant, pools.workflow(), READ_NODES, fail_and_recover)
