"""One slow machine holds only its own part of a roll's budget."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.api.enums.v1 import EventType

from tests.rig.operations import with_own_queue
from tests.rig.pools import OTHER_SIZE, Pools, pool, states
from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.model.contracts import CREATE_RESOURCE
from trueup.model.machine import COMMAND_SIGNAL
from trueup.starter import RequestFailed

TWO_AT_A_TIME = {"budgets": [{"nodes": "2"}]}


async def start_roll(pools, replicas, method, number):
    """Begin to replace every machine, while one operation on the machine of this number does not end."""
    await pools.apply(pool(replicas, disruption=TWO_AT_A_TIME))
    before = await pools.vms()
    await pools.tenant.clear_log()
    await pools.tenant.fault(method, f"/virtualMachines/{pools.machine(number)}$", when="stall", times=1)
    await pools.client.apply(pools.manifest(pool(replicas, vmSize=OTHER_SIZE, disruption=TWO_AT_A_TIME)), wait=False)
    await pools.tenant.held()
    return before


@pytest.mark.parametrize(
    ("method", "number", "meanwhile"),
    [
        ("DELETE", 1, {1: "Deleting"} | dict.fromkeys((5, 6, 7, 8), "Ready")),
        ("PUT", 5, {5: "Creating"} | dict.fromkeys((1, 6, 7, 8), "Ready")),
    ],
    ids=["delete", "launch"],
)
@pytest.mark.long
async def test_the_other_machines_are_replaced_while_one_operation_is_slow(tenant, pools, method, number, meanwhile):
    before = await start_roll(pools, 4, method, number)

    status = await pools.wait_for_status(lambda status: states(status) == meanwhile)

    assert status.phase == "Updating"
    await tenant.release()
    await pools.wait_for_status(lambda status: status.phase == "Ready" and sorted(states(status)) == [5, 6, 7, 8])
    assert await pools.has_exactly(4)
    fewest, most = await pools.fewest_and_most(before)
    assert fewest == 4
    assert most <= 6
    writes = await pools.vm_writes()
    assert len(writes) == len(set(writes)) == 8


@pytest.mark.long
async def test_a_slow_launch_is_handed_to_the_next_run_and_is_not_sent_again(tenant, pools):
    before = await start_roll(pools, 30, "PUT", 31)
    first_run = (await pools.workflow().describe()).run_id

    await pools.wait_for_status(lambda status: sorted(states(status)) == [1, *range(31, 61)])

    assert (await pools.workflow().describe()).run_id != first_run
    await tenant.release()
    await until(lambda: pools.has_exactly(30))
    assert (await pools.fewest_and_most(before))[1] <= 32
    writes = await pools.vm_writes()
    assert len(writes) == len(set(writes)) == 60


async def pause_during_slow_launch(pools):
    """Pause while a launch is stalled, and check in the pool's history that the pause was answered only after it."""
    tenant = pools.tenant
    await start_roll(pools, 2, "PUT", 3)
    await pools.wait_for_status(lambda status: sorted(states(status)) == [1, 3, 4])
    described = await pools.workflow().describe()
    run = tenant.stack.temporal.get_workflow_handle(described.id, run_id=described.run_id)
    earlier, pause = len((await run.fetch_history()).events), asyncio.create_task(tenant.client.pause(tenant.name))

    async def events_since_the_command():
        events = (await run.fetch_history()).events[earlier:]
        signals = [event.workflow_execution_signaled_event_attributes.signal_name for event in events]
        since = events[signals.index(COMMAND_SIGNAL) :] if COMMAND_SIGNAL in signals else []
        return [event.event_type for event in since]

    async def has_taken_the_command():
        return EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED in await events_since_the_command()

    await until(has_taken_the_command)
    before_release = await events_since_the_command()
    await tenant.release()

    assert (await pause).phase == "Paused"
    assert EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED not in before_release
    history = (await run.fetch_history()).events
    types = {event.event_id: event.activity_task_scheduled_event_attributes.activity_type.name for event in history}
    cancelled = [
        types.get(event.activity_task_cancel_requested_event_attributes.scheduled_event_id) for event in history
    ]
    assert CREATE_RESOURCE not in cancelled
    assert await pools.numbers() == [1, 3, 4]


@pytest.mark.long
async def test_a_pause_waits_for_the_slow_machine_and_starts_no_other(pools):
    await pause_during_slow_launch(pools)


@pytest.mark.long
async def test_a_pause_that_fills_the_history_still_waits_for_the_slow_machine(stack, monkeypatch):
    def is_full_once_paused(limits, times):
        return workflow.instance().state.command.paused and not workflow.info().continued_run_id

    monkeypatch.setattr("trueup.workflows.pool.workflow.history_is_full", is_full_once_paused)
    own = await with_own_queue(stack)
    async with worker.running(own.settings), own_tenant(own) as tenant:
        await pause_during_slow_launch(Pools(tenant))


async def test_a_reconcile_is_answered_by_a_new_try_of_blocked_work_and_not_by_the_last(tenant, pools):
    await pools.apply(pool(1))
    await tenant.deny(f"{pools.machine(1)}-nic$", "DELETE")
    await tenant.remove(pools.id(1))
    with pytest.raises(RequestFailed, match="RequestDisallowedByPolicy"):
        await pools.reconcile()
    await tenant.clear_faults()

    status = await pools.reconcile()

    assert (status.conditions, states(status), await pools.has_exactly(1)) == ([], {2: "Ready"}, True)
