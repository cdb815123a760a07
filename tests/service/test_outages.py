"""Losing a worker, or Temporal itself, loses nothing."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.rig.operations import service, with_own_queue
from tests.rig.stack import child, until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.local.temporal import embedded, find_cli, free_port, is_serving, server_command
from trueup.temporal.cluster_client import ClusterClient

SOAK = [pytest.mark.soak, pytest.mark.timeout(900)]


async def assert_created_once(tenant, status):
    cloud = await tenant.cloud()
    assert (status.phase, status.conditions) == ("Ready", [])
    assert len(cloud) == 11
    assert {resource.id for resource in status.resources} == set(cloud)
    assert sorted(await tenant.written()) == sorted(("PUT", resource_id) for resource_id in cloud)


@pytest.mark.parametrize(
    ("clusters", "ending"),
    [
        pytest.param(3, "terminate", marks=pytest.mark.long),
        pytest.param(30, "terminate", marks=SOAK),
        pytest.param(30, "kill", marks=SOAK),
    ],
)
async def test_a_worker_restarted_under_load_loses_nothing(stack, tmp_path, clusters, ending):
    own = await with_own_queue(stack)
    async with AsyncExitStack() as exits:
        tenants = [await exits.enter_async_context(own_tenant(own)) for _ in range(clusters)]
        for number, tenant in enumerate(tenants):
            kind = ("/natGateways/", "/virtualNetworks/", "/subnets/")[number % 3]
            await tenant.fault("PUT", kind, when="stall", times=1)
        async with service(own, tmp_path) as first:
            applies = [asyncio.create_task(tenant.apply()) for tenant in tenants]
            for tenant in tenants:
                await tenant.held()
            getattr(first.process, ending)()
            assert await first.process.wait() == (0 if ending == "terminate" else -9)
        for tenant in tenants:
            await tenant.release()
        async with worker.running(own.settings):
            for tenant, status in zip(tenants, await asyncio.gather(*applies), strict=True):
                await assert_created_once(tenant, status)


@pytest.mark.parametrize("seconds", [0, pytest.param(60, marks=SOAK)])
@pytest.mark.long
async def test_a_temporal_that_goes_down_loses_nothing(stack, tmp_path, seconds):
    database, port = tmp_path / "temporal.db", free_port()
    async with AsyncExitStack() as server, AsyncExitStack() as exits:
        temporal = await server.enter_async_context(embedded(database, port))
        own = await with_own_queue(stack, TEMPORAL_ADDRESS=temporal.address)
        running = await exits.enter_async_context(service(own, tmp_path))
        old, new = [await exits.enter_async_context(own_tenant(own)) for _ in range(2)]
        await old.apply(sshSources=["198.51.100.7/32"], reconcile={"interval": "1s"})
        await new.fault("PUT", "/natGateways/", when="stall", times=1)
        applying = asyncio.create_task(new.apply())
        await new.held()

        await server.aclose()  # by kill -9
        await new.release()
        nsg = old.id("networkSecurityGroups", f"{old.name}-controlplane-nsg")
        await old.remove(f"{nsg}/securityRules/allow_ssh")
        await asyncio.sleep(seconds)
        assert [(await running.get(page))[0] for page in ("healthz", "readyz")] == [200, 503]
        await server.enter_async_context(embedded(database, port))

        async def repaired():
            return "allow_ssh" in [rule["name"] for rule in (await old.get(nsg))["properties"]["securityRules"]]

        await assert_created_once(new, await applying)
        await until(repaired)
        assert (await running.get("readyz"))[0] == 200
        assert not [entry for entry in running.log() if "traceback" in entry or "code: Unavailable" in entry["message"]]
        if seconds:
            assert 1 <= sum("Temporal does not answer" in entry["message"] for entry in running.log()) <= 5


async def test_a_pause_that_is_signalled_before_the_workers_start_comes_before_any_repair(stack):
    """The manual's way to bring up a restored database."""
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant:
        async with worker.running(own.settings):
            await tenant.apply(reconcile={"interval": "1s"})
        await tenant.remove(tenant.id("loadBalancers", f"{tenant.name}-public-lb"))
        await tenant.clear_log()
        await tenant.workflow.signal("pause")
        async with worker.running(own.settings):
            await tenant.condition("Drifted")
        assert await tenant.writes() == []


@pytest.mark.soak
async def test_no_request_fails_when_temporal_closes_a_connection_for_its_age(stack):
    port = free_port()
    often = ("--dynamic-config-value", 'frontend.keepAliveMaxConnectionAge="200ms"')
    env = stack.environment(TEMPORAL_VERSION_CHECK_DISABLED="1", TEMPORAL_ADDRESS=None)
    async with child(*server_command(find_cli(), None, port, None), *often, env=env):
        await until(lambda: is_serving(f"127.0.0.1:{port}"))
        own = await with_own_queue(stack, TEMPORAL_ADDRESS=f"127.0.0.1:{port}")
        async with worker.running(own.settings), own_tenant(own) as tenant:
            cluster_client = ClusterClient(own.temporal, own.settings["TRUEUP_TASK_QUEUE"])
            applying = asyncio.create_task(tenant.apply())

            # Every request begins with this call, and about one in 200 meets a closing connection.
            await asyncio.gather(*(ask_often(cluster_client) for _ in range(6)))

            await assert_created_once(tenant, await applying)


async def ask_often(cluster_client):
    for _ in range(250):
        await cluster_client.require_worker()
