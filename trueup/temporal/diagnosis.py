"""Says why a call to a workflow has failed or got no answer."""

import re
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType, PendingWorkflowTaskState
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from trueup.model.errors import NoWorker, Overloaded, Refused, Unanswered, WorkflowStuck, refusal
from trueup.model.failure import Failure

TIMED_OUT = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
_OUTAGE = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.UNKNOWN, RPCStatusCode.INTERNAL, RPCStatusCode.ABORTED)
_TRANSIENT = (*TIMED_OUT, *_OUTAGE, RPCStatusCode.RESOURCE_EXHAUSTED)
_DIAGNOSIS_TIMEOUT = timedelta(seconds=5)


def is_transient(error: RPCError) -> bool:
    return error.status in _TRANSIENT


def refusal_of(error: ApplicationError) -> Refused:
    """Return a worker's refusal as the error that a caller gets."""
    details = Failure.of(error)  # A worker of release 0.1.0 sends none.
    return outdated_worker(error.message) or refusal(error.message, details.reason if details else "Refused")


def outdated_worker(message: str) -> Refused | None:
    """Return the real cause if a worker has refused a field of a request that this client has validated."""
    fields = re.findall(r"([\w.]+): Extra inputs are not permitted", message)
    if not fields or "invalid request: " not in message:
        return None
    return Refused(
        f"the worker is older than this client, and does not know a part of the request ({', '.join(fields)}). "
        "Nothing was changed. Upgrade the workers, or use a client of their release",
        reason="WorkerOutdated",
    )


async def why_unanswered(temporal: Client, workflow_id: str, last_error: RPCError | None) -> Unanswered | RPCError:
    """Return the error that explains a query without an answer. `last_error` is its last that was no timeout."""
    handle = temporal.get_workflow_handle(workflow_id)
    run = await handle.describe(rpc_timeout=_DIAGNOSIS_TIMEOUT)
    if stuck := await stuck_error(temporal, run):
        return stuck
    task_state = run.raw_description.pending_workflow_task.state
    if last_error and task_state != PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
        if last_error.status is RPCStatusCode.INVALID_ARGUMENT:
            return WorkflowStuck(run.id, last_error.message)  # It is idle, so only the query has had to replay it.
        if last_error.status is RPCStatusCode.RESOURCE_EXHAUSTED:
            return Overloaded(run.id)
        if last_error.status in _OUTAGE:
            return last_error
    return NoWorker(run.task_queue)  # The workflow's task queue may not be this client's.


async def stuck_error(temporal: Client, run: WorkflowExecutionDescription) -> WorkflowStuck | None:
    """Return an error if the run's workflow task keeps failing.

    A task is also retried when its worker is lost, so only the history shows that it has failed.
    """
    if run.raw_description.pending_workflow_task.attempt > 1 and (failure := (await last_tasks(temporal, run))[1]):
        return WorkflowStuck(run.id, failure)
    return None


async def last_tasks(temporal: Client, run: WorkflowExecutionDescription) -> tuple[bool, str]:
    """Return whether the run has ever completed a workflow task, and why a task has failed since, if one has."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=WorkflowExecution(workflow_id=run.id, run_id=run.run_id)
    )
    failure = ""
    while True:
        page = await temporal.workflow_service.get_workflow_execution_history_reverse(
            request, retry=True, timeout=_DIAGNOSIS_TIMEOUT
        )
        for event in page.history.events:
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                return True, failure
            failure = failure or event.workflow_task_failed_event_attributes.failure.message
        if not page.next_page_token:
            return False, failure
        request.next_page_token = page.next_page_token
