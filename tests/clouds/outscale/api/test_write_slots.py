"""In a burst, a step waits in line once, so that little comes between its read and its write."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.rig.outscale import action
from trueup.clouds.fair_share import Deferred, FairShare
from trueup.clouds.outscale.api import write_slots
from trueup.clouds.outscale.api.cloud import Outscale
from trueup.model.resource import ClusterIdentity, Record, ResourceState

BURST = 60


@pytest.fixture
async def cloud(stack):
    connection = Outscale(stack.settings)
    yield connection
    await connection.close()


def owner_of(account):
    return ClusterIdentity(name=account.name, uid="1", scope={"region": account.region})


def record_of(kind, resource_id):
    return Record(key=kind, kind=kind, name=kind, id=resource_id, state=ResourceState.UPDATING)


async def tag_in_a_slot(cloud, owner, record):
    async with cloud.write_slot(owner, record, deleting=False, retry=False):
        live = (await cloud.observe(owner, [record]))[record.key]
        await cloud.write(owner, record, live, {"tags[team]": "platform"}, False)


async def test_in_a_burst_of_steps_only_a_few_are_ever_between_their_read_and_their_write(account, cloud, monkeypatch):
    monkeypatch.setattr(write_slots, "_IDLE_SECONDS", 3600)  # A slow machine must not make a slot expire.
    record = record_of("publicIP", await account.make("PublicIp"))

    await asyncio.gather(*(tag_in_a_slot(cloud, owner_of(account), record) for _ in range(BURST)))

    calls = list(map(action, await account.requests()))
    assert calls.count("CreateTags") == BURST
    unwritten = [calls[:end].count("ReadPublicIps") - calls[:end].count("CreateTags") for end in range(len(calls))]
    assert max(unwritten) <= 6


async def test_a_step_does_not_wait_behind_a_burst_of_other_reads(account, cloud):
    owner, record = owner_of(account), record_of("publicIP", await account.make("PublicIp"))
    checks = [cloud.observe(owner, [record_of("net", "vpc-00000001")]) for _ in range(BURST)]

    await asyncio.gather(*checks, tag_in_a_slot(cloud, owner, record))

    assert list(map(action, await account.requests())).index("CreateTags") < BURST / 2


async def test_steps_that_wait_for_a_busy_resource_lose_their_slots_to_the_next(account, cloud):
    owner, record = owner_of(account), record_of("publicIP", await account.make("PublicIp"))

    async with AsyncExitStack() as waiting, asyncio.timeout(60):
        for _ in range(write_slots._MAX_SLOTS):
            await waiting.enter_async_context(cloud.write_slot(owner, record, deleting=False, retry=False))
            await cloud.observe(owner, [record])
        await tag_in_a_slot(cloud, owner, record)

    assert await account.written() == ["CreateTags"]


async def test_an_activity_is_deferred_when_many_calls_are_waiting_for_its_region(account, cloud, monkeypatch):
    monkeypatch.setattr(write_slots, "_MAX_WAITING", 5)
    share = FairShare(2000)

    async def check(number):
        with share.slot(f"cluster/{number}", may_defer=True):
            return await cloud.observe(owner_of(account), [record_of("net", "vpc-00000001")])

    results = await asyncio.gather(*map(check, range(20)), return_exceptions=True)

    deferred = [each for each in results if isinstance(each, Deferred)]
    assert len(deferred) == 20 - 5 - write_slots._MAX_OTHER_READS
    assert f"5 calls are waiting for Outscale's region {account.region}" in str(deferred[0])
