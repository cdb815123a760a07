"""The watcher's one activity. What it knows is only in its memory, and each attempt learns it from Temporal."""

import asyncio
import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import activity
from temporalio.service import RPCError

from trueup.activities.watcher.watched_workflows import WatchedWorkflows
from trueup.clouds.connections import Connections
from trueup.clouds.protocol import IDLE
from trueup.model.watch import WATCH_CLOUDS
from trueup.telemetry import metrics
from trueup.temporal.watcher import watchable_runs

_LIFETIME = 3600.0
"""After this many seconds the activity starts again with a full listing of workflows, in case it has missed one."""
_LISTING_LAG = timedelta(seconds=30)
"""Temporal's listing can show a run late, so each query goes back this far before the newest run that was seen."""
_LONGEST_LISTING_LAG = timedelta(minutes=2)
"""It goes back no further than this, or a burst of runs with none after it would be listed again and again."""
_SHORTEST_POLL, _LONGEST_POLL = 0.5, 10.0
_HEARTBEAT_MARGIN = 8.0
"""A heartbeat is sent this many seconds before its time-out, or half-way there. Temporal Cloud bills for each."""

log = logging.getLogger("trueup.watcher")


class _Finished(Exception):
    """Ends a task group, which cancels all of its tasks."""


@dataclass
class WatcherActivities:
    """Watches the clouds for all the clusters and pools of a task queue. It only reads, and sends signals."""

    connections: Connections

    @activity.defn(name=WATCH_CLOUDS)
    async def watch(self, pace: float) -> float:
        """Watch until it is time to start again, and return the pace for that."""
        IDLE.set(True)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_send_heartbeats())
                watched = WatchedWorkflows(activity.client(), self.connections, tasks, pace)
                await _follow_workflows(watched, pace)
                next_pace = watched.shortest_interval
                raise _Finished
        except* _Finished:
            pass
        finally:
            metrics.WATCHED.set(0)
        return next_pace


async def _follow_workflows(watched: WatchedWorkflows, pace: float) -> None:
    """Keep the watched workflows up to date, until the activity's time is up or a workflow needs a quicker pace."""
    info, began = activity.info(), time.monotonic()
    newest: datetime = info.started_time  # This is by Temporal's clock, as the runs' times are.
    since = None
    while (age := time.monotonic() - began) < _LIFETIME:
        try:
            runs = await watchable_runs(activity.client(), info.task_queue, since)
        except RPCError as error:
            log.warning("cannot list the workflows to watch for, and trying again: %s", error.message)
        else:
            for run in runs:
                await watched.take(run)
                newest = max(newest, run.close_time or run.start_time)
            since = max(newest - _LISTING_LAG, info.started_time + timedelta(seconds=age) - _LONGEST_LISTING_LAG)
            metrics.WATCHED.set(len(watched))
        if (shortest := watched.shortest_interval) < pace:
            return
        await asyncio.sleep(min(max(shortest / 2, _SHORTEST_POLL), _LONGEST_POLL))


async def _send_heartbeats() -> None:
    timeout = (activity.info().heartbeat_timeout or timedelta()).total_seconds()
    while True:
        await asyncio.sleep(max(timeout - _HEARTBEAT_MARGIN, timeout / 2))
        activity.heartbeat()
