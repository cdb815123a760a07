"""The options of every activity call, in one place, since Temporal's defaults would leak resources."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from trueup.model.errors import Severity
from trueup.model.status import Condition

# Few attempts: a fault that lasts comes back to the workflow, which shows it, waits, and can take a new request.
_BRIEF_RETRIES = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_attempts=5)


def start(name: str, argument: Any, result_type: type, summary: str, **options: Any) -> workflow.ActivityHandle[Any]:
    standard: dict[str, Any] = {
        # A lost worker is noticed by its heartbeat. An activity ends itself well before this limit.
        "start_to_close_timeout": timedelta(hours=6),
        "heartbeat_timeout": timedelta(seconds=10),
        "retry_policy": _BRIEF_RETRIES,
        # An undo must not begin while the write that it undoes is still going.
        "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    }
    return workflow.start_activity(name, argument, result_type=result_type, summary=summary[:190], **standard | options)


def setback(error: ActivityError) -> tuple[Severity, Condition]:
    """What a failed activity means. A fault in trueup itself is shown and retried, and never destroys anything."""
    cause = error.cause
    if isinstance(cause, ApplicationError):
        severity = Severity(cause.details[0]) if cause.details else Severity.BLOCKED
        return severity, Condition(reason=cause.type or "Error", message=cause.message[:4000])
    return Severity.TRANSIENT, Condition(reason="WorkerLost", message=f"no worker finished {error.activity_type}")


def asked_wait(error: ActivityError) -> float:
    """The seconds that the cloud asked for after the last attempt. Temporal honours them only between attempts."""
    delay = error.cause.next_retry_delay if isinstance(error.cause, ApplicationError) else None
    return delay.total_seconds() if delay else 0


async def result(call: workflow.ActivityHandle[Any]) -> Any:
    """For a workflow that ends when its activity fails: with that one message, not a chain of wrappers."""
    try:
        return await call
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError):
            raise ApplicationError(error.cause.message, type=error.cause.type, non_retryable=True) from None
        raise
