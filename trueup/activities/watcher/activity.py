"""The watcher's one activity. Each attempt learns from Temporal which workflows to watch for."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import activity
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from trueup.activities.watcher.backlog import Backlog
from trueup.activities.watcher.watch_list import WatchList
from trueup.clouds.connections import Connections
from trueup.clouds.protocol import IDLE
from trueup.model.rounds import LONGEST_BETWEEN_CHECKS
from trueup.model.watch import WATCH_CLOUDS
from trueup.telemetry import metrics
from trueup.temporal.watcher import newest_runs, watchable_runs

_LIFETIME = 3600.0
"""After this many seconds the activity starts again, well before its time-out.

It then drops what it knew of workflows that have ended, and slows its pace if the shortest interval has grown.
"""
_FULL_LISTING_EVERY = 600.0
"""The seconds between listings of all workflows, in case the queries for recent runs have missed one."""
_LOST_RUNS_MATTER_FOR = timedelta(seconds=LONGEST_BETWEEN_CHECKS)
"""How far back to look for terminated runs. By then, a pool's cluster or a cluster's pools have noticed themselves."""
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
                backlog = Backlog(activity.client(), activity.info().task_queue)
                watched = WatchList(activity.client(), self.connections, tasks, pace, backlog)
                tasks.create_task(backlog.keep_measuring())
                tasks.create_task(_send_heartbeats(watched))
                await _follow_workflows(watched, pace)
                next_pace = watched.shortest_interval
                raise _Finished
        except* _Finished:
            pass
        finally:
            metrics.WATCHED.set(0)
        return next_pace


async def _follow_workflows(watched: WatchList, pace: float) -> None:
    """Keep the watched workflows up to date, until the activity's time is up or a workflow needs a quicker pace."""
    info, began = activity.info(), time.monotonic()
    newest: datetime = info.started_time  # This is by Temporal's clock, as the runs' times are.
    next_full_listing = 0.0
    while True:
        age = time.monotonic() - began
        now, is_full = info.started_time + timedelta(seconds=age), age >= next_full_listing
        since = now - _LOST_RUNS_MATTER_FOR if is_full else max(newest - _LISTING_LAG, now - _LONGEST_LISTING_LAG)
        try:
            runs = await watchable_runs(
                activity.client(), info.task_queue, started_after=None if is_full else since, ended_after=since
            )
        except RPCError as error:
            log.warning("cannot list the workflows to watch for, and trying again: %s", error.message)
            if not watched.has_taken_runs:
                await _take_from_checkpoint(watched)
        else:
            await _take(watched, runs)
            newest = max([newest, *(run.close_time or run.start_time for run in runs)])
            if is_full:
                next_full_listing = age + _FULL_LISTING_EVERY
            # The next activity has no checkpoint, so this one ends only while the listing works.
            if age > _LIFETIME or watched.shortest_interval < pace:
                return
        await asyncio.sleep(min(max(watched.shortest_interval / 2, _SHORTEST_POLL), _LONGEST_POLL))


async def _take_from_checkpoint(watched: WatchList) -> None:
    """Describe each workflow that an earlier attempt watched for, which works while Temporal's listing is down."""
    try:
        runs = await newest_runs(activity.client(), activity.info().task_queue, watched.checkpoint().workflow_ids())
    except RPCError as error:
        log.warning("cannot describe the workflows to watch for, and trying again: %s", error.message)
    else:
        await _take(watched, runs)


async def _take(watched: WatchList, runs: Sequence[WorkflowExecution]) -> None:
    had_none = not len(watched)
    await watched.take(runs)
    metrics.WATCHED.set(len(watched))
    if had_none and len(watched):  # The first regular heartbeat can be minutes away.
        activity.heartbeat(*watched.checkpoint())


async def _send_heartbeats(watched: WatchList) -> None:
    timeout = (activity.info().heartbeat_timeout or timedelta()).total_seconds()
    while True:
        await asyncio.sleep(max(timeout - _HEARTBEAT_MARGIN, timeout / 2))
        activity.heartbeat(*watched.checkpoint())
