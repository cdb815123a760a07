"""Workers stay inside a subscription's rate limits, and back off only where Azure throttles."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.fair_share import Deferred, FairShare
from trueup.clouds.protocol import IDLE

NETWORK_API, GROUP_API = "2025-03-01", "2025-04-01"
HERE = {"location": "westeurope"}
LONG = 600  # This Retry-After, in seconds, is longer than any test waits.


@pytest.fixture
async def arm(connect):
    return connect(ArmClient)


async def read_group(arm, tenant, name, idle=False):
    IDLE.set(idle)
    return await arm.get(arm.url(tenant.group_id(name), GROUP_API))


def write_table(arm, tenant):
    return arm.send("PUT", arm.url(tenant.id("routeTables", "table"), NETWORK_API), HERE)


async def test_two_workers_together_ask_for_more_than_the_bucket_holds_and_are_never_throttled(connect, tenant):
    await tenant.configure(rateLimits=True)
    workers = connect(ArmClient), connect(ArmClient)
    await asyncio.gather(*(read_group(worker, tenant, "absent") for worker in workers for _ in range(145)))

    assert [call["status"] for call in await tenant.requests()] == [404] * 290


async def test_what_someone_waits_for_goes_ahead_of_idle_checks(arm, tenant):
    await tenant.configure(rateLimits=True)
    idle = [asyncio.create_task(read_group(arm, tenant, "idle", idle=True)) for _ in range(1000)]
    await asyncio.create_task(read_group(arm, tenant, "awaited"))

    assert sum(task.done() for task in idle) < 500
    for task in idle:
        task.cancel()
    await asyncio.gather(*idle, return_exceptions=True)
    # The cancelled reads must have released their permits.
    await asyncio.gather(*(read_group(arm, tenant, "later") for _ in range(33)))


async def test_behind_a_long_queue_of_reads_new_work_is_deferred_and_what_has_begun_goes_on(arm, tenant):
    share, table = FairShare(2000), tenant.id("routeTables", "table")
    with share.slot("begun", may_defer=True):
        await read_group(arm, tenant, "first")
        await tenant.fault("GET", when="hold")
        queued = [asyncio.create_task(read_group(arm, tenant, "queued")) for _ in range(800)]
        await tenant.held()

    with share.slot("plan", may_defer=True), pytest.raises(Deferred, match="25 reads a second"):
        await read_group(arm, tenant, "new")
    with share.slot("step", may_defer=True), pytest.raises(Deferred, match="25 reads a second"):
        async with arm.rate_limiter.write_slot("PUT", table, retry=True):
            pass

    assert not any(task.done() for task in queued)
    for task in queued:
        task.cancel()
    await asyncio.gather(*queued, return_exceptions=True)


async def test_steps_that_keep_their_write_slot_and_do_not_write_hold_up_no_other(arm, tenant):
    await tenant.put(tenant.group)
    async with AsyncExitStack() as slots:
        for _ in range(33):  # This is one more than may be in flight.
            await slots.enter_async_context(
                arm.rate_limiter.write_slot("PUT", tenant.id("routeTables", "table"), retry=True)
            )

        assert (await write_table(arm, tenant)).status == 201


@pytest.mark.parametrize("code", ["RetryableError", "AnotherOperationInProgress", "ReferencedResourceNotProvisioned"])
async def test_contention_is_not_throttling(arm, tenant, code):
    await tenant.put(tenant.group)
    await tenant.fault("PUT", status=429, code=code, retryAfter=LONG, times=1)

    assert [(await write_table(arm, tenant)).status for _ in range(2)] == [429, 201]


async def test_networks_own_throttling_defers_only_writes_to_network(arm, tenant):
    await tenant.put(tenant.group)
    await tenant.fault("PUT", status=429, code="TooManyRequests", retryAfter=LONG, times=1)
    await write_table(arm, tenant)

    with pytest.raises(Deferred, match="TooManyRequests") as deferred:
        await write_table(arm, tenant)
    assert LONG / 2 < deferred.value.retry_after <= LONG + 1
    assert await arm.get(arm.url(tenant.id("routeTables", "table"), NETWORK_API)) is None
    assert (await arm.send("PUT", arm.url(tenant.group, GROUP_API), HERE)).status == 200
    assert [call["status"] for call in await tenant.requests()] == [429, 404, 200]


async def test_a_long_backoff_from_network_does_not_delay_the_retries_of_other_writes(arm, tenant):
    await tenant.put(tenant.group)
    await tenant.fault("PUT", status=429, code="TooManyRequests", retryAfter=LONG, times=1)
    await write_table(arm, tenant)
    with pytest.raises(Deferred):
        await write_table(arm, tenant)
    await tenant.fault("PUT", status=429, code="SubscriptionRequestsThrottled", retryAfter=60, times=1)
    await arm.send("PUT", arm.url(tenant.group, GROUP_API), HERE)

    with pytest.raises(Deferred) as deferred:
        await arm.send("PUT", arm.url(tenant.group, GROUP_API), HERE)

    assert deferred.value.retry_after <= 60


async def test_after_a_backoff_what_someone_waits_for_comes_back_before_the_idle_checks(arm, tenant):
    await tenant.fault("GET", status=429, code="SubscriptionRequestsThrottled", retryAfter=LONG, times=1)
    await arm.send("GET", arm.url(tenant.group, GROUP_API))
    checks = (read_group(arm, tenant, "idle", idle=True) for _ in range(500))
    idle = await asyncio.gather(*checks, return_exceptions=True)

    with pytest.raises(Deferred) as awaited:
        await read_group(arm, tenant, "awaited")

    assert awaited.value.retry_after <= LONG
    assert idle[-1].retry_after > idle[0].retry_after  # They do not all come back at once.


@pytest.mark.parametrize("method", ["GET", "DELETE"])
async def test_a_short_retry_after_is_waited_out_by_the_next_request(arm, tenant, method):
    await tenant.fault(method, status=429, code="SubscriptionRequestsThrottled", retryAfter=1, times=1)
    for name in ("one", "another"):
        await arm.send(method, arm.url(tenant.group_id(name), GROUP_API))

    throttled, following = await tenant.requests()
    assert following["time"] - throttled["time"] >= 1


async def test_a_throttled_subscription_gets_no_more_writes_and_does_not_hold_up_another(stack, tenant):
    await tenant.fault("PUT", status=429, code="SubscriptionRequestsThrottled", retryAfter=LONG, times=1)
    await tenant.client.apply(tenant.manifest(), wait=False)
    await until(tenant.writes)
    second = f"{tenant.name}-second"
    await tenant.client.apply(tenant.manifest(second), wait=False)

    async def turned_away():
        return (await tenant.client.status(second)).conditions

    [condition] = await until(turned_away)
    assert condition.reason == "SubscriptionRequestsThrottled"
    assert "The next attempt is at" in condition.message
    async with own_tenant(stack) as elsewhere:
        assert (await elsewhere.apply()).phase == "Ready"

    assert [call["status"] for call in await tenant.writes()] == [429]
    assert (await tenant.client.delete(second)).phase == "Deleted"


async def test_planning_a_cluster_whose_group_does_not_exist_takes_one_read(tenant):
    assert len((await tenant.client.plan(tenant.manifest())).changes) == 11
    assert [call["code"] for call in await tenant.requests() if tenant.name in call["path"]] == [
        "ResourceGroupNotFound"
    ]
