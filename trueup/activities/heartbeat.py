"""An activity's heartbeat, by which Temporal notices a lost worker and a later attempt resumes.

The time-outs and the number of attempts are set in `workflows/activity_calls.py`. Temporal Cloud bills each heartbeat,
so an activity sends as few as its time-out safely allows.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from pydantic import Field
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest, DescribeWorkflowExecutionResponse
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError

from trueup.model import contracts
from trueup.model.base import Json, Model
from trueup.model.errors import CloudError, Severity

# The seconds between checks for a cancellation grow, so that a burst of long waits does not swamp Temporal.
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 4.0
# A heartbeat is sent when this share of the time-out is left, or this many seconds, so that a busy worker is in time.
_MARGIN_SHARE, _WIDEST_MARGIN = 0.6, 25.0
_NEARLY_DUE = 0.5
_RECENT_DESCRIPTIONS: dict[str, asyncio.Task[DescribeWorkflowExecutionResponse | None]] = {}
"""By run. A description lists all of a run's activities, so the hundreds of a pool must not each fetch their own."""


class HeartbeatDetails(Model):
    """What one attempt at a step leaves for the next."""

    writes: int = 0
    """How many writes the cloud has accepted."""
    operation: Json | None = None
    """What to poll for the last write, until its operation has ended."""
    created: bool = False
    """The cloud has said that this step created the resource."""
    assigned: Json | None = Field(None, alias="made")
    """The id that the cloud then assigned, and the checkpoint that came with it."""
    create_sent_at: float | None = Field(None, alias="unconfirmed")
    """When a create was about to be sent, until its resource has been seen."""
    refused_attempt: int = Field(0, alias="withdrawn")
    """The number of the last attempt whose create the cloud refused, and which therefore made nothing."""
    left_after: dict[int, dict[str, str]] = Field(default_factory=dict)
    """The number of the last write that was checked, with the fingerprints of the differences that it left."""
    retry_then_fail_errors: int = Field(0, alias="fleeting")
    """How many attempts have ended in an error that is terminal if it lasts."""


class Heartbeat:
    """The details that an attempt sends with each heartbeat, starting from those that the last attempt sent."""

    def __init__(self) -> None:
        earlier = activity.info().heartbeat_details
        self.details = HeartbeatDetails.model_validate(earlier[0] if earlier else {})
        self._sent_at = time.monotonic()

    def send(self) -> None:
        activity.heartbeat(self.details)
        self._sent_at = time.monotonic()

    async def confirm(self) -> None:
        """Raise unless Temporal still counts this attempt as the current one. Every write must follow a call of this.

        A worker that was frozen or cut off does not know that its step has been given to another, and an ordinary
        heartbeat is sent in the background, so its answer would come after the write.
        """
        attempt = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
        try:
            await attempt.heartbeat(self.details)
        except AsyncActivityCancelledError:
            return  # The workflow is still waiting for this attempt, and the SDK delivers the cancellation.
        except RPCError as error:
            message = f"Temporal did not confirm that this worker still has the step ({error.message})"
            raise CloudError(Severity.TRANSIENT, "AttemptExpired", message, had_no_effect=True) from None

    async def send_regularly(self) -> None:
        """Send a heartbeat before the time-out nears, and when there is a cancellation, which comes as its answer."""
        timeout = (activity.info().heartbeat_timeout or contracts.LONG_HEARTBEAT_TIMEOUT).total_seconds()
        interval, pause = timeout - min(timeout * _MARGIN_SHARE, _WIDEST_MARGIN), _FIRST_PAUSE
        while True:
            await asyncio.sleep(min(pause, self._sent_at + interval - time.monotonic()))
            seconds_left = self._sent_at + interval - time.monotonic()
            if seconds_left < _NEARLY_DUE or await _is_unwanted(timeout=min(seconds_left, _LONGEST_PAUSE)):
                self.send()
            pause = min(pause * 1.5, _LONGEST_PAUSE)


async def _describe_run(timeout: float) -> DescribeWorkflowExecutionResponse | None:
    """Describe this activity's run, or return None if Temporal does not answer. It does not bill for that."""
    info, client = activity.info(), activity.client()
    run = WorkflowExecution(workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or "")
    request = DescribeWorkflowExecutionRequest(namespace=client.namespace, execution=run)
    try:
        return await client.workflow_service.describe_workflow_execution(request, timeout=timedelta(seconds=timeout))
    except RPCError:
        return None


async def _is_unwanted(timeout: float) -> bool:
    """Return whether this attempt may have been cancelled or replaced."""
    info = activity.info()
    run_id = info.workflow_run_id or ""
    if run_id not in _RECENT_DESCRIPTIONS:
        _RECENT_DESCRIPTIONS[run_id] = asyncio.create_task(_describe_run(timeout))
        # It is kept for less than the first pause, so that an attempt never gets one from before it began.
        asyncio.get_running_loop().call_later(0.9 * _FIRST_PAUSE, _RECENT_DESCRIPTIONS.pop, run_id)
    description = _RECENT_DESCRIPTIONS[run_id]
    await asyncio.wait([description], timeout=timeout)
    if not description.done() or (described := description.result()) is None:
        return True
    wanted = (info.activity_id, info.attempt, PendingActivityState.PENDING_ACTIVITY_STATE_STARTED)
    is_pending = any((each.activity_id, each.attempt, each.state) == wanted for each in described.pending_activities)
    return not is_pending or described.workflow_execution_info.HasField("close_time")


def is_long_wait() -> bool:
    """Return whether the workflow has given this activity the heartbeat time-out of a long wait."""
    return activity.info().heartbeat_timeout == contracts.LONG_HEARTBEAT_TIMEOUT


def seconds_to_follow() -> float:
    """Return how long an activity may follow a request before it returns, even with no news.

    It returns early to be called again as a long wait. A long wait ends well within the activity's own time-out.
    """
    return 3000 if is_long_wait() else contracts.LONG_FOLLOW.total_seconds()


@asynccontextmanager
async def heartbeating() -> AsyncIterator[Heartbeat]:
    """Send heartbeats for as long as the block runs."""
    heartbeat = Heartbeat()
    task = asyncio.create_task(heartbeat.send_regularly())
    try:
        yield heartbeat
    finally:
        task.cancel()
