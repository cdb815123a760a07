"""A cloud that is slow, failing or silent: the wait shows its reason, ends in no false rollback, and can be stopped."""

import asyncio

import pytest

from tests.rig.freezes import freezable
from tests.rig.pools import BARE, Pools, pool
from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from trueup.starter import Refused

GATEWAY = "/natGateways/"


async def shown_by_the_workflow(tenant, reason):
    """By the query that Temporal's own CLI and UI use."""

    async def look():
        return [c for c in (await tenant.workflow.query("status"))["conditions"] if c["reason"] == reason]

    return (await until(look))[0]


@pytest.mark.parametrize("stop", ["pause", "cancel"])
@pytest.mark.parametrize(
    "fault",
    [
        {"status": 429, "code": "RetryableError", "retryAfter": 3600},
        {"status": 503, "code": "ServiceUnavailable", "retryAfter": 600},
    ],
    ids=["contention", "outage"],
)
@pytest.mark.long
async def test_a_long_retry_after_is_shown_and_honoured_and_a_pause_or_cancel_takes_effect(tenant, fault, stop):
    await tenant.fault("PUT", GATEWAY, **fault)
    await tenant.client.apply(tenant.manifest(), wait=False)

    assert "The next attempt is at" in (await shown_by_the_workflow(tenant, fault["code"]))["message"]

    if stop == "pause":
        assert (await tenant.client.pause(tenant.name)).phase == "Paused"
    else:
        await tenant.workflow.cancel()
        await tenant.client.wait(tenant.name, "Failed")
        assert await tenant.cloud() == {}
    assert sum(GATEWAY in path for method, path in await tenant.written() if method == "PUT") == 1


async def test_a_pool_shows_and_honours_a_long_retry_after(tenant):
    await tenant.fault("PUT", "/virtualMachines/", status=429, code="TooManyRequests", retryAfter=3600)
    await tenant.client.apply(Pools(tenant).manifest(pool(1)), wait=False)

    await shown_by_the_workflow(tenant, "TooManyRequests")

    assert (await tenant.client.pause(tenant.name)).phase == "Paused"
    assert sum("/virtualMachines/" in path for _, path in await tenant.written()) == 1


@pytest.mark.long
async def test_an_operation_whose_polls_are_throttled_for_long_shows_why_and_can_be_paused(tenant):
    await tenant.fault("GET", "/operations/", status=429, code="TooManyRequests", retryAfter=4)
    await tenant.client.apply(tenant.manifest(**BARE), wait=False)

    async def conditions():
        return (await tenant.workflow.query("status"))["conditions"]

    assert (await until(conditions))[0]["reason"] in ("TooManyRequests", "RateLimit")
    assert (await tenant.client.pause(tenant.name)).phase == "Paused"


async def test_a_blocked_step_shows_its_reason_while_another_is_still_running(tenant):
    await tenant.fault("PUT", GATEWAY, when="stall", times=1)
    await tenant.fault("PUT", "/loadBalancers/", status=409, code="ScopeLocked")
    await tenant.client.apply(tenant.manifest(), wait=False)
    await tenant.held()

    assert "loadBalancer" in (await shown_by_the_workflow(tenant, "ScopeLocked"))["message"]


@pytest.mark.long
async def test_a_cloud_that_does_not_answer_is_shown(stack):
    async def silent_reads():
        async with own_tenant(stack) as tenant:
            await tenant.apply(**BARE)
            await tenant.fault("GET", "/loadBalancers/", when="hold")
            await tenant.client.apply(tenant.manifest(**BARE, tags={"a": "b"}), wait=False)
            await shown_by_the_workflow(tenant, "Unreachable")
            assert (await tenant.client.pause(tenant.name)).phase == "Paused"

    async def a_silent_write():
        async with own_tenant(stack) as tenant:
            await tenant.fault("PUT", "/loadBalancers/", when="hold", times=1)
            await tenant.client.apply(tenant.manifest(**BARE), wait=False)
            assert "create loadBalancer" in (await shown_by_the_workflow(tenant, "NoAnswer"))["message"]
            await tenant.release()
            assert (await tenant.client.wait(tenant.name, "Ready")).conditions == []

    await asyncio.gather(silent_reads(), a_silent_write())


@pytest.mark.long
async def test_the_wait_that_a_lost_worker_reported_ends_with_the_work(stack):
    async def begin(tenant, path):
        await tenant.fault("PUT", path, when="hold", times=1)
        applying = asyncio.create_task(Pools(tenant).apply(pool(1)))
        await tenant.held()
        await shown_by_the_workflow(tenant, "NoAnswer")
        return applying

    async with freezable(stack) as (own, freezer), own_tenant(own) as first, own_tenant(own) as second:
        applies = await asyncio.gather(begin(first, "/loadBalancers/"), begin(second, "/virtualMachines/"))

        await freezer.freeze(lambda: asyncio.gather(first.release(), second.release()))

        assert [(status.phase, status.conditions) for status in await asyncio.gather(*applies)] == [("Ready", [])] * 2
        await freezer.thaw()


@pytest.mark.parametrize("read", ["planning again", "a step's own", "an operation's"])
async def test_a_read_that_fails_with_an_unknown_code_never_rolls_a_create_back(tenant, read):
    blocked = {"status": 409, "code": "ScopeLocked"} if read == "planning again" else {"when": "hold"}
    await tenant.fault("PUT", GATEWAY, **blocked, **({} if read == "planning again" else {"times": 1}))
    await tenant.client.apply(tenant.manifest(), wait=False)
    await (tenant.condition("ScopeLocked") if read == "planning again" else tenant.held())
    path = "/operations/" if read == "an operation's" else GATEWAY
    await tenant.fault("GET", path, status=403, code="BlockedByProxy")
    await tenant.release()

    await tenant.condition("BlockedByProxy")
    await tenant.clear_faults()

    await tenant.client.wait(tenant.name, "Ready")
    assert "DELETE" not in [method for method, _ in await tenant.written()]


async def test_errors_of_one_kind_do_not_use_up_the_attempts_of_another(tenant):
    await tenant.fault("PUT", GATEWAY, status=503, code="ServiceUnavailable", times=3)
    await tenant.fault("PUT", GATEWAY, status=400, code="InvalidResourceReference", times=1, retryAfter=1)

    assert (await tenant.apply()).phase == "Ready"


async def test_a_request_id_is_refused_for_any_request_but_its_own(tenant):
    manifest = tenant.manifest(**BARE)
    await tenant.client.apply(manifest, request_id="deploy-1")
    await tenant.clear_log()

    with pytest.raises(Refused, match="deploy-1 belongs to another request, to apply"):
        await tenant.client.delete(tenant.name, request_id="deploy-1")
    with pytest.raises(Refused, match="belongs to another request"):
        await tenant.client.apply(tenant.manifest(**BARE, tags={"a": "b"}), request_id="deploy-1")
    with pytest.raises(Exception, match="update failed") as refused:
        await tenant.workflow.execute_update("delete", {"requestId": "deploy-1"})

    assert "belongs to another request" in str(refused.value.cause)
    assert (await tenant.client.apply(manifest, request_id="deploy-1")).phase == "Ready"
    assert not await tenant.writes()
