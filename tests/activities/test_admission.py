"""An account that is overloaded or silent leaves the worker to the others, and its own work only waits."""

import asyncio
import math
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from uuid import uuid4

import pytest
from temporalio import workflow
from temporalio.testing import ActivityEnvironment
from temporalio.worker import Worker

from tests.plan.pool.bench import OWNER, settled
from tests.rig.pools import BARE, Pools, pool
from tests.rig.stack import PATIENCE, until
from tests.rig.tenant import own_tenant
from tests.rig.watching import events_since, story
from trueup import worker
from trueup.activities import admission
from trueup.activities.heartbeat import HeartbeatDetails
from trueup.activities.pool.activities import PoolActivities
from trueup.clouds import fair_share
from trueup.clouds.azure.api import rate_limiter
from trueup.clouds.connections import Connections
from trueup.model.contracts import MAKE_PLAN, StepInput
from trueup.model.machine import NodeInput, PoolPlan, PoolState
from trueup.model.plan import Action
from trueup.model.resource import Record
from trueup.model.state import FORMAT
from trueup.starter import Client, RequestFailed
from trueup.workflows.cluster import compensation
from trueup.workflows.limits import POOL_LIMITS
from trueup.workflows.pool.plan_runner import PoolPlanRunner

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


@pytest.mark.long
async def test_a_rollback_that_only_waits_for_its_turn_is_not_reported_as_held_up(small, monkeypatch):
    monkeypatch.setattr(compensation, "_ATTEMPTS_BEFORE_ANSWER", 0)
    async with own_tenant(small) as tenant:
        await tenant.fault("PUT", "resourceGroups/[^/]+$", when="hold", times=1)
        await tenant.deny("/virtualNetworks/[^/]+$")
        applying = asyncio.create_task(tenant.apply(**BARE))
        await tenant.held()
        with monkeypatch.context() as every_plan_is_deferred:
            every_plan_is_deferred.setattr(rate_limiter, "_MAX_PLAN_WAIT", -math.inf)
            await tenant.release()
            await tenant.condition("RateLimit")

        with pytest.raises(RequestFailed, match="RequestDisallowedByPolicy") as failure:
            await applying
        assert "held up" not in str(failure.value)
        assert await tenant.cloud() == {}


@asynccontextmanager
async def deferring_steps(tenant, monkeypatch, seconds, **spec):
    """Start a create, and tell each of its steps to come back in so many seconds until the block ends."""
    with monkeypatch.context() as patch:
        patch.setattr(fair_share, "_SHORTEST_DEFERRAL", seconds)
        patch.setattr(rate_limiter, "_MAX_STEP_WAIT", -math.inf)
        await tenant.client.apply(tenant.manifest(**BARE, **spec), wait=False)
        await tenant.condition("RateLimit")
        run_id = (await tenant.workflow.describe()).run_id
        yield tenant.stack.temporal.get_workflow_handle(tenant.workflow.id, run_id=run_id)


async def plans_made(run):
    events = (await run.fetch_history()).events
    return [event.activity_task_scheduled_event_attributes.activity_type.name for event in events].count(MAKE_PLAN)


async def test_deferred_steps_go_on_without_spending_reads_on_a_new_plan(small, monkeypatch):
    async with own_tenant(small) as tenant:
        async with deferring_steps(tenant, monkeypatch, 2) as create:
            assert not await tenant.writes()

        assert (await tenant.client.wait(tenant.name, "Ready")).conditions == []
        assert await plans_made(create) == 1


async def test_a_deferred_step_leaves_alone_what_someone_else_has_made_meanwhile(small, monkeypatch):
    async with own_tenant(small) as tenant:
        async with deferring_steps(tenant, monkeypatch, 2):
            await tenant.put(tenant.group, tags={"made": "by hand"})
            await tenant.clear_log()

        await tenant.client.wait(tenant.name, "Ready")
        await tenant.client.delete(tenant.name)

        assert (await tenant.get(tenant.group))["tags"] == {"made": "by hand"}


@pytest.mark.long
async def test_a_deferred_removal_is_planned_again_and_spares_what_others_have_begun_to_use(small, monkeypatch):
    subnet = {"name": "main", "role": "cluster", "cidrs": ["10.0.0.0/24"]}
    async with own_tenant(small) as tenant:
        await tenant.apply(subnets=[subnet])
        [gateway] = [found for found in await tenant.cloud() if "/natGateways/" in found]
        theirs = await tenant.their_vnet(machines="10.9.1.0/24") + "/subnets/machines"
        since = datetime.now(UTC)

        async def after_each_wait():
            told = story(await events_since(small.temporal, tenant.workflow.id, since))
            return [then for first, then in pairwise(told) if first == "timer"]

        with monkeypatch.context() as patch:
            patch.setattr(rate_limiter, "_MAX_STEP_WAIT", -math.inf)
            without_gateway = tenant.manifest(subnets=[subnet | {"natGateway": False}])
            await tenant.client.apply(without_gateway, allow_destroy=True, wait=False)
            await tenant.condition("RateLimit")
            await tenant.put(theirs, {"addressPrefix": "10.9.1.0/24", "natGateway": {"id": gateway}})
            since = datetime.now(UTC)
            assert set(await until(after_each_wait)) == {MAKE_PLAN}
        await tenant.client.wait(tenant.name, "Ready")

        assert ("DELETE", gateway) not in await tenant.written()


async def test_a_pause_ends_the_wait_of_deferred_steps(small, monkeypatch):
    async with own_tenant(small) as tenant, deferring_steps(tenant, monkeypatch, 3600):
        assert (await tenant.client.pause(tenant.name)).phase == "Paused"
        assert not await tenant.writes()


async def test_a_create_that_only_waits_for_its_turn_finishes_before_it_expires(small, monkeypatch):
    async with own_tenant(small) as tenant:
        with monkeypatch.context() as every_step_is_deferred:
            every_step_is_deferred.setattr(rate_limiter, "_MAX_STEP_WAIT", -math.inf)
            applying = asyncio.create_task(tenant.apply(**BARE, expireAfter="1ms"))

            async def has_planned_again():
                return await plans_made(tenant.workflow) > 1

            await tenant.condition("RateLimit")
            await until(has_planned_again)

        await applying
        await tenant.client.wait(tenant.name, "Deleted")


async def test_an_expiry_does_not_cut_short_the_wait_of_deferred_steps(small, monkeypatch):
    async with own_tenant(small) as tenant, deferring_steps(tenant, monkeypatch, 3600, expireAfter="1m") as create:

        async def timers():
            started = [event.timer_started_event_attributes for event in (await create.fetch_history()).events]
            return [timer.start_to_fire_timeout.seconds for timer in started if timer.timer_id]

        assert max(await until(timers)) > 60


@workflow.defn(sandboxed=False)
class RunPoolPlan:
    """Runs one plan as a pool does, and returns what the pool would go on from."""

    @workflow.run
    async def run(self, state: PoolState, plan: PoolPlan) -> tuple[list[str], bool, float]:
        runner = PoolPlanRunner(state, state.command, plan)
        await runner.run()
        return [each.reason for each in runner.conditions], runner.is_draining, runner.retry_after


async def test_a_deferred_drain_is_still_under_way_and_comes_back_in_its_turn(stack, monkeypatch):
    monkeypatch.setattr("trueup.activities.failures._WAIT_UNTIL", timedelta(0))
    bench, queue = settled(replicas=1), f"drain-{uuid4()}"
    state = PoolState(format=FORMAT, uid="uid", command=bench.command, inventory=bench.inventory, limits=POOL_LIMITS)
    [name] = bench.machines
    node = NodeInput(name=name, access=bench.command.api_access, since=bench.now, deadline=bench.now)
    plan, drain = PoolPlan(inventory=bench.inventory, drains=[node]), PoolActivities(Connections({})).drain_node
    no_free_slot = admission.Admission(0)

    async with Worker(
        stack.temporal, task_queue=queue, workflows=[RunPoolPlan], activities=[drain], interceptors=[no_free_slot]
    ):
        outcome = await stack.temporal.execute_workflow(RunPoolPlan.run, args=[state, plan], id=queue, task_queue=queue)

    assert outcome == (["RateLimit"], True, pytest.approx(5))


@pytest.mark.parametrize(
    ("left", "may_defer"),
    [(HeartbeatDetails(), True), (HeartbeatDetails(writes=1), False), (HeartbeatDetails(create_sent_at=1), False)],
    ids=["nothing sent", "write accepted", "create unanswered"],
)
def test_a_step_is_deferred_only_if_no_earlier_attempt_may_have_written(left, may_defer):
    attempt = ActivityEnvironment()
    attempt.info = replace(attempt.info, attempt=2, heartbeat_details=[left.to_json()])
    step = StepInput(owner=OWNER, action=Action.CREATE, record=Record(key="subnet/all", kind="subnet", name="all"))

    assert attempt.run(admission._may_defer, step) is may_defer
