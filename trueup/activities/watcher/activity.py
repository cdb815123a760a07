"""The watcher's one activity. Each attempt learns from Temporal which workflows to watch for."""

import asyncio
import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import activity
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
                watch_list = WatchList(activity.client(), self.connections, tasks, pace, backlog)
                tasks.create_task(backlog.keep_measuring())
                tasks.create_task(_send_heartbeats(watch_list))
                await _follow_workflows(watch_list, pace)
                next_pace = watch_list.shortest_interval
                raise _Finished
        except* _Finished:
            pass
        finally:
            metrics.WATCHED.set(0)
        return next_pace


async def _follow_workflows(watch_list: WatchList, pace: float) -> None:
    """Keep the watched workflows up to date, until the activity's time is up or a workflow needs a quicker pace."""
    temporal, info, began = activity.client(), activity.info(), time.monotonic()
    newest: datetime = info.started_time  # This is by Temporal's clock, as the runs' times are.
    next_full_listing = 0.0
    while True:
        age = time.monotonic() - began
        now, is_full = info.started_time + timedelta(seconds=age), age >= next_full_listing
        since = now - _LOST_RUNS_MATTER_FOR if is_full else max(newest - _LISTING_LAG, now - _LONGEST_LISTING_LAG)
        try:
            runs = await watchable_runs(
                temporal, info.task_queue, started_after=None if is_full else since, ended_after=since
            )
        except RPCError as error:
            log.warning("cannot list the workflows to watch for, and trying again: %s", error.message)
            await watch_list.take_described(await newest_runs(temporal, info.task_queue, watch_list.ids_to_find))
        else:
            was_empty = not watch_list
            await watch_list.take_listed(runs)
            newest = max([newest, *(run.close_time or run.start_time for run in runs)])
            should_end = age > _LIFETIME or watch_list.shortest_interval < pace
            if should_end and is_full:  # The next activity has no checkpoint, so it depends on such a listing working.
                return
            if should_end:
                next_full_listing = age
                continue
            if is_full:
                next_full_listing = age + _FULL_LISTING_EVERY
            if was_empty and watch_list:  # The first regular heartbeat can be minutes away.
                activity.heartbeat(*watch_list.checkpoint())
        metrics.WATCHED.set(len(watch_list))
        await asyncio.sleep(min(max(watch_list.shortest_interval / 2, _SHORTEST_POLL), _LONGEST_POLL))


async def _send_heartbeats(watch_list: WatchList) -> None:
    timeout = (activity.info().heartbeat_timeout or timedelta()).total_seconds()
    while True:
        await asyncio.sleep(max(timeout - _HEARTBEAT_MARGIN, timeout / 2))
        activity.heartbeat(*watch_list.checkpoint())
