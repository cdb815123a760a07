"""Follows a cluster's status, and a request to its outcome.

Temporal Cloud bills each query. A workflow's state changes only when its history grows, so a follower describes the
workflow, which is not billed, and queries it only when the description has changed.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from datetime import timedelta

from temporalio.service import RPCError, RPCStatusCode

from trueup.model.contracts import Progress, cluster_workflow_id
from trueup.model.errors import NoWorker, Overloaded, UnknownCluster, WorkflowStuck
from trueup.model.request import Outcome
from trueup.model.status import Condition, Phase, Status
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.diagnosis import is_transient

_LONGEST_SILENCE = 30.0
"""A workflow that seems unchanged is still queried after this many seconds, to find out if its workers have gone."""

log = logging.getLogger("trueup.client")


async def follow_progress(clusters: ClusterClient, name: str, request_id: str = "") -> AsyncIterator[Progress]:
    """Poll the cluster's progress, and yield it after each poll, until the caller stops.

    It outlasts a lost worker, an outage of Temporal and a stuck workflow, since the request goes on after each.
    The first two are logged. A stuck workflow cannot report on itself, so its condition is added here.
    """
    loop, delay, logged = asyncio.get_running_loop(), 0.05, ""
    seen, query_by = None, 0.0
    last = Progress(
        status=Status(name=name, phase=Phase.DEGRADED), outcome=Outcome(request_id=request_id, state="running")
    )
    while True:
        try:
            # The description comes first, so a change that the answer misses shows in the next description.
            position = await _position(clusters, name)
            if position != seen or loop.time() > query_by:
                last = await clusters.progress(name, request_id)
                seen, query_by = position, loop.time() + _LONGEST_SILENCE
            logged = ""
            yield last
        except WorkflowStuck as error:
            stuck = last.model_copy(deep=True)
            stuck.status.conditions.insert(0, Condition(reason="WorkflowStuck", message=str(error)))
            yield stuck
        except (NoWorker, Overloaded, RPCError) as error:
            if isinstance(error, RPCError) and not is_transient(error):
                raise
            cause = "Temporal does not answer" if isinstance(error, RPCError) else str(error)
            if cause != logged:
                log.warning(f"still waiting for cluster {name}: {cause}")
            logged = cause
        await asyncio.sleep(delay)
        delay = min(delay * 1.05, 1.0)  # The delay stays near a twentieth of the time waited so far.


async def _position(clusters: ClusterClient, name: str) -> tuple[str, int, int]:
    """Return the newest run, its history's length, and the attempts of its activities, which show a lost worker."""
    handle = clusters.temporal.get_workflow_handle(cluster_workflow_id(name))
    try:
        run = await handle.describe(rpc_timeout=timedelta(seconds=clusters.patience))
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            raise UnknownCluster(name) from None
        raise
    return run.run_id, run.history_length, sum(each.attempt for each in run.raw_description.pending_activities)
