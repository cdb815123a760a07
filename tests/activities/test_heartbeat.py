"""A long wait needs few heartbeats, which Temporal Cloud bills, and can still be interrupted and resumed."""

from datetime import timedelta

import pytest

from tests.promises.test_kills import killable
from tests.rig.fleet import own_fleet
from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from trueup.activities import heartbeat, step_attempt
from trueup.model import contracts
from trueup.model.plan import Action
from trueup.model.resource import Operation

SMALL = {"subnets": [{"name": "all", "role": "cluster", "routeTable": False, "natGateway": False}]}


async def long_wait_of(workflow):
    """Wait until an activity with the long heartbeat time-out is running, and return Temporal's description of it."""

    async def poll():
        pending = (await workflow.describe()).raw_description.pending_activities
        started = (each for each in pending if each.HasField("last_started_time"))
        return next((each for each in started if each.activity_options.heartbeat_timeout.seconds == 90), None)

    return await until(poll)


async def heartbeat_timeouts(workflow, activity_type):
    scheduled = [event.activity_task_scheduled_event_attributes for event in (await workflow.fetch_history()).events]
    return [each.heartbeat_timeout.seconds for each in scheduled if each.activity_type.name == activity_type]


async def polls_of(tenant):
    return [call["path"] for call in await tenant.requests() if "/operation" in call["path"].lower()]


async def start_stalled_delete(tenant):
    await tenant.fault("DELETE", "resourceGroups/[^/]+$", when="stall", times=1)
    await tenant.client.delete(tenant.name, wait=False)
    await tenant.held()


async def test_a_long_wait_sends_no_heartbeat_until_it_is_interrupted(tenant, monkeypatch):
    await tenant.apply(**SMALL)
    monkeypatch.setattr(step_attempt, "_FIRST_HAND_OVER_AFTER", 0.2)
    monkeypatch.setattr(heartbeat, "_WIDEST_MARGIN", -3600)  # No regular heartbeat can bring the cancellation.
    monkeypatch.setattr(heartbeat, "_FIRST_PAUSE", 0.02)
    await start_stalled_delete(tenant)
    await long_wait_of(tenant.workflow)
    await tenant.clear_log()

    async def has_polled_again():
        return len(await polls_of(tenant)) > 2

    await until(has_polled_again)
    assert not (await long_wait_of(tenant.workflow)).HasField("last_heartbeat_time")

    await tenant.client.forget(tenant.name)

    assert await heartbeat_timeouts(tenant.workflow, contracts.DELETE_RESOURCE) == [10, 90]
    events = (await tenant.workflow.fetch_history()).events
    assert not any(event.HasField("activity_task_timed_out_event_attributes") for event in events)


@pytest.mark.parametrize(
    ("action", "revision", "goes_on"),
    [(Action.CREATE, "1", True), (Action.UPDATE, "1", True), (Action.DELETE, "1", False), (Action.CREATE, "2", False)],
)
def test_only_the_same_work_goes_on_with_an_operation(action, revision, goes_on):
    operation = Operation(progress={}, action="create", revision="1")

    assert operation.is_continued_by(action, revision) is goes_on


async def test_a_forwarding_run_that_has_followed_for_long_goes_on_as_a_long_wait(tenant, monkeypatch):
    monkeypatch.setattr(contracts, "LONG_FOLLOW", timedelta(seconds=1))
    await tenant.fault("PUT", "/virtualNetworks/[^/]+$", when="stall", times=1)
    options = {"id": f"from-the-ui-{tenant.name}", "task_queue": contracts.TASK_QUEUE}
    run = await tenant.stack.temporal.start_workflow("CreateCluster", tenant.manifest(**SMALL), **options)
    await tenant.held()

    assert (await long_wait_of(run)).activity_type.name == contracts.FOLLOW_REQUEST

    await tenant.release()
    assert (await run.result())["phase"] == "Ready"


@pytest.mark.long
async def test_a_turn_that_has_followed_for_long_goes_on_as_a_long_wait(tenant, monkeypatch):
    monkeypatch.setattr(contracts, "LONG_FOLLOW", timedelta(seconds=1))
    await tenant.fault("PUT", "/virtualNetworks/[^/]+$", when="stall", times=1)
    async with own_fleet(tenant) as fleet:
        await fleet.start([fleet.manifest("dev")])
        await tenant.held()

        await long_wait_of(fleet.turn("dev"))

        await tenant.release()
        assert (await fleet.end()).phase == "Succeeded"


@pytest.mark.soak  # It waits out the first minute of an operation, and then the long time-out.
@pytest.mark.timeout(400)
async def test_a_long_wait_whose_worker_is_killed_is_resumed_without_a_second_write(stack, tmp_path):
    async with killable(stack, tmp_path / "temporal.db", ("worker",)) as (own, crash), own_tenant(own) as tenant:
        await tenant.apply(**SMALL)
        await start_stalled_delete(tenant)
        await long_wait_of(tenant.workflow)

        await crash(tenant.release)

        assert (await tenant.client.wait(tenant.name, "Deleted")).leftovers == []
        assert [write for write in await tenant.written() if write[0] == "DELETE"] == [("DELETE", tenant.group)]
