"""Starts activities and reads their failures.

The options are set here once. By Temporal's defaults a cancelled activity is not waited for, so its write could land
after the rollback and leak a resource.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from trueup.model import contracts
from trueup.model.errors import RATE_LIMIT, Severity
from trueup.model.failure import Failure
from trueup.model.status import Condition
from trueup.workflows import patches, request_wording

T = TypeVar("T")

_HEARTBEAT_TIMEOUT = timedelta(seconds=10)
_OPTIONS: dict[str, Any] = {
    # A lost worker is noticed by its heartbeat. An activity ends itself well before this limit.
    "start_to_close_timeout": timedelta(hours=6),
    "heartbeat_timeout": _HEARTBEAT_TIMEOUT,
    # A fault that lasts must come back to the workflow, which can show it and act on a new request while it waits.
    "retry_policy": RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_attempts=5),
    # A rollback must not begin while the write that it undoes is still on its way.
    "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
}

UNTIL_ANSWERED = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=5))
"""The retries of an activity that only talks to other workflows, and so should outlast any outage."""


@dataclass
class ActivityFailure:
    """Why an activity failed after its last attempt."""

    severity: Severity
    condition: Condition
    reason: str
    """The condition's reason, or the exact one of a refusal."""
    retry_after: float = 0
    """The seconds that the cloud asked trueup to wait. Temporal itself honours them only between attempts."""


def start(name: str, argument: Any, result_type: type[T], summary: str, **options: Any) -> workflow.ActivityHandle[T]:
    return workflow.start_activity(name, argument, result_type=result_type, summary=summary[:190], **_OPTIONS | options)


def heartbeat_timeout(*, is_long_wait: bool) -> timedelta:
    """Return the time-out for an activity that waits. A long wait needs fewer heartbeats, which are billed."""
    return contracts.LONG_HEARTBEAT_TIMEOUT if is_long_wait else _HEARTBEAT_TIMEOUT


def heartbeat_timeout_to_follow(since: datetime) -> timedelta:
    """Return the time-out for an activity that goes on following a request."""
    return heartbeat_timeout(is_long_wait=workflow.now() - since >= contracts.LONG_FOLLOW)


def reason_of(error: ApplicationError) -> str:
    """Return the reason code of an activity's error. Every refusal has one type, and its reason after its severity."""
    return str(error.details[1]) if error.type == "Refused" and len(error.details) > 1 else error.type or "Error"


def failure_of(error: ActivityError) -> ActivityFailure:
    """Classify a failed activity. A fault in trueup itself counts as blocked, so it never causes a rollback."""
    cause = error.cause
    if not isinstance(cause, ApplicationError):
        message = f"no worker finished {error.activity_type}"
        return ActivityFailure(Severity.TRANSIENT, Condition(reason="WorkerLost", message=message), "WorkerLost")
    return ActivityFailure(
        Severity(cause.details[0]) if cause.details else Severity.BLOCKED,
        Condition(reason=cause.type or "Error", message=cause.message[:4000]),
        reason_of(cause),
        cause.next_retry_delay.total_seconds() if cause.next_retry_delay else 0,
    )


def waits_for_its_turn(blocker: Condition | None) -> bool:
    """Return whether work was only deferred, which is no reason to fail the request that it is for."""
    return bool(blocker and blocker.reason == RATE_LIMIT and workflow.patched(patches.REQUESTS_OUTLAST_RATE_LIMIT))


async def result_or_failure(call: workflow.ActivityHandle[T]) -> T | ActivityFailure:
    try:
        return await call
    except ActivityError as error:
        return failure_of(error)


async def plan_unless(
    name: str, argument: Any, result_type: type[T], summary: str, abandon_when: Callable[[], bool], **options: Any
) -> T | ActivityFailure | None:
    """Run a planning activity, or return None as soon as `abandon_when` holds.

    A plan can wait a long time for the rate limiter, and a new request must not wait behind it. Planning writes
    nothing, so the workflow does not wait for the cancellation either.
    """
    options["cancellation_type"] = workflow.ActivityCancellationType.TRY_CANCEL
    call = start(name, argument, result_type, summary, **options)
    await workflow.wait_condition(lambda: call.done() or abandon_when())
    if call.done():
        return await result_or_failure(call)
    call.cancel()
    await asyncio.gather(call, return_exceptions=True)
    return None


async def result_or_fail_workflow(call: workflow.ActivityHandle[T], *, keep_flags: bool = False) -> T:
    """Fail the workflow with the activity's own message, which Temporal would otherwise bury in a chain of causes."""
    try:
        return await call
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError):
            message = error.cause.message if keep_flags else request_wording.with_fields(error.cause.message)
            details = Failure(reason=reason_of(error.cause)).to_json()
            raise ApplicationError(message, details, type=error.cause.type, non_retryable=True) from None
        raise
