"""An account that is overloaded or silent leaves the worker to the others, and its own work only waits."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import pytest

from tests.rig.pools import BARE, Pools, pool
from tests.rig.stack import PATIENCE, until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.clouds import fair_share
from trueup.starter import Client

SLOTS = 6


@pytest.fixture
async def small(stack, monkeypatch):
    """A stack whose worker has few activity slots, and shows a deferral at once."""
    monkeypatch.setattr(worker, "_ACTIVITY_SLOTS", SLOTS)
    monkeypatch.setattr(fair_share, "_SHORTEST_DEFERRAL", 1.0)
    monkeypatch.setattr("trueup.activities.failures._WAIT_UNTIL", timedelta(0))
    settings = stack.settings | {"TRUEUP_TASK_QUEUE": f"admission-{uuid4()}"}
    async with worker.running(settings):
        yield replace(stack, settings=settings, client=await Client.connect(settings, patience=PATIENCE))


@asynccontextmanager
async def crowded(tenant, clusters):
    """Start creates whose first operations go on until the block ends, and give their names."""
    names = [f"{tenant.name}-{number}" for number in range(clusters)]
    await tenant.fault("PUT", when="stall")
    for name in names:
        await tenant.client.apply(tenant.manifest(name, **BARE), wait=False)

    async def holds_its_share():
        return len(await tenant.held()) >= SLOTS / 2

    await until(holds_its_share)
    yield names
    await tenant.clear_faults()
    await tenant.release()


async def test_a_subscription_with_work_for_all_of_the_workers_slots_holds_up_no_other(small):
    async with own_tenant(small) as busy, own_tenant(small) as other, crowded(busy, SLOTS):
        assert (await other.apply(**BARE)).phase == "Ready"

        await busy.client.apply(busy.manifest(**BARE), wait=False)
        message = (await busy.condition("RateLimit")).message
        assert f"subscription {busy.subscription} has its whole share" in message
        assert len(await busy.held()) == SLOTS / 2


@pytest.mark.long
async def test_creates_and_a_reconcile_wait_for_their_turn_and_none_fails(small):
    async with own_tenant(small) as busy:
        await Pools(busy).apply(pool(1))
        async with crowded(busy, SLOTS) as names:
            reconciling = asyncio.create_task(busy.client.reconcile(busy.name))
            await busy.condition("RateLimit")
            assert (await busy.client.plan(busy.manifest(f"{busy.name}-new"))).changes  # Previews have their own share.

        assert (await reconciling).conditions == []
        await asyncio.gather(*(busy.client.wait(name, "Ready") for name in names))
        assert "DELETE" not in [method for method, _ in await busy.written()]


@pytest.mark.long
async def test_previews_of_a_subscription_that_does_not_answer_hold_up_no_other_and_none_fails(small):
    async with own_tenant(small) as silent, own_tenant(small) as other:
        await silent.fault("GET", when="hold")
        plans = asyncio.gather(*(silent.client.plan(silent.manifest(**BARE)) for _ in range(SLOTS + 1)))
        await silent.held()

        assert (await other.client.plan(other.manifest(**BARE))).changes

        await silent.clear_faults()
        await silent.release()
        assert all(preview.changes for preview in await plans)
