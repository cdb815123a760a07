"""Keeps a task queue's watcher running, and asks Temporal what the watcher needs to know."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from trueup.model import contracts
from trueup.model.machine import MACHINE_POOL
from trueup.model.watch import WATCH_FOR_DRIFT, watcher_id
from trueup.temporal.cluster_client import describe_workflow
from trueup.temporal.fan_out import for_each

_WATCHED_TYPES = (contracts.RECONCILE_CLUSTER, MACHINE_POOL, contracts.DELETE_CLUSTER)
"""A run of `DeleteCluster` shows that its cluster is no longer to be watched."""
_ENDINGS = ("Completed", "Failed", "Canceled", "Terminated", "TimedOut")
_RESTART_AFTER = 1.0
_DESCRIBE_TIMEOUT = timedelta(seconds=30)

log = logging.getLogger("trueup.watcher")


@asynccontextmanager
async def watcher_kept_running(temporal: Client, task_queue: str) -> AsyncIterator[None]:
    """Start the watcher if it is not running, and again whenever it ends, for the length of the block."""

    async def keep_running() -> None:
        while True:
            try:
                watcher = await temporal.start_workflow(
                    WATCH_FOR_DRIFT,
                    id=watcher_id(task_queue),
                    task_queue=task_queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    static_summary="Wakes the clusters whose resources change. If it ends, a worker starts it again.",
                )
                await watcher.result()
            except WorkflowFailureError as error:
                log.warning("starting the watcher again, because it has ended: %s", error.cause)
            except RPCError as error:
                log.debug("cannot reach the watcher: %s", error.message)  # The worker's pollers report an outage.
            await asyncio.sleep(_RESTART_AFTER)

    task = asyncio.create_task(keep_running())
    try:
        yield
    finally:
        task.cancel()


async def watchable_runs(
    temporal: Client, task_queue: str, *, started_after: datetime | None, ended_after: datetime
) -> list[WorkflowExecution]:
    """Return the runs of clusters and pools that are running, and those that ended their workflow, oldest first."""
    running = "ExecutionStatus = 'Running'"
    if started_after:
        running += f" AND StartTime > '{started_after.isoformat()}'"
    # The status is needed. On an SQL database, a run that has not ended has a `CloseTime` in the year 9999.
    ended = f"ExecutionStatus IN {_ENDINGS} AND CloseTime > '{ended_after.isoformat()}'"
    query = f"WorkflowType IN {_WATCHED_TYPES} AND (({running}) OR ({ended}))"
    # The task queue is filtered here, because Temporal's query language does not handle every escaped string.
    runs = [run async for run in temporal.list_workflows(query) if run.task_queue == task_queue]
    return sorted(runs, key=lambda run: run.start_time)


async def newest_runs(
    temporal: Client, task_queue: str, workflow_ids: Iterable[str]
) -> dict[str, WorkflowExecution | None]:
    """Describe each workflow, which works while Temporal cannot list. Leave out those that must be asked for again.

    A workflow that is gone, or whose id no longer belongs to a cluster or a pool of this task queue, has None.
    """
    runs: dict[str, WorkflowExecution | None] = {}

    async def describe(workflow_id: str) -> None:
        try:
            run = await describe_workflow(temporal, workflow_id)
        except RPCError as error:
            log.debug("cannot describe %s: %s", workflow_id, error.message)  # The listing's failure has been reported.
            return
        if not (run and run.task_queue == task_queue and run.workflow_type in _WATCHED_TYPES):
            runs[workflow_id] = None
        elif run.status is not WorkflowExecutionStatus.CONTINUED_AS_NEW:
            runs[workflow_id] = run

    await for_each(workflow_ids, describe)
    return runs


async def backlog_age(temporal: Client, task_queue: str) -> timedelta:
    """Return about how long the oldest task that no worker has taken yet has been waiting.

    It is always zero on a server of version 1.27 or older, which does not report it.
    """
    ages = []
    for kind in (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
        request = DescribeTaskQueueRequest(
            namespace=temporal.namespace, task_queue=TaskQueue(name=task_queue), task_queue_type=kind, report_stats=True
        )
        described = await temporal.workflow_service.describe_task_queue(request, timeout=_DESCRIBE_TIMEOUT)
        ages.append(described.stats.approximate_backlog_age.ToTimedelta())
    return max(ages)
