"""Sends a query to a workflow, again and again until a worker answers it."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.common.v1 import WorkflowExecution as RunReference
from temporalio.api.enums.v1 import QueryRejectCondition
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from trueup.temporal.diagnosis import TIMED_OUT, is_transient, why_unanswered

_QUERY_FAILED = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.FAILED_PRECONDITION)
"""The first means that a worker failed the query. The second means that the workflow's task is failing or never ran."""
_REPLAY_ATTEMPTS = 3
"""How often a closed run is queried before it counts as unreadable. A replay can fail because its worker was busy."""


@dataclass
class QueryResult:
    """The answer to a query."""

    value: Any
    closed: WorkflowExecutionStatus | None
    """How the workflow ended, or None while it runs."""


class ClosedRunQueryFailed(Exception):
    """A closed run cannot answer a query, because the workers fail to replay it or because it has never run."""

    def __init__(self, run: WorkflowExecutionDescription, error: RPCError) -> None:
        super().__init__(error.message)
        self.run, self.error = run, error


def is_closed(run: WorkflowExecution) -> bool:
    """Return whether the workflow ended with this run."""
    return run.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def query_workflow(
    temporal: Client,
    workflow_id: str,
    query: str,
    args: Sequence[Any] = (),
    *,
    patience: float,
    closed: WorkflowExecutionDescription | None = None,
) -> QueryResult | None:
    """Query the `closed` run, or else the running one, and retry for `patience` seconds. Return None if there is none.

    The call bypasses the SDK's own retries, which wait for seconds after each "query buffer is full" and overrun any
    timeout. A failed query is retried too, because on a busy worker even a sound workflow can overrun the SDK's 2 s.
    """
    converter, loop, conditions = temporal.data_converter, asyncio.get_running_loop(), QueryRejectCondition
    request = QueryWorkflowRequest(
        namespace=temporal.namespace,
        execution=RunReference(workflow_id=workflow_id, run_id=closed.run_id if closed else ""),
        query=WorkflowQuery(query_type=query, query_args=Payloads(payloads=await converter.encode(args))),
        query_reject_condition=(
            conditions.QUERY_REJECT_CONDITION_NONE if closed else conditions.QUERY_REJECT_CONDITION_NOT_OPEN
        ),
    )
    deadline, delay = loop.time() + patience, 0.05
    errors: list[RPCError] = []
    while (remaining := deadline - loop.time()) > 0:
        try:
            response = await temporal.workflow_service.query_workflow(request, timeout=timedelta(seconds=remaining))
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return None
            if not is_transient(error) and error.status not in _QUERY_FAILED:
                raise
            if error.status not in TIMED_OUT:
                errors.append(error)
        else:
            if not response.HasField("query_rejected"):
                [value] = await converter.decode(response.query_result.payloads)
                return QueryResult(value, closed.status if closed else None)
            if WorkflowExecutionStatus(response.query_rejected.status) != WorkflowExecutionStatus.CONTINUED_AS_NEW:
                return None  # Otherwise the run ended as the query came, and the next one can answer.
        if closed and sum(error.status in _QUERY_FAILED for error in errors) >= _REPLAY_ATTEMPTS:
            break
        await asyncio.sleep(delay * random.uniform(0.5, 1))  # Jitter keeps callers from colliding again.
        delay = min(delay * 1.5, 1.0)
    last_error = errors[-1] if errors else None
    if closed and last_error and last_error.status in _QUERY_FAILED:
        raise ClosedRunQueryFailed(closed, last_error)
    raise await why_unanswered(temporal, workflow_id, last_error)
