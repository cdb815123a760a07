"""Pools against a real kube-apiserver, etcd and disruption controller. The test plays the kubelet."""

from datetime import UTC, datetime

import pytest

from tests.rig.kubernetes import running_kubernetes
from tests.rig.pools import OTHER_SIZE, Pools, pool, reasons, states
from tests.rig.stack import until
from trueup.clouds.kubernetes.nodes import nodes_of
from trueup.model.secret import Secret

pytestmark = pytest.mark.conformance
PODS = "/api/v1/namespaces/default/pods"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


@pytest.fixture(scope="module")
async def kubernetes(tmp_path_factory):
    async with running_kubernetes(tmp_path_factory.mktemp("kubernetes"), ["disruption"]) as kubernetes:
        await kubernetes.grant_least_rights()
        yield kubernetes


class Cluster(Pools):
    def __init__(self, tenant, kubernetes):
        super().__init__(tenant)
        self.call = kubernetes.call

    async def start(self, replicas=1, **disruption):
        await self.apply(pool(replicas, disruption=disruption))
        for number in range(1, replicas + 1):
            await self.join(number)
        assert set(states(await self.reconcile()).values()) == {"Ready"}

    def manifest(self, *pools, **spec):
        return super().manifest(*pools, kubeconfig={"env": "TRUEUP_SECRET_KUBECONFIG"}, **spec)

    async def replace(self, number):
        await self.client.replace_machine(self.name, self.machine(number), wait=False)

    async def join(self, number):
        await self.call("POST", "/api/v1/nodes", {"metadata": {"name": self.machine(number)}, "status": READY})

    async def nodes(self):
        """Whether each is cordoned, by number."""
        found = (await self.call("GET", "/api/v1/nodes"))["items"]
        own = [node for node in found if node["metadata"]["name"].startswith(self.name)]
        return {int(node["metadata"]["name"].rpartition("-")[2]): "unschedulable" in node["spec"] for node in own}

    async def run_pod(self, name, number, tolerations=(), **metadata):
        spec = {"nodeName": self.machine(number), "containers": [{"name": "main", "image": "none"}]}
        spec["tolerations"] = tolerations
        metadata |= {"name": f"{self.name}-{name}"}
        await self.call("POST", PODS, {"metadata": metadata, "spec": spec | {"terminationGracePeriodSeconds": 2}})
        await self.call("PATCH", f"{PODS}/{self.name}-{name}/status", {"status": READY | {"phase": "Running"}})

    async def is_stopping(self, name):
        return "deletionTimestamp" in (await self.call("GET", f"{PODS}/{self.name}-{name}"))["metadata"]

    async def finish_pod(self, name):
        await until(lambda: self.is_stopping(name))
        await self.call("DELETE", f"{PODS}/{self.name}-{name}?gracePeriodSeconds=0")

    async def keep_available(self, labels):
        budget = {"metadata": {"name": self.name}, "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}}}
        path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
        await self.call("POST", path, budget)

        async def counted():
            return (await self.call("GET", f"{path}/{self.name}"))["status"].get("currentHealthy")

        await until(counted)


@pytest.fixture
def cluster(stack, tenant, kubernetes, monkeypatch):
    monkeypatch.setitem(stack.settings, "TRUEUP_SECRET_KUBECONFIG", kubernetes.limited)
    return Cluster(tenant, kubernetes)


async def test_a_disruption_budget_holds_a_drain_and_then_releases_it(tenant, cluster):
    await cluster.start()
    web = {"app": cluster.name}
    await cluster.run_pod("web-1", 1, labels=web)
    await cluster.run_pod("batch", 1)
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    await cluster.run_pod("agent", 1, ownerReferences=[daemon_set])
    await cluster.keep_available(web)

    await cluster.replace(1)
    await cluster.wait_for_status(lambda status: states(status) == {1: "Ready", 2: "Starting"})
    assert await cluster.nodes() == {1: False}
    await cluster.join(2)
    await cluster.finish_pod("batch")
    held = await tenant.condition("DrainBlocked")
    assert f"a PodDisruptionBudget holds default/{cluster.name}-web-1" in held.message
    assert (await cluster.nodes(), await cluster.numbers()) == ({1: True, 2: False}, [1, 2])
    assert not await cluster.is_stopping("web-1")

    balancer = tenant.id("loadBalancers", f"{cluster.name}-public-lb")
    await tenant.remove(balancer)
    await cluster.reconcile()
    assert balancer in await tenant.cloud()

    await cluster.run_pod("returning", 1, [{"operator": "Exists"}])
    await cluster.run_pod("web-2", 2, labels=web)
    await until(lambda: cluster.is_stopping("web-1"))
    assert await cluster.numbers() == [1, 2]
    await cluster.finish_pod("web-1")
    await cluster.wait_for_status(lambda status: states(status) == {2: "Ready"})
    assert await cluster.nodes() == {2: False}
    assert await cluster.has_exactly(1)
    assert not await cluster.is_stopping("agent")
    assert not await cluster.is_stopping("returning")


async def test_scaling_down_drains_and_do_not_disrupt_holds_only_until_the_grace_period_ends(tenant, cluster):
    await cluster.start(2)
    await cluster.run_pod("job", 1, annotations={"karpenter.sh/do-not-disrupt": "true"})

    status = await cluster.apply(pool(1))
    assert (states(status), reasons(status)) == ({1: "Draining", 2: "Ready"}, ["DrainBlocked"])
    assert not await cluster.is_stopping("job")

    await cluster.apply(pool(1, disruption={"terminationGracePeriod": "1s"}))
    await cluster.wait_for_status(lambda status: states(status) == {2: "Ready"})
    assert await cluster.is_stopping("job")


async def test_a_replacement_whose_node_never_joins_is_removed_and_the_old_node_is_not_cordoned(tenant, cluster):
    await cluster.start(readyTimeout="1s")

    await cluster.replace(1)

    await cluster.wait_for_status(
        lambda status: states(status) == {1: "Ready"} and reasons(status) == ["ReplacementFailed"]
    )
    assert await cluster.nodes() == {1: False}
    assert await cluster.has_exactly(1)


async def test_a_node_that_is_not_ready_is_replaced_and_a_delete_drains_nothing(tenant, cluster):
    await cluster.start()
    silent = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    await cluster.call("PATCH", f"/api/v1/nodes/{cluster.machine(1)}/status", silent)
    await cluster.join(2)
    assert states(await cluster.reconcile()) == {1: "NotReady"}

    assert states(await cluster.apply(pool(1, disruption={"unhealthyAfter": "1ms"}))) == {2: "Ready"}

    await cluster.run_pod("job", 2, annotations={"trueup/do-not-disrupt": "true"})
    await tenant.client.delete(tenant.name)
    assert (await tenant.cloud(), await cluster.nodes()) == ({}, {2: False})


async def test_a_drain_waits_for_a_pod_whose_namespace_is_terminating(cluster):
    await cluster.start()
    namespace = f"/api/v1/namespaces/{cluster.name}"
    await cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": cluster.name}})
    spec = {"nodeName": cluster.machine(1), "containers": [{"name": "main", "image": "none"}]}
    await cluster.call("POST", f"{namespace}/pods", {"metadata": {"name": "web"}, "spec": spec})
    await cluster.call("DELETE", namespace)

    async def confirm():
        pass

    async def drain():
        async with nodes_of(cluster.tenant.stack.settings, Secret(env="TRUEUP_SECRET_KUBECONFIG")) as api:
            return (await api.drain(cluster.machine(1), datetime.now(UTC), None, confirm)).state

    assert await drain() == "waiting"
    assert "deletionTimestamp" not in (await cluster.call("GET", f"{namespace}/pods/web"))["metadata"]
    await cluster.call("DELETE", f"{namespace}/pods/web?gracePeriodSeconds=0")  # as the namespace's controller does
    assert await drain() == "done"


async def test_the_other_machines_are_replaced_while_one_drain_is_blocked_and_one_delete_is_slow(tenant, cluster):
    disruption = {"budgets": [{"nodes": "3"}]}
    await cluster.start(4, **disruption)
    await cluster.run_pod("web", 1, labels={"app": cluster.name})
    await cluster.keep_available({"app": cluster.name})
    await tenant.fault("DELETE", f"/virtualMachines/{cluster.machine(2)}$", when="stall", times=1)

    await cluster.client.apply(cluster.manifest(pool(4, vmSize=OTHER_SIZE, disruption=disruption)), wait=False)
    for number in range(5, 9):
        await cluster.wait_for_status(lambda status, number=number: states(status).get(number) == "Starting")
        await cluster.join(number)

    meanwhile = {1: "Draining", 2: "Deleting"} | dict.fromkeys(range(5, 9), "Ready")
    await cluster.wait_for_status(lambda status: states(status) == meanwhile and "DrainBlocked" in reasons(status))
    await tenant.release()
    await cluster.call("DELETE", f"{PODS}/{cluster.name}-web?gracePeriodSeconds=0")
    await cluster.wait_for_status(lambda status: sorted(states(status)) == [5, 6, 7, 8])
    assert await cluster.nodes() == dict.fromkeys(range(5, 9), False)
