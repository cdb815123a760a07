"""Follows how a cluster or a pool is watched, from its memo and its history."""

from datetime import UTC, datetime
from itertools import pairwise

from temporalio.api.enums.v1 import EventType

from tests.rig.stack import until
from trueup.model.watch import WAKE_SIGNAL, WATCH_MEMO, WatchStatus

_CHECKS = ("MakePlan", "PlanPool")


async def watch_status(handle):
    return await (await handle.describe()).memo_value(WATCH_MEMO, None, type_hint=WatchStatus)


async def watched(handle):
    """Wait until the workflow relies on the watcher, and return its memo."""

    async def relies():
        status = await watch_status(handle)
        return status if status and status.accepted and status.is_current else None

    return await until(relies)


async def events_since(temporal, workflow_id, since):
    """Return a workflow's events after this time, from all of its runs, oldest first."""
    found, run_id = [], None
    while run_id != "":
        events = (await temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()).events
        found[:0] = [event for event in events if event.event_time.ToDatetime(since.tzinfo) > since]
        if events[0].event_time.ToDatetime(since.tzinfo) <= since:
            break
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


def story(events):
    """Reduce events to "woken", "timer" and the names of the activities that were scheduled."""
    told = []
    for event in events:
        if event.workflow_execution_signaled_event_attributes.signal_name == WAKE_SIGNAL:
            told.append("woken")
        elif event.event_type == EventType.EVENT_TYPE_TIMER_FIRED:
            told.append("timer")
        elif name := event.activity_task_scheduled_event_attributes.activity_type.name:
            told.append(name)
    return told


async def repaired_on_wake_up(tenant, handle, drift_until_noticed):
    """Return whether a wake-up, and no timer, begins the check that finds drift.

    The workflow's own rare check can come first by chance, so the drift is made up to six times.
    """
    for _ in range(6):
        await watched(handle)
        since = datetime.now(UTC)
        await drift_until_noticed()
        told = story(await events_since(tenant.stack.temporal, handle.id, since))
        if told[:1] == ["woken"] and "timer" not in told[:3]:
            return True
    return False


async def rests_without_the_cloud(tenant, handle, read_kubernetes):
    """Return whether the workflow reads Kubernetes in intervals that follow each other, and makes no whole check.

    Azure answers nothing in that time, so a read that needed it would not end. The workflow's own rare check can come
    by chance, so this is tried up to six times.
    """
    for _ in range(6):
        await _until_next_read(tenant, handle, read_kubernetes)
        await tenant.fault(None, when="hold")
        since = datetime.now(UTC)

        async def next_two(since=since):
            work = await _work_since(tenant, handle, since)
            return work[:2] if len(work) > 1 or set(work) - {read_kubernetes} else None

        try:
            if await until(next_two) == [read_kubernetes] * 2:  # The second begins only when the first has ended.
                return True
        finally:
            await tenant.clear_faults()
            await tenant.release()
    return False


async def noticed_in_kubernetes(tenant, handle, read_kubernetes, change_until_noticed):
    """Return whether a read of Kubernetes, and no wake-up or rare check, leads to the check that finds a change.

    The change is made up to six times, for the reason given in `repaired_on_wake_up`.
    """
    for _ in range(6):
        since = await _until_next_read(tenant, handle, read_kubernetes)
        await change_until_noticed()
        told = story(await events_since(tenant.stack.temporal, handle.id, since))
        if any(first == read_kubernetes and then in _CHECKS for first, then in pairwise(told)):
            return True
    return False


async def _work_since(tenant, handle, since):
    return [each for each in story(await events_since(tenant.stack.temporal, handle.id, since)) if each != "timer"]


async def _until_next_read(tenant, handle, read_kubernetes):
    """Wait until a read of Kubernetes is the last thing that the workflow has begun, and return a time before it."""
    await watched(handle)
    since = datetime.now(UTC)

    async def is_last():
        return (await _work_since(tenant, handle, since))[-1:] == [read_kubernetes]

    await until(is_last)
    return since
